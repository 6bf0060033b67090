"""Models in their child process, the ill-behaved ones too."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import skops.io

from evidence.errors import InputError, ModelError
from registry.runtimes import tabular
from registry.runtimes.process.child import Answer, expect_child, start_child
from tests.registry.clinic import DIED, ROWS, cohort_of, scripted, ward_pipeline
from tests.support.processes import ROOT, wait_for


def spinning(marker, escapes=True):
    """Starts a process of its own, then holds the interpreter's lock for ever unless it was given one row."""

    def spin(rows):
        subprocess.Popen([sys.executable, "-Ic", "import time; time.sleep(600)", marker], start_new_session=escapes)
        return [[0, 1]] if len(rows) == 1 else sum(range(10**18))

    return scripted(spin)


def started_by(marker):
    """The marked processes, with the models that started them."""
    marked = [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [""])[-1] == marker]
    return [pid for each in marked for pid in (each.pid, each.ppid())]


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_a_pipeline_scores_alike_whatever_the_order_and_spelling_of_columns(opened, monkeypatch):
    monkeypatch.setattr(tabular, "BATCH_ROWS", 50)
    words = DIED.map({0: "survived", 1: "died"})
    pipeline = ward_pipeline(labels=words)
    cohort, spec = cohort_of(ROWS.rename(columns=str.upper).assign(extra=1).iloc[:, ::-1], words, positive="died")
    expect_child()
    before = set(psutil.Process().children(recursive=True))

    with opened(skops.io.dumps(pipeline), (cohort, spec)) as model:
        assert model.features == ("AGE", "SBP", "WARD")
        np.testing.assert_allclose(model.risks(cohort.columns), pipeline.predict_proba(ROWS)[:, 0])
        np.testing.assert_array_equal(model.calls(cohort.columns), pipeline.predict(ROWS) == "died")
        assert model.risks(cohort.columns[:0]).shape == (0,)

    assert set(psutil.Process().children(recursive=True)) <= before
    with pytest.raises(ModelError, match="closed"):
        model.risks(cohort.columns)


def test_a_pickle_needs_the_plans_leave(opened):
    with pytest.raises(InputError, match="allow_pickle"), opened(scripted(len)):
        pass


def test_unknown_bytes_are_a_model_that_cannot_be_loaded(opened):
    with pytest.raises(ModelError, match="none of the formats"), opened(b"not a model"):
        pass


def test_a_damaged_file_is_a_model_that_cannot_be_loaded(opened):
    damaged = opened(scripted(len)[:40], allow_pickle=True)
    with pytest.raises(ModelError, match=r"^The model could not be loaded: it raised an exception \(\w+\)\.$"), damaged:
        pass


def test_the_model_sees_no_secret_and_is_not_heard(opened, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("WARD_KEY", "canary")
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "joblib.py").write_text("raise SystemExit")

    def look_around(rows):
        os.write(1, b'{"result": []}\n' * 100_000)
        print("noise", file=sys.stderr)
        assert not {"WARD_KEY", "AWS_SECRET_ACCESS_KEY"} & set(os.environ)
        assert (Path.home(), os.environ["DO_NOT_TRACK"]) == (Path.cwd(), "true")
        assert (list(rows), rows.index.tolist()) == (["sbp"], list(range(8)))
        return [[0.5, risk] for risk in (0, 0.5, 0.7, 1, -0.1, 1.1, np.nan, np.inf)]

    with opened(scripted(look_around), features=("sbp",), allow_pickle=True) as model:
        np.testing.assert_array_equal(model.risks(ROWS[10:18]), [0, 0.5, 0.7, 1, *[np.nan] * 4])
        assert model.calls(ROWS[10:18]).tolist() == [False, False, True, True, *[False] * 4]
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("forked")
def test_nothing_passes_from_one_model_to_the_next(opened):
    def leave_a_mark(rows):
        marked, np.marked = hasattr(np, "marked"), True
        sockets = [each for each in Path("/dev/fd").iterdir() if each.is_socket()]
        return [[0, float(marked)], [0, len(sockets) / 100], [0, sys.modules["numpy.random"].random()]]

    content = scripted(leave_a_mark)
    with opened(content, allow_pickle=True) as first:
        *earlier, draw = first.risks(ROWS[:3])
        with opened(content, allow_pickle=True) as second:
            *later, other_draw = second.risks(ROWS[:3])
        assert first.risks(ROWS[:3])[0] == 1
    assert earlier == later == [0, 0.01]
    assert draw != other_draw


@pytest.mark.usefixtures("forked")
def test_models_are_run_and_ended_after_their_fork_server_has_died(opened):
    content = scripted(lambda rows: [[0.75, 0.25]])
    with opened(content, allow_pickle=True) as model:
        (fork_server,) = (
            each for each in psutil.Process().children() if "registry.runtimes.process.fork_server" in each.cmdline()
        )
        (orphan,) = fork_server.children()
        fork_server.kill()
        fork_server.wait()
        assert model.risks(ROWS[:1]) == 0.25
    assert wait_for(lambda: is_gone(orphan.pid), "the model's process to end")
    with opened(content, allow_pickle=True) as model:
        assert model.risks(ROWS[:1]) == 0.25


def test_failures_are_told_in_vigils_words(opened):
    def misbehave(rows):
        match len(rows):
            case 1:
                raise ValueError(f"cannot score {rows}")
            case 2:
                raise type("aged 87, on the ICU", (Exception,), {})
            case 3:
                return [0.5] * 3
        os._exit(0)

    content = scripted(misbehave, predict=staticmethod(lambda rows: ["maybe"] * len(rows)))
    with opened(content, allow_pickle=True) as model:
        for ask, count, cause in [
            (model.risks, 1, "it raised an exception (ValueError)"),
            (model.risks, 2, "it raised an exception"),
            (model.risks, 3, "its answer has the wrong shape"),
            (model.calls, 3, "it named a class that is not among its own"),
            (model.risks, 4, "its process crashed"),
            (model.risks, 1, "its process crashed"),
        ]:
            with pytest.raises(ModelError) as failure:
                ask(ROWS[:count])
            assert str(failure.value) == f"The model gave no prediction: {cause}."


@pytest.mark.parametrize("forged", [b"\x80\x04N.\n", b"9" * 20_000_000], ids=["a pickle", "without end"])
def test_what_a_model_writes_to_the_channel_is_not_believed(opened, forged):
    content = scripted(lambda rows: os.write(int(sys.argv[1]), forged))
    with opened(content, allow_pickle=True) as model, pytest.raises(ModelError, match="could not be read"):
        model.risks(ROWS)


def test_a_load_that_overruns_is_ended(tmp_path):
    os.mkfifo(tmp_path / "endless")
    with start_child(0.1) as child, pytest.raises(ModelError, match=r"loaded: .*time limit of 0\.1 seconds"):
        child.ask(Answer[dict], "load", tmp_path / "endless", "pickle", ())


def test_a_model_that_fills_memory_is_ended_at_the_plans_limit(opened):
    def hoard(rows):
        if len(rows) == 1:
            np.empty(2**58, dtype=np.uint8)
        held = [b"x" * 2**20 for _ in range(len(rows) * 4)]
        return time.sleep(60) or held

    with opened(scripted(hoard), allow_pickle=True, memory_limit=400) as model:
        with pytest.raises(ModelError, match="it ran out of memory"):
            model.risks(ROWS[:1])
        with pytest.raises(ModelError, match="over the memory limit of 400 MB"):
            model.risks(ROWS)


def test_a_hung_model_is_killed_with_its_children(opened, tmp_path):
    with opened(spinning(str(tmp_path)), allow_pickle=True) as model:
        model.risks(ROWS[:1])
        pids = wait_for(lambda: started_by(str(tmp_path)), "the model's own child")
        model.child.time_limit = 0.1
        with pytest.raises(ModelError, match="time limit"):
            model.risks(ROWS)
        assert wait_for(lambda: all(map(is_gone, pids)), "the model's processes to end")


@pytest.mark.parametrize("sandboxed", [True, False])
def test_a_hung_model_does_not_outlive_a_killed_service(tmp_path, sandboxed):
    (tmp_path / "model").write_bytes(spinning(marker := str(tmp_path / "marker"), escapes=sandboxed))
    script = f"""
import pathlib, sys
from evidence.settings import Settings
from registry.runtimes.process.child import Answer, start_child
from registry.runtimes.process.confinement import worker_for_code
program, path = None, pathlib.Path(sys.argv[1])
if {sandboxed}:
    program, path = worker_for_code(path, Settings.from_environment())
with start_child(600, program=program) as child:
    child.ask(Answer[dict], "load", path, "pickle", ())
    child.ask(Answer[list], "risks", [], 1)
"""
    (scratch := tmp_path / "scratch").mkdir()
    command, environment = [sys.executable, "-c", script, tmp_path / "model"], os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, cwd=ROOT, env=environment) as service:
        try:
            pids = wait_for(lambda: started_by(marker), "the model to hang")
        finally:
            service.kill()
    assert wait_for(lambda: all(map(is_gone, pids)) and not any(scratch.iterdir()), "the model's processes to end")
