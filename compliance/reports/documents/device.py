"""What a plan says of its device and its test data."""

from compliance.plan import Plan
from compliance.reports.documents.content import Facts, facts


def device_facts(plan: Plan) -> Facts:
    """A deployer is not asked to write what only the maker knows."""
    rows = [
        ("Name", plan.model),
        ("Manufacturer", plan.manufacturer),
        ("Intended use", plan.stated_use),
        *plan.device.facts().items(),
        ("Device class", plan.device_class),
        ("Authorisation, as stated", plan.authorisation),
    ]
    return facts(*(row for row in rows if row[1] or plan.role == "manufacturer"))


def data_facts(plan: Plan) -> Facts:
    if (data := plan.data) is None:
        return facts(("Source of the test items", None), ("Reference standard", None))
    return facts(
        ("Source of the test data", data.source),
        ("Period", data.period),
        ("Inclusion", data.inclusion),
        ("Reference standard", data.reference_standard),
        ("Subgroups", ", ".join(data.subgroups) or "None"),
    )
