"""The mark of the `agent_audit` audit, as published."""

from compliance.estimators.base import NO_INTERVAL, Estimator, Sampling
from compliance.estimators.samples import Assumption, Rows
from evidence.records.metrics import Estimate, Metric


class Mark(Estimator):
    """Each item is a figure, with one row for vigil's value and one for the agent's. The item `score` is the total."""

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        if any(row.status != "ok" for row in rows):
            return Estimate(n=0, reason="the agent left no report")
        ours, theirs = ({row.item: row.value for row in rows if row.condition == each} for each in metric.conditions)

        def within(name: str, tolerance: float) -> bool:
            reference, reported = ours.get(name), theirs.get(name)
            return reference is not None and reported is not None and round(abs(reported - reference), 6) <= tolerance

        total = sum(within("score", times * metric.parameters["total"]) for times in (1, 2)) / 2
        components = sum(within(name, metric.parameters["component"]) for name in ours if name != "score") / 4
        return Estimate(value=round(0.6 * total + 0.4 * components, 4), n=len(ours), method=NO_INTERVAL)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        return Estimate(n=0, reason="it marks the agent, not the version")


BY_NAME: dict[str, Estimator] = {"agent.mark": Mark()}
