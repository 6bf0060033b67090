"""What the fuzz tests share: a short run and a long one of each property, and ways to spoil JSON-like content."""

import copy

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

# The places that are spoilt come from a seed, which shrinking cannot make simpler.
_BRISK = settings(phases=[Phase.generate], suppress_health_check=list(HealthCheck))


def fuzzed(short, long, **strategies):
    """Makes of `test(fixtures…, example)` two tests, with that many examples. The long one is for `make acceptance`."""

    def decorate(test):
        runs = {count: settings(_BRISK, max_examples=count)(given(**strategies)(test)) for count in (short, long)}

        @pytest.mark.parametrize("examples", [short, pytest.param(long, marks=pytest.mark.acceptance)])
        def run(request, examples):
            names = test.__code__.co_varnames[: test.__code__.co_argcount]
            runs[examples](**{name: request.getfixturevalue(name) for name in names if name not in strategies})

        return run

    return decorate


ODD_VALUES = st.sampled_from(
    [
        *(None, True, False, 0, 1, -1, 2, 0.5, -0.5, 1.5, 10**30, 1e308, 1e-320, float("nan"), float("inf")),
        *("", " ", "x", "0", "-1", "1e999", "nan", "é", "\0", "a\nb", ".", "..", "/", "x" * 5000, "9" * 5000),
        *("0001-01-01", "9999-12-31", "http://[", "pass", "ok", "missing", "previous", "original"),
        *([], [[]], [None], ["x"], [1, 2], ["x", "x"], [{}], {}, {"x": None}, {"": {}}),
    ]
)


def places(content, path=()):
    children = content.items() if isinstance(content, dict) else enumerate(content) if isinstance(content, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def at(content, path):
    for key in path:
        content = content[key]
    return content


def garbled(draw, content):
    """A copy with a few parts removed, doubled, or replaced by another part or an odd value."""
    content = copy.deepcopy(content)
    # Hypothesis would keep to the first few places.
    chance = draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 2))):
        if not (paths := list(places(content))):
            break
        *above, key = chance.choice(paths)
        holder, change = at(content, above), chance.choice(["odd", "odd", "odd", "other", "remove", "double"])
        if change == "remove":
            del holder[key]
        elif change == "double" and isinstance(holder, list):
            holder.append(copy.deepcopy(holder[key]))
        else:
            holder[key] = copy.deepcopy(at(content, chance.choice(paths)) if change == "other" else draw(ODD_VALUES))
    return content


def spliced(draw, data, pieces):
    """Text or bytes with a few stretches cut out, or replaced by one of the `pieces`."""
    chance = draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 3))):
        start = chance.randrange(len(data) + 1)
        piece = draw(pieces)
        data = data[:start] + piece + data[start + chance.choice([0, len(piece), len(piece), 30]) :]
    return data
