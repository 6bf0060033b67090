"""A draft's keys as `parse_yaml` gives them, with every value as text, and the YAML that reads back as the same."""

import re
from typing import Any, ClassVar

import yaml

from compliance.plan import Plan
from compliance.plan.monitoring import Monitoring

Content = dict[str, Any]

_WRITTEN_BY_APPROVAL = {"plugins", "advisory"}
_FROM_DATA = (
    "label",
    "positive",
    "negative",
    "patient",
    "subgroups",
    "features",
    "input",
    "scores",
    "lower_is_riskier",
)
_SAFE_UNQUOTED = re.compile(r"[\w.-]([\w ./-]*[\w.])?")


def value_at(content: Content, key: str) -> Any:
    """`key` joins the keys on the way with dots."""
    found: Any = content
    for part in key.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    return found


def put(content: Content, key: str, value: object) -> None:
    """Set a key or, if the value is empty, remove it."""
    first, _, rest = key.partition(".")
    if rest:
        within = content.get(first) or {}
        put(within, rest, value)
        value = within
    if value:
        content[first] = value
    else:
        content.pop(first, None)


def as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): as_text(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_text(each) for each in value]
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def content_of(plan: Plan) -> Content:
    """An approved plan as its author would write it. What monitoring took from `data` follows `data` again."""
    content = plan.model_dump(mode="json", exclude_defaults=True, exclude=_WRITTEN_BY_APPROVAL)
    if plan.task and plan.task.threshold is not None:  # on another scale, even 0.5 must be stated
        content["data"].setdefault("threshold", plan.task.threshold)
    if monitoring := plan.monitoring:
        for key in _FROM_DATA:
            unsaid = monitoring.model_copy(update={key: Monitoring.model_fields[key].default})
            if plan.data and unsaid.completed(plan.data) == monitoring.completed(plan.data):
                content["monitoring"].pop(key, None)
    return dict(as_text(content))


def as_yaml(content: Content) -> str:
    order = list(Plan.model_fields)
    ordered = dict(sorted(content.items(), key=lambda each: order.index(each[0])))
    return yaml.dump(ordered, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


class _Dumper(yaml.SafeDumper):
    """vigil reads every value as text, so a number needs no quotes, and only a null is told by its spelling."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }

    def text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if _SAFE_UNQUOTED.fullmatch(text) else '"')

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.text)
