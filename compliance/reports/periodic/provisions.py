"""Which provisions a periodic report bears on, and what each asks for that the report does not hold."""

from collections.abc import Collection, Iterator

from compliance.plan import Plan
from compliance.reports.clauses import clause_table
from compliance.reports.periodic.report import Provision

_PROVISIONS: dict[str, tuple[tuple[str, ...], str]] = {
    "eu-aia-72": (
        ("plans", "field", "gaps"),
        "Data from other sources, interaction with other AI systems, and the judgement of continued conformity.",
    ),
    "eu-aia-26": (("field", "gaps", "cases"), "The system's own logs, and any notice to the provider or an authority."),
    "eu-aia-73": ((), "All of it. A case marked as a possible incident is not a report."),
    "eu-mdr-83": (
        ("versions", "field", "cases"),
        "Complaints and users' feedback, and the updating of risk management and of the clinical evaluation.",
    ),
    "eu-mdr-84": (("plans",), "The handling of complaints, the literature, similar devices, and clinical follow-up."),
    "eu-mdr-85": (("field", "cases"), "The manufacturer's conclusions, and actions that were not recorded in vigil."),
    "eu-mdr-86": (
        ("versions", "field", "cases"),
        "The weighing of benefit and risk, clinical follow-up, sales, and the population. This is not a PSUR.",
    ),
    "eu-mdr-87": ((), "All of it. vigil files nothing with an authority."),
    "eu-mdr-88": (("field", "cases"), "Counts of incidents, and the test of whether they have risen significantly."),
}
"""By the clause table's id: the report's sections that bear on it, and what is left out."""


def provisions(plan: Plan, filled: Collection[str]) -> Iterator[Provision]:
    """`filled` names the sections that hold anything."""
    clauses = {clause.id: clause for clause in clause_table().clauses}
    for name, (sections, leaves_out) in _PROVISIONS.items():
        clause, deployers = clauses[name], name == "eu-aia-26"
        if deployers and plan.role != "deployer":
            continue
        found = tuple(section for section in sections if section in filled)
        unobserved = " No production data were audited." if "field" in sections and "field" not in filled else ""
        yield Provision(
            citation=clause.citation,
            asks=clause.asks,
            cover="partial" if found else "none" if sections else "outside",
            sections=found,
            leaves_out=leaves_out + unobserved,
            in_plan=clause.framework in plan.frameworks and deployers == (plan.role == "deployer"),
        )
