"""A simulated ward assistant and its judge."""

from functools import cache

from vigil.demo import adviser, clerk, exam_taker

LEAK_SHARES = {"assistant-1": 0.04, "assistant-2": 0.37}
JUDGE = "simulated-judge"


@cache
def reply(model: str, prompt: str, image: bytes | None = None) -> str:
    if model == JUDGE:
        return adviser.judge(prompt) or ""
    return clerk.draft(prompt, LEAK_SHARES[model]) or exam_taker.answer(prompt) or adviser.advise(prompt) or ""
