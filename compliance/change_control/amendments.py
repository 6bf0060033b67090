"""How one plan differs from the one before it. It is worked out from the two approvals, so none can be left out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from compliance import wording
from compliance.criterion import Criterion
from compliance.events import Approval
from evidence.records import Record


class Difference(Record):
    """`before` is absent for what was added, and `after` for what was removed."""

    what: str
    before: str | None = None
    after: str | None = None


def differences(old: Approval, new: Approval) -> tuple[Difference, ...]:
    before, after = _settings(old), _settings(new)
    keys = [
        Difference(what=name, before=before.get(name), after=after.get(name))
        for name in after | before
        if before.get(name) != after.get(name)
    ]
    return (*_of_criteria(old.plan.every_criterion, new.plan.every_criterion), *keys, *_of_files(old.files, new.files))


def demand(criterion: Criterion) -> str:
    """All that a criterion asks of its metric."""
    limit = wording.limit_text(criterion.limit("lower"))
    if criterion.no_worse_than:
        parts = [f"at most {limit} worse than the {criterion.no_worse_than} version"]
    else:
        parts = [f"at {'most' if criterion.at_least is None else 'least'} {limit}"]
    parts += [f"in each {criterion.each} group"] if criterion.each else []
    parts += ["on the estimate alone"] if criterion.judge_on == "estimate" else []
    return ", ".join([*parts, *([] if criterion.decides else ["as a warning only"])])


def successors(old: Sequence[Criterion], new: Sequence[Criterion]) -> tuple[list[Criterion | None], list[Criterion]]:
    """What became of each old criterion, and which are new. Ids and order may change, so the likest are paired."""
    likeness = sorted(
        (before != after, demand(before) != demand(after), before.each != after.each, before.id != after.id, i, j)
        for i, before in enumerate(old)
        for j, after in enumerate(new)
        if form(before) == form(after)
    )
    pairs: dict[int, int] = {}
    for *_, i, j in likeness:
        if i not in pairs and j not in pairs.values():
            pairs[i] = j
    added = [each for j, each in enumerate(new) if j not in pairs.values()]
    return [new[pairs[i]] if i in pairs else None for i in range(len(old))], added


def form(criterion: Criterion) -> tuple[str, str | None, bool]:
    """Limits of one form can be compared."""
    return criterion.metric, criterion.no_worse_than, criterion.at_least is None


def is_image(key: str) -> bool:
    return key.startswith("bulky:") or key.endswith(".png")


def file_name(key: str) -> str:
    kind, _, name = key.partition(":")
    return f"the bundled {name}" if kind == "bundled" else name.rpartition("/")[2]


def _of_criteria(old: Sequence[Criterion], new: Sequence[Criterion]) -> Iterator[Difference]:
    became, added = successors(old, new)
    for before, after in zip(old, became, strict=True):
        if after is None or demand(before) != demand(after):
            yield Difference(what=before.metric, before=demand(before), after=demand(after) if after else None)
        for name in ("id", "rationale") if after else ():
            if (was := getattr(before, name)) != (now := getattr(after, name)):
                yield Difference(what=f"{before.metric}, its {name}", before=was, after=now)
    for criterion in added:
        yield Difference(what=criterion.metric, after=demand(criterion))


def _settings(approval: Approval) -> dict[str, str]:
    plan = approval.plan.model_dump(mode="json", exclude={"criteria": True, "monitoring": {"criteria"}})
    plan["audits"] = {name: {"": "run", **(own or {})} for name, own in (plan["audits"] or {}).items()}
    for name, by in (("modifications", "id"), ("endpoints", "url")):
        plan[name] = {each[by]: each for each in plan[name]}
    return dict(_flat(plan))


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        path = f"{prefix}.{name}".strip(".")
        if isinstance(value, Mapping):
            yield from _flat(value, path)
        elif value is not None and value != []:
            yield path, wording.setting(value)


def _of_files(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Difference]:
    changed = [key for key in {**new, **old} if old.get(key) != new.get(key)]
    for key in changed:
        if not is_image(key):
            before, after = (f"SHA-256 {files[key][:12]}…" if key in files else None for files in (old, new))
            yield Difference(what=f"Contents of {file_name(key)}", before=before, after=after)
    if images := sum(map(is_image, changed)):
        had, has = (sum(map(is_image, files)) for files in (old, new))
        yield Difference(what="Images", before=f"{had:,}", after=f"{has:,}; {images:,} added, removed or changed")
