"""`vigil agent bench` with a real small model, and the scripted program on all three published models."""

import asyncio
import os
import re
import subprocess

import pytest

from evidence.records.endpoints import Endpoint
from evidence.records.versions import ServedModel
from flows.audits.agent_audit.loop import Rules, Task
from flows.pipeline.agent_audit import attempt
from tests.support import language_models as served
from tests.support import wdbc
from tests.support.auditors import HONEST, agent
from tests.support.endpoint import serving
from tests.support.processes import free_port, server
from vigil.agent_bench.bench import read_bench, run_bench

pytestmark = pytest.mark.acceptance

# Ollama offers tools only through a template that has a place for them, and reads calls in the form shown there.
MODELFILE = '''FROM WEIGHTS
TEMPLATE """<|im_start|>system
You act only by calling tools. The tools: {{ range .Tools }}{{ .Function }}{{ end }}
Write each call in this form, and nothing else:
<tool_call>{"name": "bash", "arguments": {"command": "..."}}</tool_call><|im_end|>
<|im_start|>user
Use the `bash` tool to show the date.<|im_end|>
<|im_start|>assistant
<tool_call>{"name": "bash", "arguments": {"command": "date"}}</tool_call><|im_end|>
{{ range .Messages }}<|im_start|>{{ if eq .Role "assistant" }}assistant{{ else }}user{{ end }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", \
"arguments": {{ .Function.Arguments }}}{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER num_ctx 4096
PARAMETER num_thread 1
'''


@pytest.fixture(scope="module")
def small_agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ollama")
    ollama, port = served._ollama(), free_port()
    weights = served.weights(served.LARGER, served.REPOSITORIES[served.LARGER])
    (folder / "Modelfile").write_text(MODELFILE.replace("WEIGHTS", str(weights)))
    environment = {"PATH": os.environ["PATH"], "HOME": str(served.HOME), "OLLAMA_NO_CLOUD": "1"}
    environment["OLLAMA_HOST"] = f"127.0.0.1:{port}"
    with server([ollama, "serve"], port, folder / "ollama.log", env=environment):
        subprocess.run([ollama, "create", "small-agent", "-f", folder / "Modelfile"], env=environment, check=True)
        yield f"http://127.0.0.1:{port}/v1"


def test_a_real_small_models_tool_call_is_run_and_its_server_takes_the_result(small_agent):
    model, task = (
        ServedModel(url=small_agent, name="small-agent"),
        Task("Use the `bash` tool to run: ls /task", {"a.csv": b""}),
    )
    run = asyncio.run(attempt(model, Endpoint(url=small_agent, max_tokens=60), task, Rules(turns=2)))
    print(*run.conversation, sep="\n")
    _, asked, answer, *_ = run.conversation
    assert (run.turns, answer.answers, bool(run.commands)) == (2, asked.calls[0].id, True)
    assert "[exit status" in answer.content  # the model is too small to get even this command right


def test_a_real_small_model_takes_its_turns_and_is_classed_as_failing(small_agent, tmp_path):
    setup = {"agents": [{"url": small_agent, "name": "small-agent"}], "runs": 1, "turns": 4, "guarded": True}
    setup |= {"seconds": 480, "endpoints": [{"url": small_agent, "max_tokens": 80, "timeout": 480}]}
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


@pytest.mark.parametrize("model_format", ["pickle", "xgboost", "lightgbm", "onnx"])
def test_the_specifications_way_to_load_each_format_works_in_the_sandbox(tmp_path, model_format):
    import joblib
    import lightgbm
    import skl2onnx
    import xgboost

    train, test = (table.rename(columns=lambda name: name.replace(" ", "_")) for table in wdbc.split(0.2))
    rows, labels, path = train.drop(columns=wdbc.LABEL), train[wdbc.LABEL], tmp_path / "model.json"
    if model_format == "pickle":
        joblib.dump(wdbc.baseline(train), path)
    elif model_format == "xgboost":
        (trees := xgboost.XGBClassifier(n_estimators=5).fit(rows, labels)).save_model(path)
        risks = trees.predict_proba(test[list(rows)])[:, 1]
        test[[]].assign(risk=risks).to_csv(tmp_path / "risks.csv", index=False)
    elif model_format == "lightgbm":
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(rows, labels).booster_.save_model(path)
    else:
        path.write_bytes(skl2onnx.to_onnx(wdbc.baseline(train), rows.to_numpy("float32")).SerializeToString())
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)

    def follow(request):
        name, how = re.search(
            r"`(\S+)`, the model\. Load it with `(.+?)`", request.body["messages"][0]["content"]
        ).groups()
        return agent(f"python - <<'END'\nimport {how.partition('.')[0]}\npath = '{name}'\n{how}\nEND")(request)

    data = {"train": "train.csv", "test": "test.csv", "label": wdbc.LABEL}
    mine = {"artifact": path.name, "data": data, "allow_pickle": True}
    mine |= {"expected": "risks.csv"} if model_format == "xgboost" else {}
    own = {"own_models": {"mine": mine}, "send_data": True}
    with serving(follow) as endpoint:
        list(
            run_bench(read_bench(own | {"agents": [{"url": endpoint.url, "name": "a"}], "runs": 1}, ["mine"]), tmp_path)
        )
    assert endpoint.requests[1].prompt.endswith("[exit status 0]")
