"""Would the quick tests notice a fault in what decides and verifies? Run with -s to see the counts.

Only a failing test is a kill. Reworded messages are not counted. Constants outside functions, properties and validators
are not mutated. It takes 10 minutes of CPU.
"""

from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.support.mutants import mutate

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3000)]

ACCEPTED = Path(__file__).with_name("accepted_mutants.yaml")

SUBJECTS = {
    "gate": (
        "compliance/gate/verdict compliance/plan/criterion compliance/gate/results",
        "gate rulings judged_rulings small_counts small_groups",
    ),
    "statistics": ("compliance/statistics compliance/resampling evidence/intervals", "statistics"),
    "estimators": ("compliance/estimators/catalogue compliance/estimators/samples", "estimators"),
    "verify": ("compliance/verify", "forgeries forged_reports"),
}
"""The modules to mutate, and their tests in `tests/compliance/`."""

SLOW = ["rarely_passes", "agrees_with_scipy", "repeating_each_patient"]
"""Tests left out, since every survivor would pay for them."""


@pytest.mark.parametrize("subject", SUBJECTS)
def test_every_mutant_is_killed_or_accepted_with_a_reason(subject, tmp_path):
    modules, tests = map(str.split, SUBJECTS[subject])
    files = [f"{name}.py" for name in modules]
    selection = [*(f"tests/compliance/test_{name}.py" for name in tests), "-k", f"not ({' or '.join(SLOW)})"]

    mutants = [each for each in mutate(tmp_path, files, selection) if not each.rewords]

    survivors = Counter(each.change for each in mutants if not each.killed)
    accepted = Counter(change for kind in yaml.safe_load(ACCEPTED.read_text())[subject] for change in kind["mutants"])
    print(f"\n{subject}: {len(mutants)} mutants, {len(mutants) - survivors.total()} killed")
    assert {each.file for each in mutants if each.killed} == set(files)
    assert not survivors - accepted, "These survive:\n" + "\n".join((survivors - accepted).elements())
    # Harmless mutants that die would mean that the tests fail for some other reason, and so that no kill counts.
    assert not accepted - survivors, "These are killed or gone:\n" + "\n".join((accepted - survivors).elements())


def test_a_run_whose_tests_reach_no_mutant_fails(tmp_path):
    with pytest.raises(AssertionError, match="could not find any test case for any mutant"):
        mutate(tmp_path, ["compliance/plan/criterion.py"], ["tests/compliance/test_small_counts.py"])
