"""Packages that offer audits, on the path for one test and never in the environment."""

import importlib
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

QUIZ_AUDIT = """
from pydantic import BaseModel
from vigil.audits import Exam, Message, Metric, Slot, Table, Transcript

TITLE, KIND, METHOD, OUTCOMES = "Own quiz", "chat", "Asks twenty times.", ("right", "wrong")

class Settings(BaseModel, extra="forbid"):
    questions: int = 20

def metrics(settings):
    words = {"title": "Wrong answers", "meaning": "The share that is wrong.", "better": "lower"}
    return [Metric(name="own.wrong", estimator="proportion", conditions=("asked",), failures=("wrong",), **words)]

def prepare(settings, inputs):
    names = [f"Patient {n}" for n in range(settings.questions)]
    return Exam(slots=tuple(Slot(item=name, cluster=name, condition="asked", probe=name) for name in names))

async def run(exam, context):
    for slot in exam.slots:
        exchange = await context.target.ask([Message(role="user", content=slot.item)], key=slot.probe)
        transcript = Transcript(exchanges=(exchange,))
        yield transcript
        yield slot.seen("right" if exchange.reply.text == "B" else "wrong", transcript=transcript.digest)
    pass  # the end
"""


@contextmanager
def on_path(folder):
    """Leaving is like uninstalling, and starting a new process."""
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for module in Path(folder).glob("*.py"):
            sys.modules.pop(module.stem, None)


def installed(parent, *edits, package="ward-checks", version="1.0", audit="own"):
    """QUIZ_AUDIT with each (old, new) of `edits` applied, and the metadata that pip would write."""
    folder, module, source = Path(mkdtemp(dir=parent)), package.replace("-", "_"), QUIZ_AUDIT
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    (folder / f"{module}.py").write_text(source)
    (info := folder / f"{module}-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(f"[vigil.audits]\n{audit} = {module}\n")
    return on_path(folder)
