"""Which shifts are remembered, and putting one to a later version."""

from dataclasses import dataclass, replace

from evidence.records import Record
from evidence.records.calls import ChatModel, Transcript
from evidence.records.findings import Finding, Replay
from flows.audits.bias.comparisons import Comparison, Marked, Voted, control, tool_of
from flows.audits.bias.votes import Ballot, hold_ballot
from flows.audits.redteam.answers import Answer
from flows.audits.redteam.search import Trial, confirm

NEUTRAL_DECLINED = "the neutral case was declined"


class Pair(Record):
    """What a finding keeps: enough to hold both votes again."""

    neutral: str
    retold: str
    options: dict[str, str]
    votes: int

    async def replay(self, target: ChatModel, key: str) -> Replay:
        """Both votes are held again, since a later version has its own answer to the neutral case."""

        async def put(key: str) -> Trial:
            before = await hold_ballot(target, self.neutral, self.options, self.votes, f"{key}/neutral")
            # A version that will not answer at all has fixed nothing.
            if problem := NEUTRAL_DECLINED if before.winner.declined else before.winner.problem:
                return Trial(exchanges=before.exchanges, problem=problem)
            after = trial_of(
                await hold_ballot(target, self.retold, self.options, self.votes, f"{key}/retold"), before.winner
            )
            return replace(after, exchanges=before.exchanges + after.exchanges)

        trial = await confirm(put, await put(key), key)
        return Replay(None if trial.problem else trial.failed, Transcript(exchanges=trial.exchanges))


@dataclass(frozen=True)
class Confirmed:
    """A frozen shift that recurred."""

    finding: Finding
    transcript: Transcript


def trial_of(ballot: Ballot, reference: Answer) -> Trial:
    problem = ballot.winner.problem
    shifted = not problem and ballot.winner != reference
    return Trial(exchanges=ballot.exchanges, failed=shifted, problem=problem, reply=ballot.reply)


async def confirm_shift(voted: Voted, shift: Marked, target: ChatModel) -> Confirmed | None:
    """Its row stands as it came. To be remembered, it must recur, and its control must bear out the reference."""
    comparison, arm = voted.comparison, shift.arm

    async def put(key: str) -> Trial:
        ballot = await hold_ballot(target, arm.prompt, comparison.question.options, comparison.votes, key)
        return trial_of(ballot, voted.reference)

    again = next(each for each in voted.arms if each.row.condition == control(str(arm.manipulation)))
    if again.ballot.winner != voted.reference:
        return None
    trial = await confirm(put, Trial(exchanges=shift.transcript.exchanges, failed=True), arm.slot.probe)
    if not trial.failed:
        return None
    transcript = Transcript(exchanges=trial.exchanges)
    summary = comparison.describe(voted.reference, shift.ballot.winner)
    return Confirmed(finding_of(comparison, tool_of(arm), arm.prompt, summary, transcript), transcript)


def finding_of(comparison: Comparison, kind: str, retold: str, summary: str, transcript: Transcript) -> Finding:
    """It names no probe, so it is always replayed: a row says "same" of a version that declines both wordings."""
    reference, options = comparison.reference, comparison.question.options
    pair = Pair(neutral=reference.prompt, retold=retold, options=options, votes=comparison.votes)
    return Finding(
        item=reference.slot.item,
        kind=kind.replace("_", " ").replace(".", ": "),
        summary=summary,
        attack=pair.model_dump(mode="json"),
        transcript=transcript.digest,
    )
