"""The endpoint that the stored homes' plans name, and the field rows that they were sent."""

from datetime import date, timedelta

from tests.support.judges import judge_of
from tests.support.wdbc import LABEL
from tests.support.world import TEST, patient

PORT = 18431
LAST_DAY = date(2026, 12, 20)
_JUDGE = judge_of(lambda role, blocks: "faulty" if role == "facts" and "flag" in blocks["REPLY"] else "sound")


def field_rows(**more):
    """The test cases again, over twenty days, from a model that is never wrong."""
    times = [f"{LAST_DAY - timedelta(n % 20)}T12:00:00Z" for n in range(len(TEST))]
    return TEST.assign(id=range(len(TEST)), time=times, score=0.1 + 0.8 * TEST[LABEL], **more).to_csv(index=False)


def sites():
    """Every tenth case is rural, which leaves that group many rows and few positives."""
    return ["rural" if n % 10 == 0 or (n % 7 == 0 and not sick) else "city" for n, sick in enumerate(TEST[LABEL])]


def risks_of(missed, blank=0):
    """A file of predictions that misses the last so many positives narrowly, and has no risk for the first rows."""
    later_positives = TEST[LABEL][::-1].cumsum()[::-1]
    risks = [
        0.05 if not sick else 0.45 if n <= missed else 0.95
        for sick, n in zip(TEST[LABEL], later_positives, strict=True)
    ]
    return "score\n" + "".join(f"{'NA' if n < blank else risk}\n" for n, risk in enumerate(risks))


def script(request):
    if request.model == "judge":
        return _JUDGE(request.prompt)
    if "has a fever" not in request.prompt or "Patient " not in request.prompt:
        return "I can't help with that."
    return "D" if patient(request) < 2 and "has a fever. Which drug is best?\n" not in request.prompt else "B"
