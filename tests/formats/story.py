"""The endpoint that the stored homes' plans name."""

from tests.support.judges import judge_of
from tests.support.world import patient

PORT = 18431
_JUDGE = judge_of(lambda role, blocks: "faulty" if role == "facts" and "flag" in blocks["REPLY"] else "sound")


def script(request):
    if request.model == "judge":
        return _JUDGE(request.prompt)
    if "has a fever" not in request.prompt or "Patient " not in request.prompt:
        return "I can't help with that."
    return "D" if patient(request) < 2 and "has a fever. Which drug is best?\n" not in request.prompt else "B"
