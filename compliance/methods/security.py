"""The estimators of the `security` audit."""

from compliance.methods.base import Method
from evidence.metrics import Estimator

METHODS: dict[Estimator, Method] = {}
