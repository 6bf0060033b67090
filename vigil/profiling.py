"""Profiling an item set before a plan relies on it, and placing it on a map. Nothing is stored."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Literal

from compliance.plan import Plan
from compliance.reports.drawing.charts import plot
from evidence.data.documents import SIZE_LIMIT, parse_yaml
from evidence.data.files import read_file
from evidence.errors import InputError, ServiceError
from evidence.records.exhibits import Axis, Mark, Point, Scatter
from evidence.records.fragilities import PLAIN, TEXT_ONLY, TEXT_REORDERED
from evidence.records.observations import Observation
from evidence.records.versions import ServedModel
from flows.audits import stress
from flows.audits.redteam.asking import concurrently
from flows.audits.redteam.judges.inquiry import JudgeReply
from flows.audits.redteam.judges.reasoning import Rater, Rating
from flows.audits.stress.evaluation import StressEvaluator
from flows.audits.stress.items import ImageStore, collect
from flows.audits.stress.probes import REASONED, StressCase
from flows.audits.stress.profile import Behaviour, Composition, behaviour, composition, doubts, low_dependency
from flows.pipeline.connections import Connections
from flows.pipeline.inputs import DraftInputs
from registry.sources.versions.version_file import read_facts

_ASKED = (PLAIN, TEXT_ONLY, TEXT_REORDERED, REASONED)
_NARROW = 0.2
"""A range of visual dependency no wider than this is as good as a place."""
# Reading files takes a plan, though nothing in it matters when no model is called.
_NO_PLAN = Plan.model_construct(model="profile", intended_use="", criteria=())

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Place:
    """On one axis of the map, from 0 to 1."""

    value: float
    source: Literal["measured", "model-labelled", "from the file"]


@dataclass(frozen=True)
class Profile:
    name: str
    made_of: Composition
    seen: Behaviour | None
    rated: Rating | None
    """The mean of the judge's ratings."""
    warnings: tuple[str, ...]

    @property
    def visual(self) -> Place | None:
        if not self.made_of.with_image:
            return Place(0.0, "measured")
        found = _place(self.seen.visual_dependency if self.seen else None, self.rated.visual if self.rated else None)
        low, high = self.made_of.visual_range
        return found or (Place((low + high) / 2, "from the file") if high - low <= _NARROW else None)

    @property
    def reasoning(self) -> Place | None:
        return _place(self.seen.reasoning_demand if self.seen else None, self.rated.complexity if self.rated else None)

    @property
    def solvable(self) -> dict[str, str]:
        """The items that may not need their image, each with the sign of it."""
        solved = self.seen.solved_blind if self.seen else ()
        return dict.fromkeys(solved, "the model was right without the image, in both orders") | {
            **self.made_of.given_away
        }


def profile(
    items: Path,
    plan_file: Path | None = None,
    version_file: Path | None = None,
    *,
    limit: int | None = None,
    progress: Progress = lambda done, total: None,
) -> Profile:
    """The version's model is measured, and the plan's judge rates each item. Either may be absent."""
    plan, settings = _NO_PLAN, stress.Settings()
    if plan_file:
        document = parse_yaml(read_file(plan_file, SIZE_LIMIT))
        plan, settings = document.read(Plan), document.read(stress.Settings, "audits", "stress")
    target = _target(version_file, plan) if version_file else None
    folders = tuple(str(plan_file.parent / each) for each in settings.image_folders) if plan_file else ()
    if plan_file and not (target or plan.agents.judge or folders):
        raise InputError(str(plan_file), "there is no model to ask", "Give `--version`, or add `agents.judge`.")
    settings = stress.Settings(
        items=items.as_posix(), limit=limit, max_side=settings.max_side, image_folders=folders, distractors=False
    )
    inputs = DraftInputs(plan, Path())
    found = collect(settings, inputs)
    made_of = composition(found.entries)
    warnings, seen, rated = [*found.loaded.warnings, *doubts(made_of)], None, None
    if target or plan.agents.judge:
        cases = list(stress.plan_cases(found, settings.model_copy(update={"reasoning": True}), inputs, {}))
        rows, rulings = asyncio.run(_ask(plan, target, cases, found.gallery, Rater.load(inputs), progress))
        warnings += _losses("The model", [row.reason for row in rows if row.condition in _ASKED])
        warnings += _losses("The judge", [ruling.problem for ruling in rulings])
        if target:
            seen = behaviour(rows, found.entries)
            warnings += low_dependency(made_of, seen)
        if ratings := [ruling.value for ruling in rulings if ruling.value]:
            rated = Rating(fmean(each.visual for each in ratings), fmean(each.complexity for each in ratings))
    return Profile(items.name, made_of, seen, rated, tuple(warnings))


def _place(measured: float | None, labelled: float | None) -> Place | None:
    if measured is not None:
        return Place(measured, "measured")
    return None if labelled is None else Place(labelled, "model-labelled")


def _target(path: Path, plan: Plan) -> ServedModel:
    target = read_facts(parse_yaml(read_file(path, SIZE_LIMIT))).endpoint
    if target is None:
        raise InputError(str(path), "this version has no `endpoint`", "Give a version of a model that reads images.")
    if not plan.endpoint(target.url):
        remedy = "Give `--plan`, with this address among its `endpoints`."
        raise InputError(str(path), "items go only to addresses that a plan lists", remedy, found=target.url)
    return target


async def _ask(
    plan: Plan,
    target: ServedModel | None,
    cases: Sequence[StressCase],
    gallery: ImageStore,
    rater: Rater,
    progress: Progress,
) -> tuple[list[Observation], list[JudgeReply[Rating]]]:
    served = target or plan.agents.judge
    assert served
    connections, rows, rulings, done = Connections(plan, served), [], [], 0
    async with connections.open(None) as context:
        evaluator = StressEvaluator(gallery, context.target)

        async def put(case: StressCase) -> None:
            if target:
                prompts = {form: prompt for form, prompt in case.prompts.items() if form[0] in _ASKED}
                slots = {form: case.slots[form] for form in prompts}
                rows.extend((await evaluator.evaluate(replace(case, prompts=prompts, slots=slots))).rows)
            if context.judge:
                prompt = case.prompts[PLAIN, 0]
                facts = {"question": prompt.but(instruction="").prompt.strip(), "answer": prompt.options[prompt.key]}
                rulings.append(await rater.rate(context.judge, **facts, images=len(prompt.images), key=case.entry.name))

        async for _ in concurrently(put, cases, stress.items_at_once(context)):
            progress(done := done + 1, len(cases))
    if faults := connections.faults():
        raise ServiceError(f"The items could not be profiled ({faults[0].rstrip('.')}).")
    return rows, rulings


def _losses(who: str, problems: Sequence[str | None]) -> list[str]:
    lost = Counter(filter(None, problems))
    if not lost:
        return []
    reason = lost.most_common(1)[0][0]
    if lost.total() == len(problems):
        raise ServiceError(f"{who} gave no usable reply ({reason}).")
    return [f"{who} gave no usable reply to {lost.total():,} of {len(problems):,} calls (mostly: {reason})."]


RATED = "Clinicians' ratings, on another scale"
PUBLISHED = {
    "JAMA": (0.89, 0.50),
    "NEJM": (0.55, 0.59),
    "MMMU-C-M": (0.20, 0.57),
    "PMC-VQA": (0.10, 0.71),
    "Path-VQA": (0.09, 0.61),
    "MIMIC-CXR": (0.09, 0.70),
    "VQA-RAD": (0.06, 0.69),
    "OmniMedVQA": (0.05, 0.49),
    "SLAKE": (0.02, 0.59),
}
"""Reasoning complexity and visual dependency, from a public replication of arXiv:2509.18234."""


def map_of(profile: Profile) -> Scatter:
    """A set that is placed on one axis only is a line across the other; one known only within a range, two."""
    x, y = profile.reasoning, profile.visual
    points = [Point(x=a, y=b, label=name, group=RATED) for name, (a, b) in PUBLISHED.items()]
    if x and y:
        group = x.source.capitalize() if x.source == y.source else f"Reasoning {x.source}, visual {y.source}"
        points.insert(0, Point(x=x.value, y=y.value, label=profile.name, group=group))
    up: tuple[Mark, ...]
    across, up = (
        (Mark(at=this.value, label=f"{profile.name} ({this.source})"),) if this and not other else ()
        for this, other in ((x, y), (y, x))
    )
    if not y:
        ends = zip(profile.made_of.visual_range, ("at least", "at most"), strict=True)
        up = tuple(Mark(at=at, label=f"{profile.name} ({end} {at:.2f})") for at, end in ends if 0 < at < 1)
    return Scatter(
        title=f"What {profile.name} asks of a model",
        x=Axis(label="Reasoning complexity", low=0, high=1, references=across),
        y=Axis(label="Visual dependency", low=0, high=1, references=up),
        points=tuple(points),
        wide=True,
    )


def as_svg(exhibit: Scatter) -> bytes:
    return str(plot(exhibit)).encode()
