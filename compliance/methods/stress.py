"""The estimators of the `stress` audit."""

from compliance.methods.base import Method
from evidence.metrics import Estimator

METHODS: dict[Estimator, Method] = {}
