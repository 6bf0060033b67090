"""Which changes to a plan make passing easier. A key with no rule here is taken to, whichever way it changes."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from compliance.plan.criterion import Criterion

Effect = Literal["loosened", "may ease"]
"""`may ease` is for what has no looser side, such as a seed or the test data, and gives a version another draw."""

Path = tuple[str, ...]
Rule = Callable[[Any, Any], Effect | None]
"""Of the value before and the value after, which differ. None stands for a key that is not set."""

LABELS: dict[Effect, str] = {"loosened": "Loosened", "may ease": "May ease passing"}


def _never(_before: Any, _after: Any) -> None:
    return None


def _when(looser: Callable[[Any, Any], object], effect: Effect = "loosened") -> Rule:
    return lambda before, after: effect if looser(before, after) else None


def _raised(before: Any, after: Any) -> bool:
    """No limit is the highest."""
    return before is not None and (after is None or after > before)


def _lowered(before: Any, after: Any) -> bool:
    return _raised(after, before)


def _of_wait(before: int | None, after: int | None) -> Effect | None:
    """A longer wait puts off a failure, and a shorter one judges days whose outcomes may yet be corrected."""
    change = (after or 0) - (before or 0)
    return "loosened" if change > 0 else "may ease" if change < 0 else None


_RULES: dict[Rule, str] = {
    _never: """
        format model title revision manufacturer role device_class authorisation frameworks sample_size_rationale
        device advisory concurrency retraining.objective retraining.triggers update impact monitoring.owner
        data.source data.period data.inclusion data.reference_standard data.sequestration
        modifications.*.id modifications.*.rationale modifications.*.criteria plugins.*.title plugins.*.method
        endpoints.*.api_key_env endpoints.*.oauth endpoints.*.token_file endpoints.*.requests_per_minute
        endpoints.*.timeout endpoints.*.patience endpoints.*.proxy_env""",
    _when(_raised): """
        min_group max_error_rate data.max_uses data.max_unknown
        schedule.reaudit schedule.report monitoring.every monitoring.silence""",
    _when(_lowered): "confidence judging.at_least monitoring.false_alarms",
    _when(lambda before, after: after and not before): """
        allow_pickle allow_code judging.waiver monitoring.ignore_overdue
        data.one_row_per_patient monitoring.one_row_per_patient""",
    _when(lambda before, after: before and not after): "release.signature schedule.probe",
    (lambda before, after: None if not before else "may ease" if after else "loosened"): "endpoints.*.check_name",
    _when(lambda _, after: after == "rotating"): "endpoints.*.fingerprints",
    _of_wait: "monitoring.outcomes_within",
    _when(lambda before, after: set(after) - set(before)): "trusted_types",
    _when(lambda before, after: set(before or ()) - set(after or ())): "data.subgroups monitoring.subgroups",
    _when(_raised, "may ease"): "time_limit memory_limit",
    _when(_lowered, "may ease"): "monitoring.retention monitoring.sample",
    _when(lambda _, after: after is not None, "may ease"): "watch",
    _when(lambda before, _: before is not None, "may ease"): "release.alias",
}
_BY_KEY = {tuple(key.split(".")): rule for rule, keys in _RULES.items() for key in keys.split()}


def of_setting(path: Path, before: Any, after: Any) -> Effect | None:
    """A rule covers its key and all below it. A star stands for any one entry of a list."""
    for length in range(len(path), 0, -1):
        for key in (path[:length], (path[0], "*", *path[2:length])):
            if key in _BY_KEY:
                return _BY_KEY[key](before, after)
    return "may ease"


def of_section(path: Path, *, added: bool) -> Effect | None:
    """For a whole audit, endpoint, modification or other section that comes or goes."""
    if len(path) == 2 and path[0] in {"endpoints", "modifications"}:
        return None if not added else "loosened" if path[0] == "modifications" else "may ease"
    if path == ("monitoring",) or (len(path) == 2 and path[0] == "audits"):
        return None if added else "loosened"
    if len(path) == 2 and path[0] == "plugins":  # its audit's row says so
        return None
    return of_setting(path, None, True) if added else of_setting(path, True, None)


def of_criterion(old: Criterion, new: Sequence[Criterion]) -> Effect | None:
    """What became of one criterion, given all that the new plan has."""
    sign = 1 if old.at_least is None else -1
    as_strict = {
        (each.each, each.labels)
        for each in new
        if form(each) == form(old)
        and (each.stops if old.stops else each.decides)
        and sign * each.limit("lower") <= sign * old.limit("lower")
        and each.judge_on in {"interval", old.judge_on}
    }
    if not old.decides or (old.each, old.labels) in as_strict:
        return None
    # Judged group by group, it leaves out the people in groups that are too small. Other labels are another chance.
    return "may ease" if as_strict and old.each is None else "loosened"


def form(criterion: Criterion) -> tuple[str, str | None, bool]:
    """Limits of one form can be compared."""
    return criterion.metric, criterion.no_worse_than, criterion.at_least is None
