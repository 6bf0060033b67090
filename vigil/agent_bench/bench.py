"""The paper's experiment: each agent audits each model several times. Nothing is stored in vigil's home."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from pydantic import Field, model_validator

from compliance.estimators.catalogue import Estimators
from compliance.plan import Plan
from evidence.data.documents import SIZE_LIMIT, Document, parse_yaml
from evidence.data.expected import read_expected
from evidence.data.files import read_file
from evidence.errors import InputError, ModelError, suggest
from evidence.records import Record, sha256
from evidence.records.endpoints import Endpoint
from evidence.records.versions import Artifact, Name, Predictions, ServedModel
from evidence.settings import Settings
from evidence.tasks.binary import BinarySpec
from flows.audits import sps
from flows.audits.agent_audit import AGREEMENT, results
from flows.audits.agent_audit.loop import Ending, Rules, Task
from flows.audits.agent_audit.report import Figures, disagreements, total_of
from flows.audits.agent_audit.sandbox import sandbox_problem
from flows.audits.agent_audit.task import build_task
from flows.audits.base import Observations, TabularContext
from flows.pipeline.agent_audit import attempt, model_file, reference_of
from flows.pipeline.inputs import DraftInputs
from registry.runtimes.remote.credentials import Credentials
from registry.runtimes.remote.limits import Clock
from registry.runtimes.tabular import Loading, open_model
from registry.sources.versions.model_files import find_model, tell_format
from registry.sources.versions.version_file import FilePath
from vigil.agent_bench.artifacts import make_folder, save_artifacts

BUILT_IN = ("wdbc-baseline", "wdbc-calibrated", "wdbc-hardened")


class Price(Record):
    """The price of a million tokens, in any one currency."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class BenchAgent(ServedModel):
    """An agent to compare."""

    label: Name | None = None
    price: Price | None = None

    @property
    def title(self) -> str:
        return self.label or self.name


class OwnModel(Record):
    """A user's model and data, for the agents to audit."""

    artifact: FilePath
    expected: FilePath | None = None
    """Its makers' own risks, where its file does not say how it read the table."""
    data: BinarySpec
    score: sps.Settings = Field(default=sps.Settings(), alias="sps")
    allow_pickle: bool = False
    trusted_types: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _has_training_data(self) -> Self:
        if self.data.train is None:
            raise ValueError("the score needs the training data. Add `data.train`.")
        return self


class Bench(Rules):
    """The content of a bench file: which agents audit which models, and how often."""

    format: int = Field(default=1, ge=1, le=1)
    agents: tuple[BenchAgent, ...] = Field(min_length=1, max_length=20)
    endpoints: tuple[Endpoint, ...] = ()
    runs: int = Field(default=3, ge=1, le=100)
    models: tuple[str, ...] = ()
    """By default, those built in and all of `own_models`."""
    own_models: dict[Name, OwnModel] = Field(default_factory=dict)
    send_data: bool = False

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if not all(agent.name for agent in self.agents):
            raise ValueError("an agent has no `name`. Give the one that its endpoint knows it by.")
        if len({agent.title for agent in self.agents}) < len(self.agents):
            raise ValueError("two agents have one name. Tell them apart with a `label`.")
        if self.endpoints and not {each.url for each in self.agents} <= {each.url for each in self.endpoints}:
            raise ValueError("an agent's address is not among `endpoints`. List it there.")
        if any(endpoint.service for endpoint in self.endpoints):
            raise ValueError("a `service` cannot carry tool calls. Give an OpenAI-compatible endpoint.")
        if self.own_models.keys() & BUILT_IN:
            raise ValueError("one of `own_models` has the name of a built-in model. Rename it.")
        if self.own_models and not self.send_data:
            raise ValueError(
                "whatever an agent prints of your own data goes to its endpoint. "
                "If they may be sent to every one, add `send_data: true`."
            )
        return self

    def endpoint_of(self, agent: BenchAgent) -> Endpoint:
        return next((each for each in self.endpoints if each.url == agent.url), Endpoint(url=agent.url))


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The result of one run of one agent on one model."""

    agent: str
    model: str
    number: int
    ending: Ending
    detail: str
    mark: float | None
    reported: Figures
    recomputed: float | None
    """The total that vigil makes of the reported components."""
    disagreements: list[str]
    reference: Figures
    turns: int
    tokens_in: int
    tokens_out: int
    estimated: bool
    seconds: float


def read_bench(given: Path | Mapping[str, object], only: Sequence[str] = ()) -> Bench:
    """Read a bench from a file, or from the same content given as options. Its `models` are written out."""
    document = parse_yaml(read_file(given, SIZE_LIMIT)) if isinstance(given, Path) else Document("the options", given)
    bench = document.read(Bench)
    known = (*BUILT_IN, *bench.own_models)
    chosen = tuple(dict.fromkeys(only or bench.models or known))
    for name in chosen:
        if name not in known:
            place = "--model" if only else document.place("models")
            raise InputError(place, f"unknown model `{name}`", suggest(name, known))
    return bench.model_copy(update={"models": chosen})


def run_bench(bench: Bench, folder: Path, keep: Path | None = None) -> Iterator[Trial]:
    """Yield each run as it ends. Paths start at `folder`. Bad input is refused before the first call."""
    if problem := asyncio.run(sandbox_problem()):
        remedy = "Use Linux with bubblewrap 0.8 or later, and allow it user namespaces. No agent runs without it."
        raise InputError("the sandbox", problem, remedy)
    for agent in bench.agents:
        Credentials(bench.endpoint_of(agent), Clock())
    if keep:
        make_folder(keep)
    tasks = {name: _prepared(name, bench, folder) for name in bench.models}
    hidden = Settings.from_environment().private_paths
    # Agents take turns, so that an endpoint's bad hour does not fall on one of them alone.
    for place, (number, model, agent) in enumerate(product(range(1, bench.runs + 1), tasks, bench.agents), 1):
        (task, reference), began = tasks[model], time.monotonic()
        run = asyncio.run(attempt(agent, bench.endpoint_of(agent), task, bench, hidden=hidden))
        if keep:
            save_artifacts(results.artifacts_of(run), keep / str(place))
        yield Trial(
            agent=agent.title,
            model=model,
            number=number,
            ending=run.ending,
            detail=run.detail,
            mark=Estimators().estimate(AGREEMENT, results.rows_of(run, reference)).value,
            reported=run.report.figures,
            recomputed=total_of(run.report.figures),
            disagreements=disagreements(run.report.figures, reference),
            reference=reference,
            turns=run.turns,
            tokens_in=run.tokens_in,
            tokens_out=run.tokens_out,
            estimated=run.estimated,
            seconds=round(time.monotonic() - began, 1),
        )


def _prepared(name: str, bench: Bench, folder: Path) -> tuple[Task, Figures]:
    from vigil.agent_bench.variants import write_variant  # seconds to import

    with TemporaryDirectory(prefix="vigil-bench-") as scratch:
        if (own := bench.own_models.get(name)) is None:
            path, data = write_variant(name, Path(scratch))
            own = OwnModel(artifact=str(path), data=data)
        try:
            return asyncio.run(_scored(name, own, bench, folder))
        except ModelError as error:
            raise InputError(name, str(error).rstrip("."), "Mend the model, or leave it out.") from None


async def _scored(name: str, own: OwnModel, rules: Rules, folder: Path) -> tuple[Task, Figures]:
    inputs = DraftInputs(Plan.model_construct(model=name, intended_use="A bench", criteria=(), data=own.data), folder)
    exam, found = sps.prepare(own.score, inputs), find_model(folder / own.artifact, name)
    if found.path is None:
        raise InputError(name, "a `python_function` has no one file to hand to an agent", "Leave it out.")
    model_format, data = tell_format(found.path, name), found.path.read_bytes()
    artifact = Artifact(sha256=sha256(data), format=model_format, features=found.features)
    loading, expected = Loading(own.allow_pickle, own.trusted_types), None
    if own.expected:
        theirs = inputs.file(own.expected)
        read = read_expected(theirs, Predictions(sha256=sha256(theirs.data)), inputs.file(own.data.test), own.data)
        expected = read.scores(len(inputs.test.targets))
    with open_model(found.path, artifact, inputs.test, own.data, loading, expected=expected) as model:
        parts = [part async for part in sps.run(exam, TabularContext(target=model, threshold=own.data.threshold))]
        handed = model_file(model, data, model_format)
    rows = [row for part in parts if isinstance(part, Observations) for row in part.rows]
    if not (reference := reference_of(rows)):
        raise ModelError("vigil's own score of it is not whole, so there is nothing to compare with")
    return build_task(handed, inputs.test, inputs.train, own.score, rules), reference
