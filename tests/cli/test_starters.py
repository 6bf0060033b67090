"""What a newcomer is told about the files that `vigil init` writes, before approval freezes them."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

from compliance.plan import Plan
from evidence.errors import InputError
from evidence.tasks import TASKS
from tests.support.world import TEST
from vigil.plans.approve import check_plan
from vigil.starter import explanation, write_starter


def start(world, **kind):
    options = {"data": None, "label": "malignant", "endpoint": None} | kind
    return write_starter(world.folder, "biopsy", **options).files[0]


def edit(path, pattern, replacement):
    path.write_text(re.sub(pattern, replacement, path.read_text(), flags=re.MULTILINE))


def warned(plan, about):
    return any(about in warning for warning in check_plan(plan).warnings)


@pytest.mark.parametrize("kind", [{}, {"deployer": True}, {"endpoint": "http://127.0.0.1:9/v1", "label": None}])
def test_an_intended_use_that_was_left_unedited_is_pointed_out(world, kind):
    plan = start(world, **kind)
    assert warned(plan, "`intended_use`")
    assert check_plan(plan).plan.stated_use is None
    edit(plan, "^intended_use: .*", "intended_use: Ranks biopsies for a pathologist.")
    assert not warned(plan, "`intended_use`")


def test_the_checks_that_need_training_data_share_one_warning(world):
    (warning,) = (each for each in check_plan(start(world)).warnings if "no training data" in each)
    assert "No patient is in both the training and the test data”; “The test rows are not copies" in warning


def proposed(tmp_path, table, label="y", **options):
    """The values that `init` gives, which must be those of the plan that it writes, and all that it says."""
    pd.DataFrame(table).to_csv(tmp_path / "table.csv", index=False)
    started = write_starter(tmp_path, "m", data=tmp_path / "table.csv", label=label, endpoint=None, **options)
    values = {each.key: each.value for each in started.proposals if each.value}
    written = yaml.safe_load(started.files[0].read_text())["data"]
    assert written == {"test": "table.csv", "label": label, "threshold": 0.5, "positive": "CHOOSE"} | values
    return values, " ".join([*map(explanation, started.proposals), *started.warnings])


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        *[("0.0 1.0", "1"), ("-1 1", "1"), ("No Yes", "Yes"), ("FALSE TRUE", "TRUE"), ("N Y", "Y"), ("B M", "M")],
        *[("benign cancer", "cancer"), ("non-sepsis sepsis", "sepsis"), ("home expired", "expired")],
        *[(labels, None) for labels in ("1 2", "2 4", "F M", "left right", "NO >30 <30", "0 1 2", "1 1")],
        *[(labels, None) for labels in ("no unknown", "died not_recorded", "benign normal", "dead positive")],
    ],
)
def test_a_positive_label_is_proposed_only_where_the_labels_show_it(tmp_path, labels, positive):
    column = [labels.split()[0]] * 20 + labels.split()[1:] * 10
    values, said = proposed(tmp_path, {"x": np.arange(len(column)) / 7, "y": column})
    assert (values.get("positive"), "cannot tell `positive`" in said) == (positive, positive is None)
    assert "most rows" not in said
    if positive is None:
        with pytest.raises(InputError, match=r"\(data.positive\): this is still `CHOOSE`"):
            check_plan(tmp_path / "plan.yaml")


def test_a_usual_label_is_doubted_and_a_stray_one_is_not_confirmed(tmp_path_factory):
    def of(labels, **options):
        return proposed(tmp_path_factory.mktemp("init"), {"x": np.arange(len(labels)) / 7, "y": labels}, **options)

    assert "most rows positive" in of([1, 1, 0] * 10)[1]
    assert of(["NO", "NO", ">30", "<30"] * 10, positive="<30")[0] == {"positive": "<30", "negative": ["NO", ">30"]}
    values, said = of(["benign", "malignant"] * 20 + ["malignent"], positive="malignant")
    assert (values, "will refuse" in said) == ({"positive": "malignant"}, True)
    assert "Smith" not in of([f"Smith {n}" for n in range(30)])[1]
    with pytest.raises(InputError, match="no row has the label `2`"):
        of([0, 1] * 10, positive="2")


def test_ids_and_codes_are_told_from_measurements(tmp_path):
    n = np.arange(60)
    table = {"encounter_id": n, "MRN": n // 2, "PatientID": n // 2 + 7, "y": n % 2, "lactate": n / 7}
    table |= {"admission_type_id": n % 8, "ward": n % 30, "sex": n % 2, "risk_score": n % 5, "num_procedures": n % 4}
    table |= {"time_in_hospital": n % 9, "cp\u2028: #": n % 4, "pulse": 60 + n % 40}
    values, said = proposed(tmp_path, table)
    assert values == {
        **{"positive": "1", "patient": "MRN", "not_features": ["encounter_id", "PatientID"]},
        "categorical": ["admission_type_id", "ward"],
    }
    assert "List any codes among `cp\u2028: #`." in said


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        ({"mrn": [1, 1, 2, 2], "subject_id": [1, 2, 3, 4]}, "group the rows differently"),
        ({"mrn": [1, 1, 2, None]}, "the patient id is missing"),
        ({"who": [1, 1, 2, 2]}, "No column is named"),
    ],
)
def test_a_patient_column_in_doubt_is_not_proposed(tmp_path, ids, cause):
    values, said = proposed(tmp_path, ids | {"x": [0.1, 0.2, 0.3, 0.4], "y": [0, 1, 0, 0]})
    assert ("patient" in values, cause in said) == (False, True)


def test_a_misspelt_label_writes_nothing_and_an_unread_table_still_gets_a_plan(world):
    with pytest.raises(InputError, match="Did you mean `malignant`"):
        start(world, data=world.folder / "test.csv", label="malignent")
    started = write_starter(world.folder, "biopsy", data=world.folder / "later.csv", label="died", endpoint=None)
    assert (started.proposals, "no such file" in started.warnings[0]) == ((), True)


def test_the_plan_for_real_encounters_can_be_approved_as_it_is_written(real_data, tmp_path):
    table = pd.read_csv(real_data / "diabetes-130/diabetic_data.csv.gz", nrows=1500, dtype=str, keep_default_na=False)
    values, _ = proposed(tmp_path, table, "readmitted", positive="<30")
    assert (values["patient"], values["not_features"]) == ("patient_nbr", ["encounter_id"])
    assert values["categorical"] == ["admission_type_id", "discharge_disposition_id", "admission_source_id"]
    check_plan(tmp_path / "plan.yaml")


@pytest.mark.parametrize(("distinct", "doubtful"), [(len(TEST) // 3, True), (len(TEST), False)])
def test_ids_that_repeat_are_refused_until_the_plan_names_them(world, distinct, doubtful):
    ids = [f"P{row % distinct}" for row in range(len(TEST))]
    world.write("test.csv", TEST.assign(**{"Patient ID": ids}).to_csv(index=False))
    plan = start(world)
    if doubtful:
        with pytest.raises(InputError, match="`patient: Patient ID`"):
            check_plan(plan)
        edit(plan, "# patient: patient_id", "patient: Patient ID")
    check_plan(plan)


def test_the_limits_on_real_use_work_once_uncommented(world):
    plan = start(world)
    edit(plan, r"^# monitoring:\n(#  .*\n)+", lambda block: block[0].replace("# ", ""))
    assert [each.metric for each in check_plan(plan).plan.monitoring.criteria] == ["field.sensitivity", "field.drift"]


@pytest.mark.parametrize("task", TASKS)
def test_each_task_has_a_starter_whose_keys_and_metrics_exist(tmp_path, task):
    files = write_starter(tmp_path, "m", data=None, label=None, endpoint=None, task=task).files
    plan = Plan.model_validate(yaml.safe_load(files[0].read_text()))
    assert plan.data.task == task
    assert {each.metric for each in plan.criteria} <= {each.name for each in plan.task.metrics()}


@pytest.mark.parametrize(
    ("task", "label", "labels", "found"),
    [
        ("multiclass", "y", ["None", "None", "a: b", "c"], {"classes": ["None", "a: b", "c"]}),
        ("ordinal", "y", [10, 9.0, 1, 1], {"classes": ["1", "9", "10"]}),
        ("ordinal", "y", ["mild", "bad", "worse", "bad"], {"classes": "CHOOSE"}),
        ("multilabel", "y, z", [0, 1, 1, 0], {"labels": ["y", "z"]}),
    ],
)
def test_classes_are_proposed_and_their_order_is_not_guessed(tmp_path, task, label, labels, found):
    table = pd.DataFrame({"Study ID": np.random.default_rng(0).permutation(400), "y": labels * 100, "z": [0, 1] * 200})
    table.to_csv(tmp_path / "t.csv", index=False)
    plan = write_starter(tmp_path, "m", data=tmp_path / "t.csv", label=label, endpoint=None, task=task).files[0]
    assert yaml.safe_load(plan.read_text())["data"].items() >= (found | {"id": "Study ID"}).items()
    if "CHOOSE" in found.values():
        with pytest.raises(InputError, match=r"\(data.classes\): this is still `CHOOSE`"):
            check_plan(plan)
        edit(plan, "CHOOSE", "[mild, bad, worse]")
    assert not warned(plan, "would pass")


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("exists", [True, False])
def test_a_column_of_files_is_the_input(tmp_path, task, exists):
    pd.DataFrame({"scan": [f"{n}.PNG" for n in range(40)], "y": [0, 1] * 20}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / ("0.PNG" if exists else "other")).touch()
    files = write_starter(tmp_path, "m", data=tmp_path / "t.csv", label="y", endpoint=None, task=task).files
    plan, version = (yaml.safe_load(each.read_text()) for each in files)
    data = Plan.model_validate(plan).data
    assert (data.input, data.id) == ("scan" if exists else None, None)
    assert (version.get("artifact") == "model.onnx", "# preprocess:" in files[1].read_text()) == (exists, exists)


@pytest.mark.parametrize(("task", "label"), [("multilabel", None), ("detection", "y")])
def test_findings_are_not_made_up_nor_taken_from_a_label(tmp_path, task, label):
    with pytest.raises(InputError, match="--label"):
        write_starter(tmp_path, "m", data=tmp_path / "t.csv", label=label, endpoint=None, task=task)
    assert not list(tmp_path.iterdir())
