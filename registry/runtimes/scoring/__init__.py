"""A tabular model behind an HTTP endpoint that speaks MLflow's `/invocations`."""

from registry.runtimes.scoring.model import ScoredModel, is_reachable, open_endpoint

__all__ = ["ScoredModel", "is_reachable", "open_endpoint"]
