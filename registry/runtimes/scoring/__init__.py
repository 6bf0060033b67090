"""A tabular model behind an HTTP endpoint that speaks MLflow's `/invocations` or the Open Inference Protocol."""

from registry.runtimes.scoring.model import ScoredModel, is_reachable, open_endpoint

__all__ = ["ScoredModel", "is_reachable", "open_endpoint"]
