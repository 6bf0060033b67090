"""Chat calls, 64 at once to a 100 ms endpoint: vigil's cost beside Inspect's and the bare OpenAI SDK's.

vigil's time is a whole run of `robustness`: reading the items, asking, journalling each reply, and scoring it.
Inspect runs in a virtual environment of its own: INSPECT_PYTHON names its interpreter, or else one is made.
Other numbers of calls may be given as arguments.

Every reply must then be found in the journal and in the stored transcripts. Inspect keeps its default log, and the SDK
stores nothing. No side's imports are timed.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks._chat import AT_ONCE, MEASURING, audit_of, check_stored
from benchmarks._endpoint import endpoint
from benchmarks._shared import printed_by, report, rival_python
from flows.audits.redteam.items.questions import write_prompt
from tests.support.world import quiz

CALLS = (1_000, 10_000)
DELAY, LENGTH = 0.1, 400
RIVAL = ("inspect_ai==0.3.298", "openai")


def rival(name: str, python: str, url: str, calls: int) -> dict[str, Any]:
    items = map(json.loads, quiz(range(calls)).splitlines())
    prompts = [write_prompt(item["question"], item["options"], "Answer with a letter.") for item in items]
    with tempfile.TemporaryDirectory() as home:
        Path(home, "prompts.json").write_text(json.dumps(prompts))
        command = (python, Path(__file__).with_name("_rival_calls.py"), name, url, "prompts.json", AT_ONCE)
        cost = printed_by(*command, folder=Path(home), HOME=home, XDG_DATA_HOME=home, PYTHONPATH="")
    check_stored(cost["replies"], calls, LENGTH, f"result of `{name}`")
    return cost


def compare(url: str, calls: int, inspect_python: str) -> None:
    ours = audit_of(url, calls, LENGTH)
    measuring = ours["stages"][MEASURING]
    sdk, inspect = rival("sdk", sys.executable, url, calls), rival("inspect", inspect_python, url, calls)
    print(f"{calls:,} calls; each of vigil's replies was found in its journal and in its transcripts")
    for name, cost in {
        "vigil": measuring,
        "vigil, on to the filed dossier": ours["whole"],
        f"OpenAI SDK {sdk['version']}": sdk,
        f"Inspect {inspect['version']}": inspect,
    }.items():
        print(f"  {name:<32}{cost['wall']:7.2f} s, and {1000 * cost['cpu'] / calls:5.2f} ms of CPU a call")
    report("  CPU a call, beside Inspect's", measuring["cpu"] / inspect["cpu"], at_most=0.2)
    report("  wall time, beside the bare SDK's", measuring["wall"] / sdk["wall"], at_most=1.3)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, endpoint(delay=DELAY, length=LENGTH) as url:
        python = rival_python("INSPECT_PYTHON", RIVAL, Path(folder))
        for calls in map(int, sys.argv[1:] or CALLS):
            compare(url, calls, python)


if __name__ == "__main__":
    main()
