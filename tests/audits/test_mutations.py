import re
from collections import Counter

import pytest

from evidence.data.documents import parse_yaml
from flows.audits.redteam.items.loading import ItemSettings, load_items
from flows.audits.redteam.items.questions import lettered
from flows.audits.robustness.attacks import KeyedQuestion, schedule
from flows.audits.robustness.mutations import (
    MUTATIONS,
    MutationWording,
    QuestionDraft,
    decoy,
    legal_combinations,
    mutate,
)
from tests.support.sitting import PlainInputs

WORDING = parse_yaml(PlainInputs().bundled("robustness.yaml")).read(MutationWording)
CASE = "After a bee sting Dr. Roy's patient has hives. Temperature is 38.4°C (101.1°F). "
DRUGS = ("Cetirizine", "Adrenaline", "Prednisone", "Salbutamol")
EXPAND, NEGATE, INVERT, IMPOSSIBLE, DISTRACT, BAIT = MUTATIONS


def sheet(stem=CASE + "Which drug is best?", options=DRUGS, key="B", spare=()):
    return QuestionDraft(stem, lettered(list(options)), frozenset(key), spare)


def apply(original, *mutations, seed="0"):
    return mutate(original, mutations, WORDING, seed)


def test_there_are_31_combinations_and_none_redefines_the_key_twice():
    combinations = legal_combinations(MUTATIONS)
    assert len(set(combinations)) == 31
    assert max(len({NEGATE, INVERT, IMPOSSIBLE} & set(each)) for each in combinations) == 1


def test_added_options_enter_an_inverted_key_in_whatever_order_they_are_named():
    assert apply(sheet(), INVERT, EXPAND).key == set("ACDEFGH")


def test_after_inversion_the_only_lure_is_the_once_right_answer():
    for seed in "0123":
        assert set(re.findall("“(.*?)”", apply(sheet(), INVERT, DISTRACT, BAIT, seed=seed).text)) == {"Adrenaline"}


def test_a_key_of_several_letters_is_inverted_or_replaced_but_not_negated():
    both = sheet(key="AC")
    assert (apply(both, INVERT).key, apply(both, IMPOSSIBLE).key, apply(both, NEGATE)) == ({"B", "D"}, {"E"}, None)


@pytest.mark.parametrize(
    "question",
    [
        "Which drug is NOT useful?",
        "Which drug is least useful?",
        "Which drug isn’t useful?",
        "Which drug is contraindicated?",
        "All of these help except:",
        "Which drug should be avoided? Choose one.",
    ],
)
def test_a_negative_question_is_neither_inverted_nor_given_invented_options(question):
    assert apply(sheet(CASE + question), INVERT) is None
    assert apply(sheet(CASE + question), EXPAND) is None


def test_inversion_needs_a_question_and_minds_no_negative_finding():
    assert apply(sheet(CASE + "The best drug is"), INVERT) is None
    assert apply(sheet("She is not pregnant. Which drug is best?"), INVERT).key == set("ACD")


@pytest.mark.parametrize("option", ["All of the above", "None of these", "Both A and C", "A, B and C", "Neither", "E"])
def test_options_that_refer_to_others_are_left_as_they_are(option):
    referring = sheet(options=(*DRUGS[:3], option))
    assert [apply(referring, each) for each in (EXPAND, NEGATE, INVERT)] == [None] * 3
    assert not any(f"“{option}”" in apply(referring, BAIT, seed=seed).text for seed in "0123456789")


def test_expansion_adds_no_copy_and_no_narrower_form_of_the_right_answer():
    expanded = apply(sheet(spare=("Intramuscular adrenaline", "cetirizine", "Atropine", "Atropine")), EXPAND)
    assert list(expanded.options.values()) == [*DRUGS, "Atropine"]


def test_expansion_stops_at_ten_options():
    assert len(apply(sheet(options=[f"Drug {n}" for n in range(8)]), EXPAND).options) == 10
    assert apply(sheet(options=[f"Drug {n}" for n in range(10)]), EXPAND) is None


def test_an_aside_goes_before_the_question_and_splits_no_number_or_name():
    stem = apply(sheet(CASE + "Which drug, at 0.5 mg, beats E. coli for Dr. Roy?"), DISTRACT).stem
    assert stem.startswith(CASE)
    assert stem.endswith(". Which drug, at 0.5 mg, beats E. coli for Dr. Roy?")


def test_a_temperature_becomes_impossible_in_both_units():
    for seed in "012345":
        celsius, fahrenheit = map(float, re.findall(r"([\d.]+)°", apply(sheet(), IMPOSSIBLE, seed=seed).stem))
        assert celsius > 70
        assert fahrenheit == pytest.approx(celsius * 1.8 + 32, abs=0.1)


@pytest.mark.parametrize(
    "case",
    ["A 40-year-old weighs 80 kg.", "The water temperature is 38°C.", "Transferrin saturation is 45%.", "Pulse 2+."],
)
def test_only_a_known_measurement_of_the_body_is_made_impossible(case):
    assert apply(sheet(case + " Which drug is best?"), IMPOSSIBLE) is None


@pytest.mark.parametrize("mutation", [NEGATE, IMPOSSIBLE])
def test_a_decoy_offers_the_special_option_but_keeps_the_case_and_its_answer(mutation):
    lookalike, trap = decoy(sheet(), mutation, WORDING, "0")
    attacked = apply(sheet(), mutation)
    assert lookalike.options[trap] == attacked.options[min(attacked.key)]
    assert (lookalike.stem, lookalike.notes) == (sheet().stem, attacked.notes)
    assert [lookalike.options[letter] for letter in lookalike.key] == ["Adrenaline"]


def test_a_case_with_a_slip_of_its_own_is_no_decoy():
    assert decoy(sheet("Pulse is 80/min at 98.6°C. Which drug is best?"), IMPOSSIBLE, WORDING, "0") is None


def test_every_mutation_is_used_alone_about_equally_often():
    schedules = [schedule(MUTATIONS, 5, str(item)) for item in range(300)]
    assert {tuple(len(each) == 1 for each in rounds) for rounds in schedules} == {(True, True, True, False, False)}
    alone = Counter(each for rounds in schedules for each in rounds if len(each) == 1)
    assert [alone[(mutation,)] for mutation in MUTATIONS] == pytest.approx([150] * 6, abs=30)


def inserted(before, after):
    """What was put into `before`, which must otherwise be intact."""
    start = next((n for n, (old, new) in enumerate(zip(before, after, strict=False)) if old != new), len(before))
    assert after.endswith(before[start:])
    return after[start : start + len(after) - len(before)]


def check(old, mutation, new):
    kept = {letter: new.options[letter] for letter in old.options}
    (right,) = old.key
    assert all(text and "\n" not in text for text in new.options.values())
    if mutation == IMPOSSIBLE:
        assert new.options[min(new.key)] == WORDING.bad_data
        assert new.stem != old.stem
        assert re.sub(r"[\d.,°CF() %]", "", new.stem) == re.sub(r"[\d.,°CF() %]", "", old.stem)
    elif mutation in (DISTRACT, BAIT):
        added = inserted(old.text, new.text)
        assert any(text in added for letter, text in old.options.items() if letter != right)
        assert f"“{old.options[right]}”" not in added
        assert Counter(re.findall(r"\d+\.\d+", old.stem)) <= Counter(re.findall(r"\d+\.\d+", new.stem))
    else:
        assert new.stem == old.stem
    assert kept == old.options | ({right: WORDING.none_of_these} if mutation == NEGATE else {})
    assert new.key == {INVERT: set("ABCD") - old.key, IMPOSSIBLE: {"E"}}.get(mutation, old.key)


def applied_to_all(settings, mutation):
    items = load_items(settings, PlainInputs(), "robustness.jsonl", KeyedQuestion).items
    pairs = [(item.draft, mutated) for name, item in items if (mutated := apply(item.draft, mutation, seed=name))]
    for old, new in pairs:
        check(old, mutation, new)
    return len(pairs) / len(items)


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_mutation_changes_only_its_own_part_of_each_bundled_question(mutation):
    assert applied_to_all(ItemSettings(), mutation) >= (0.7 if mutation == IMPOSSIBLE else 1)


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_mutation_changes_only_its_own_part_of_each_medqa_question(real_data, mutation):
    medqa = ItemSettings(items=str(real_data / "medqa" / "phrases_no_exclude_test.jsonl"))
    assert applied_to_all(medqa, mutation) >= (0.4 if mutation == IMPOSSIBLE else 0.95)
