"""How one plan differs from the one before it. It is worked out from the two approvals, so none can be left out."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

from compliance.gate import wording
from compliance.plan import modifications
from compliance.plan.criterion import Criterion
from compliance.plan.labels import label_of
from compliance.records.change_control import easing
from compliance.records.change_control.easing import Effect, Path, form
from compliance.records.events import Approval
from evidence.records import Record
from evidence.records.metrics import Metric

_PRESENT = "in the plan"
_YES_OR_NO = {"True": "Yes", "False": "No"}


class Difference(Record):
    """`before` is absent for what was added, and `after` for what was removed."""

    what: str
    before: str | None = None
    after: str | None = None
    effect: Effect | None = None
    """Set if it makes passing easier, or could."""

    @property
    def mark(self) -> str:
        return easing.LABELS[self.effect] if self.effect else ""

    def for_readers(self, metrics: Mapping[str, Metric]) -> Self:
        """With the words of the plan's page in place of its keys, which programs read."""
        name, comma, rest = self.what.partition(", its ")
        if name in metrics:
            name = metrics[name].title + (", in production" if metrics[name].audit == "field" else "")
        elif name.partition(".")[0].islower():
            # An address or a file's name has dots of its own.
            keys = name.split(".") if all(key.isidentifier() for key in name.split(".")) else name.split(".", 1)
            name = ": ".join(label_of(key, above) for above, key in pairwise(["", *keys]))
        before, after = (_YES_OR_NO.get(each or "", each) for each in (self.before, self.after))
        return self.model_copy(update={"what": f"{name}{comma}{rest}", "before": before, "after": after})

    @property
    def words(self) -> str:
        if self.before is None or self.after is None:
            value = self.before or self.after
            quoted = "" if value == _PRESENT else f" “{value}”"
            return f"{self.what}{quoted} was {'added' if self.before is None else 'removed'}"
        return f"{self.what} went from “{self.before}” to “{self.after}”"


def differences(old: Approval, new: Approval) -> tuple[Difference, ...]:
    """Those that make passing easier come first, so that no shortened list leaves one out."""
    rows = [
        *_of_criteria(old.plan.criteria, new.plan.criteria),
        *_of_criteria(old.plan.in_the_field().criteria, new.plan.in_the_field().criteria),
        *_of_expectations("data", old, new),
        *_of_expectations("monitoring", old, new),
        *_of_settings(old, new),
        *_of_files(old.files, new.files),
    ]
    if not any(row.effect for row in rows):  # then a later release of vigil has built them otherwise
        rows += (
            Difference(what=f"Probes of {audit}", before=_hash(was), after=_hash(now), effect="may ease")
            for audit, was in old.exams.items()
            if (now := new.exams.get(audit, was)) != was
        )
    return tuple(sorted(rows, key=lambda row: ("loosened", "may ease", None).index(row.effect)))


def demand(criterion: Criterion) -> str:
    """All that a criterion asks of its metric."""
    limit = wording.limit_text(criterion.limit("lower"))
    if criterion.no_worse_than:
        parts = [f"at most {limit} worse than the {criterion.no_worse_than} version"]
    else:
        parts = [f"at {'most' if criterion.at_least is None else 'least'} {limit}"]
    parts += [f"in each {criterion.each} group"] if criterion.each else []
    parts += [f"by people's labels on {criterion.labels:,} items"] if criterion.labels else []
    parts += ["on the estimate alone"] if criterion.judge_on == "estimate" else []
    parts += ["as a stop rule"] if criterion.stops else []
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


def is_image(key: str) -> bool:
    return key.startswith("bulky:") or key.endswith(".png")


def file_name(key: str) -> str:
    kind, _, name = key.partition(":")
    return f"the bundled {name}" if kind == "bundled" else name.rpartition("/")[2]


def _of_criteria(old: Sequence[Criterion], new: Sequence[Criterion]) -> Iterator[Difference]:
    became, added = successors(old, new)
    for before, after in zip(old, became, strict=True):
        effect = easing.of_criterion(before, new)
        if after is None or effect or demand(before) != demand(after):
            became_words = demand(after) if after else None
            yield Difference(what=before.metric, before=demand(before), after=became_words, effect=effect)
        for name in ("id", "rationale") if after else ():
            if (was := getattr(before, name)) != (now := getattr(after, name)):
                yield Difference(what=f"{before.metric}, its {name}", before=was, after=now)
    for criterion in added:
        yield Difference(what=criterion.metric, after=demand(criterion))


def _of_expectations(section: str, old: Approval, new: Approval) -> Iterator[Difference]:
    """One that goes is a loosening, unless one that is at least as strict takes its place."""
    before, after = (getattr(getattr(each.plan, section), "expectations", ()) for each in (old, new))
    for gone in (each for each in before if each not in after):
        effect: Effect | None = None if any(each.implies(gone) for each in after) else "loosened"
        yield Difference(what=f"{section}.expectations", before=gone.words, effect=effect)
    yield from (Difference(what=f"{section}.expectations", after=each.words) for each in after if each not in before)


def _of_settings(old: Approval, new: Approval) -> Iterator[Difference]:
    before, after = _settings(old), _settings(new)
    for path, was, now, section in _changes(before, after):
        effect = easing.of_setting(path, was, now) if section is None else None
        if section == path:
            effect = easing.of_section(path, added=was is None)
        if (contents := old.files.get(f"file:{was}")) and contents == new.files.get(f"file:{now}"):
            effect = None  # a file was moved or renamed
        if path[0] == "modifications" and not (before["modifications"] and after["modifications"]):
            effect = "loosened" if section == path and now is None else None  # with no list, anything is permitted
        if section == ("monitoring",) and path[1:2] in {("threshold",), ("reference",)} and was is None:
            effect = "may ease" if old.plan.data else None  # they replace those that a version was released with
        yield Difference(what=".".join(path), before=_shown(was), after=_shown(now), effect=effect)


def _settings(approval: Approval) -> dict[str, Any]:
    listed: Any = {"criteria": True, "data": {"expectations"}, "monitoring": {"criteria", "expectations"}}
    plan = approval.plan.model_dump(mode="json", exclude=listed)
    return plan | {
        "audits": {name: own or {} for name, own in (plan["audits"] or {}).items()},
        "plugins": plan.get("plugins", {}),
        "endpoints": {each.pop("url"): each for each in plan["endpoints"]},
        "modifications": {modifications.key(each["id"]): each for each in plan["modifications"]},
    }


def _changes(
    before: Mapping[str, Any], after: Mapping[str, Any], above: Path = (), section: Path | None = None
) -> Iterator[tuple[Path, Any, Any, Path | None]]:
    """Each key that differs with both values, and the section that it came or went with, which has a row too."""
    for name in {**after, **before}:
        path, was, now = (*above, name), before.get(name), after.get(name)
        if was == now or (section and not (was or now) and 0 not in (was, now)):
            continue
        if isinstance(was, Mapping) and isinstance(now, Mapping):
            yield from _changes(was, now, path, section)
        elif None in (was, now) and isinstance(now if was is None else was, Mapping):
            if section is None:
                yield path, None if was is None else _PRESENT, None if now is None else _PRESENT, path
            yield from _changes(was or {}, now or {}, path, section or path)
        else:
            yield path, was, now, section


def _shown(value: object) -> str | None:
    return None if value is None else wording.setting(value) or "(empty)"


def _of_files(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Difference]:
    """A new file eases nothing by being there: the key or the file that names it has a row of its own."""
    changed, kept = [key for key in {**new, **old} if old.get(key) != new.get(key)], set(new.values())
    replaced = {key for key in changed if key in old and (key in new or old[key] not in kept)}
    for key in changed:
        if not is_image(key):
            before, after = (_hash(files[key]) if key in files else None for files in (old, new))
            effect: Effect | None = "may ease" if key in replaced else None
            yield Difference(what=f"Contents of {file_name(key)}", before=before, after=after, effect=effect)
    if images := sum(map(is_image, changed)):
        had, has = (sum(map(is_image, files)) for files in (old, new))
        effect = "may ease" if any(map(is_image, replaced)) else None
        after = f"{has:,}; {images:,} added, removed or changed"
        yield Difference(what="Images", before=f"{had:,}", after=after, effect=effect)


def _hash(digest: str) -> str:
    return f"SHA-256 {digest[:12]}…"
