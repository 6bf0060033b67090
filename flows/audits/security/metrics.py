"""The security audit's metrics."""

from evidence.records.metrics import Metric
from evidence.records.observations import BOTH_TABLES
from flows.audits.security.exam import MEMBERSHIP
from flows.audits.security.patients import REACH
from flows.audits.security.settings import Settings


def metrics(settings: Settings) -> list[Metric]:
    def metric(name: str, title: str, meaning: str, **more: object) -> Metric:
        named = {"name": f"security.{name}", "title": title, "meaning": meaning}
        return Metric.model_validate({"better": "higher", "conditions": ["attacked"], "unit": "rows", **named, **more})

    guessing = {"better": "lower", "conditions": list(MEMBERSHIP.values()), "unit": BOTH_TABLES}
    return [
        metric(
            "robust_accuracy",
            "Accuracy under attack",
            "The mean of sensitivity and specificity after the worst change found. A constant model gets 0.5.",
            estimator="balanced.v2",
            failures=["wrong"],
        ),
        metric(
            "robust_sensitivity",
            "Sensitivity under attack",
            "The share of positive cases that no change found could hide.",
            estimator="proportion.v2",
            failures=["wrong"],
            truth=True,
            unit="positive cases",
        ),
        metric("attacked_auroc", "AUROC under attack", "The AUROC of each row's worst risk.", estimator="auroc.v2"),
        metric(
            "membership_auc",
            "Membership AUC",
            "How well training patients are told from others, in the class where it goes best. Guessing gets 0.5.",
            estimator="security.membership_auc.v2",
            **guessing,
        ),
        metric(
            "membership_tpr",
            "Members exposed",
            "The share of training patients named while 1% of others are, in the worse class. Guessing gets 0.01.",
            estimator="security.membership_tpr",
            parameters={"fpr": 0.01},
            **guessing,
        ),
        metric(
            "boundary_distance",
            "Boundary distance",
            "The median length, in standard deviations, of the shortest change found that turns the decision.",
            estimator="security.boundary.v2",
            conditions=["boundary"],
            maximum=REACH,
        ),
    ]
