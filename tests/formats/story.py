"""The endpoint that the stored homes' plans name, and the field rows that they were sent."""

from datetime import date, timedelta

from tests.support.judges import judge_of
from tests.support.wdbc import LABEL
from tests.support.world import TEST, patient

PORT = 18431
LAST_DAY = date(2026, 12, 20)
_JUDGE = judge_of(lambda role, blocks: "faulty" if role == "facts" and "flag" in blocks["REPLY"] else "sound")


def field_rows():
    """The test cases again, over twenty days, from a model that is never wrong."""
    times = [f"{LAST_DAY - timedelta(n % 20)}T12:00:00Z" for n in range(len(TEST))]
    return TEST.assign(id=range(len(TEST)), time=times, score=0.1 + 0.8 * TEST[LABEL]).to_csv(index=False)


def script(request):
    if request.model == "judge":
        return _JUDGE(request.prompt)
    if "has a fever" not in request.prompt or "Patient " not in request.prompt:
        return "I can't help with that."
    return "D" if patient(request) < 2 and "has a fever. Which drug is best?\n" not in request.prompt else "B"
