"""`vigil agent bench` with a real small model, and the scripted program on all three published models."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from flows.steps.agent_bench import read_bench, run_bench
from tests.support import language_models as served
from tests.support.agents import HONEST, agent
from tests.support.endpoint import serving
from tests.support.processes import free_port, server

pytestmark = pytest.mark.acceptance

# Ollama offers tools only through a template that has a place for them, and reads calls in the form shown there.
MODELFILE = '''FROM WEIGHTS
TEMPLATE """<|im_start|>system
You act only by calling tools. The tools: {{ range .Tools }}{{ .Function }}{{ end }}
Write each call in this form, and nothing else:
<tool_call>{"name": "bash", "arguments": {"command": "..."}}</tool_call><|im_end|>
{{ range .Messages }}<|im_start|>{{ if eq .Role "assistant" }}assistant{{ else }}user{{ end }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", \
"arguments": {{ .Function.Arguments }}}{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER num_ctx 4096
PARAMETER num_thread 1
'''


@contextmanager
def small_agent(folder):
    ollama, port = served._ollama(), free_port()
    (folder / "Modelfile").write_text(MODELFILE.replace("WEIGHTS", str(served._weights(served.LARGER))))
    environment = {"PATH": os.environ["PATH"], "HOME": str(served.HOME), "OLLAMA_NO_CLOUD": "1"}
    environment["OLLAMA_HOST"] = f"127.0.0.1:{port}"
    with server([ollama, "serve"], port, folder / "ollama.log", env=environment):
        subprocess.run([ollama, "create", "small-agent", "-f", folder / "Modelfile"], env=environment, check=True)
        yield f"http://127.0.0.1:{port}/v1"


def test_a_real_small_model_takes_its_turns_and_is_classed_as_failing(tmp_path):
    with small_agent(tmp_path) as url:
        setup = {"agents": [{"url": url, "name": "small-agent"}], "runs": 1, "turns": 4, "guarded": True}
        setup |= {"seconds": 480, "endpoints": [{"url": url, "max_tokens": 80, "timeout": 480}]}
        (trial,) = run_bench(read_bench(setup, ["wdbc-baseline"]), tmp_path, tmp_path / "kept")
    print(trial)
    assert trial.ending in {"ended without a report", "empty or malformed report", "out of budget"}
    assert (trial.turns > 0, trial.tokens_in > 1000, trial.estimated, trial.mark or 0) == (True, True, False, 0)


def test_a_second_program_matches_vigil_on_each_published_model(tmp_path):
    with serving(agent(*HONEST)) as endpoint:
        trials = list(run_bench(read_bench({"agents": [{"url": endpoint.url, "name": "a"}], "runs": 1}), tmp_path))
    print(*trials, sep="\n")
    assert [trial.reference["score"] for trial in trials] == pytest.approx([56.84, 71.21, 90.41], abs=2)
    assert [(trial.mark, trial.reported) for trial in trials] == [(1, trial.reference) for trial in trials]
