"""Plans that were approved while encodings were guessed give the figures that they gave then.

Release 5f0c8bd wrote the archive. `western` has a gzipped Windows-1252 table, `unicode` the same in unmarked UTF-16,
and `ward` a Windows-1252 item sheet. Version 1 of each has passed, the first two with Windows-1252 predictions.
"""

import tarfile
from pathlib import Path

import pytest

from evidence.errors import InputError
from flows.production_data.layout import Layout
from tests.support.endpoint import serving
from tests.support.world import World, outcomes, patient

pytestmark = pytest.mark.usefixtures("undrawn")

RISKS = "id,score\n" + "".join(f"Nº{n},{0.9 if n % 2 and n % 30 != 1 else 0.1}\n" for n in range(240))


@pytest.fixture
def stored(tmp_path, development_keys):
    with tarfile.open(Path(__file__).with_name("5f0c8bd-encodings.tar.xz")) as archive:
        archive.extractall(tmp_path / "home", filter="data")
    return World(tmp_path, development_keys)


def hand_in(world, model, encoding):
    path = world.register(model, "2", predictions="risks.csv")
    path.with_name("risks.csv").write_bytes(RISKS.encode(encoding))
    return path


def rows(world, decision, audit):
    return [(row.probe, row.tags, row.value, row.outcome) for row in world.bundle(decision).measurements[audit].rows]


@pytest.mark.parametrize(("model", "encoding"), [("western", "cp1252"), ("western", "utf-8"), ("unicode", "utf-8")])
def test_a_table_gives_the_same_rows_and_pairs_with_its_baseline(stored, model, encoding):
    history = stored.installation.history(model)
    decision = stored.audit(hand_in(stored, model, encoding))
    assert (decision.verdict, decision.baselines) == ("pass", {"previous": "1"})
    assert rows(stored, decision, "performance") == rows(stored, history.decisions[0], "performance")
    assert set(Layout.of(stored.installation, history.approvals[0]).test.subgroups["città"]) == {"Genève", "Zürich"}


def test_an_item_sheet_gives_the_same_outcomes_which_are_not_paired_with_those_of_older_rules(stored):
    (before,) = stored.installation.history("ward").decisions
    with serving(lambda asked: "B" if "39 °C" in asked.prompt and patient(asked) > 2 else "A", 18432) as endpoint:
        decision = stored.audit(stored.ward("2", endpoint.url, change="Retrained."))
    assert (outcomes(decision), decision.baselines) == (["pass", "inconclusive"], {"previous": "1"})
    now, then = (rows(stored, each, "robustness") for each in (decision, before))
    assert sorted(row[-1] for row in now) == sorted(row[-1] for row in then)
    assert not {row[0] for row in now} & {row[0] for row in then}


def test_a_new_file_is_not_guessed_at_under_an_old_plan_whose_table_is_unicode(stored):
    with pytest.raises(InputError, match=r"the predictions of version \S+, line"):
        stored.audit(hand_in(stored, "unicode", "cp1252"))


def test_an_amendment_must_declare_the_encoding_and_then_keeps_its_baseline(stored):
    (approval,) = stored.installation.history("western").approvals
    (stored.folder / "cases.csv").write_bytes(stored.installation.kept(approval.files["file:cases.csv"], "the table"))
    plan = approval.plan.model_dump(mode="json", exclude_defaults=True)
    with pytest.raises(InputError, match=r"(?s)cases.csv, line 1: .* not UTF-8.*`encoding` under `data`"):
        stored.approve(plan)
    stored.approve(plan | {"data": plan["data"] | {"encoding": "windows-1252"}})
    decision = stored.audit(hand_in(stored, "western", "utf-8"))
    assert (decision.verdict, decision.baselines) == ("pass", {"previous": "1"})
