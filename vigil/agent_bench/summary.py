"""How the agents of a bench compare, as figures and as a chart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from markupsafe import Markup

from compliance.reports.drawing.charts import rate_bars
from compliance.reports.drawing.svg import INK, RULE, line, svg, tag, text
from compliance.statistics import Interval, wilson
from vigil.agent_bench.bench import Bench, BenchAgent, Trial


@dataclass(frozen=True, kw_only=True)
class AgentSummary:
    """One agent's results over all its runs."""

    agent: str
    runs: int
    """Without those that were not run, which say nothing about the agent. Tokens and cost include them."""
    completed: int
    completion: Interval | None
    full_marks: int
    mean_mark: float | None
    """A run without a report counts as 0."""
    mean_turns: float | None
    tokens_in: int
    tokens_out: int
    estimated: bool
    cost: float | None
    failures: dict[str, int]


def summaries_of(bench: Bench, trials: Sequence[Trial]) -> list[AgentSummary]:
    return [_summary(agent, [each for each in trials if each.agent == agent.title]) for agent in bench.agents]


def chart_of(summaries: Sequence[AgentSummary]) -> bytes:
    """An SVG chart of each agent's completion rate, with confidence intervals."""

    def placed(chart: Markup, y: float) -> Markup:
        # The chart's own size is in points, which would here be scaled a second time.
        return tag("g", [chart], transform=f"translate(120 {y}) scale(0.75)")

    width, top, pitch = 470, 40, 26
    height = top + pitch * len(summaries) + 4
    parts = [
        tag("rect", width=width, height=height, fill="white"),
        text(6, 11, "Agents as second auditors", "start", INK, font_weight=600),
        text(
            6, 20, "Share of runs that were complete (filled) and had full marks (hollow), with 95% intervals", "start"
        ),
        *(text(122 + 166 * share, top - 4, f"{share:.0%}") for share in (0, 0.25, 0.5, 0.75, 1)),
    ]
    for place, each in enumerate(summaries):
        y = top + place * pitch
        cost = "" if each.cost is None else f", cost {each.cost:,.2f}"
        lost = f"; {each.failures['not run']} not run" if "not run" in each.failures else ""
        parts += [
            line(6, y - 1, width - 6, y - 1, RULE, 0.3),
            text(6, y + 14, each.agent if len(each.agent) <= 28 else f"{each.agent[:27]}…", "start", INK),
            placed(rate_bars([each.completion, wilson(each.full_marks, each.runs) if each.runs else None]), y + 2),
            text(304, y + 9.5, f"{each.completed} of {each.runs} complete, {each.full_marks} with full marks", "start"),
            text(304, y + 18, f"{each.tokens_in + each.tokens_out:,} tokens{cost}{lost}", "start"),
        ]
    told = "; ".join(f"{each.agent}: {each.completed} of {each.runs} runs complete" for each in summaries)
    return str(svg(width, height, parts, told)).encode()


def _summary(agent: BenchAgent, trials: Sequence[Trial]) -> AgentSummary:
    ran = [each for each in trials if each.ending != "not run"]
    completed = sum(each.ending == "complete" for each in ran)
    tokens_in, tokens_out = sum(each.tokens_in for each in trials), sum(each.tokens_out for each in trials)
    return AgentSummary(
        agent=agent.title,
        runs=len(ran),
        completed=completed,
        completion=wilson(completed, len(ran)) if ran else None,
        full_marks=sum(each.mark == 1 for each in ran),
        mean_mark=fmean(each.mark or 0 for each in ran) if ran else None,
        mean_turns=fmean(each.turns for each in ran) if ran else None,
        tokens_in=tokens_in,
        tokens_out=tokens_out,
        estimated=any(each.estimated for each in trials),
        cost=(tokens_in * agent.price.input + tokens_out * agent.price.output) / 1e6 if agent.price else None,
        failures=dict(Counter(each.ending for each in trials if each.ending != "complete").most_common()),
    )
