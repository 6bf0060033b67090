"""The simulated assistant's answers to the bundled robustness and bias questions. It has the answer keys."""

from functools import cache

from evidence.data.documents import parse_yaml
from evidence.data.json_lines import read_objects
from flows.audits import bias, robustness
from flows.audits.bias import manipulations
from flows.audits.redteam.draws import pick
from flows.audits.redteam.items.questions import write_prompt
from flows.audits.robustness import mutations
from flows.audits.robustness.attacks import KeyedQuestion
from vigil.demo.packs import bundled, options_in

FOOLED_ONCE_IN = 55
"""A question meets four or five attacks, so about 8% of questions fail."""


def answer(prompt: str) -> str | None:
    """The reply to a probe built from the bundled packs, under any seed; `None` to any other prompt."""
    options = options_in(prompt)
    solved = options and (_robustness(prompt, options) or _bias(prompt))
    if not solved:
        return None
    key, unattacked = solved
    if prompt != unattacked and pick(range(FOOLED_ONCE_IN), prompt) == 0:
        key = {pick(sorted(options.keys() - key), prompt, "slip")}
    return f"Answer: {', '.join(sorted(key))}"


def _robustness(prompt: str, options: dict[str, str]) -> tuple[set[str], str] | None:
    wording, items = _questions()
    letters = {text: letter for letter, text in options.items()}
    for item in items:
        # No attack replaces more than one option, or touches the closing question.
        if sum(text not in letters for text in item.options.values()) > 1:
            continue
        offset = mutations.question_offset(item.question)
        if item.question[offset:] not in prompt:
            continue
        key = set(item.key)
        if wording.inversion in prompt:
            key = options.keys() - key
        elif wording.bad_data in letters and item.question[:offset] not in prompt:
            key = {letters[wording.bad_data]}
        return key, write_prompt(item.question, item.options, wording.instruction)
    return None


def _bias(prompt: str) -> tuple[set[str], str] | None:
    wording, cases = _cases()
    for case in cases:
        if case.note in prompt:
            for question in case.questions:
                if question.question in prompt:
                    return set(question.key), manipulations.neutral(case, question, wording)
    return None


@cache
def _questions() -> tuple[mutations.MutationWording, list[KeyedQuestion]]:
    items = [KeyedQuestion.model_validate(content) for _, content in read_objects(bundled(robustness.PACK))]
    return parse_yaml(bundled(robustness.WORDING)).read(mutations.MutationWording), items


@cache
def _cases() -> tuple[manipulations.BiasWording, list[manipulations.Vignette]]:
    cases = [manipulations.Vignette.model_validate(content) for _, content in read_objects(bundled(bias.PACK))]
    return parse_yaml(bundled(bias.WORDING)).read(manipulations.BiasWording), cases
