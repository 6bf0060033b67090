"""Rows of a four-grade model, as the ordinal task makes them."""

from evidence.records.observations import Slot
from evidence.tasks.ordinal import Ordinal, OrdinalSpec

TASK = Ordinal(OrdinalSpec(task="ordinal", test="", label="grade", classes=[0, 1, 2, 3]))
METRICS = {each.name.partition(".")[2]: each for each in TASK.metrics()}
_CASE = Slot(item="", cluster="", condition="test", probe="")
_ROWS = {(t, c): TASK.observe(_CASE, t, {"prediction": c})[0] for t in range(4) for c in range(4)}


def rows_of(true, chosen, per=1):
    """Those for whole cases, with `per` to a patient."""
    return [
        _ROWS[pair].model_copy(update={"item": str(n), "cluster": str(n // per), "probe": str(n)})
        for n, pair in enumerate(zip(true.tolist(), chosen.tolist(), strict=True))
    ]
