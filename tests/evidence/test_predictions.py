import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidence.data.predictions import match_predictions
from evidence.errors import InputError, ModelError
from evidence.records import Source
from evidence.records.versions import Predictions
from evidence.tasks.binary import BinarySpec
from registry.runtimes.recorded import RecordedModel

TEST = pd.DataFrame({"stay_id": range(100, 112), "mrn": list("aabcdefghijk"), "score": 0.5, "died": [0, 1] * 6})
RISKS = np.random.default_rng(0).random(12).round(3)
FILE = TEST[["stay_id"]].assign(p=RISKS)


def matched(file, test=TEST, **stated):
    content = file if isinstance(file, bytes) else file.to_csv(index=False).encode()
    spec = BinarySpec(test="test.csv", label="died", patient="mrn")
    test_file = Source("test.csv", test.to_csv(index=False).encode())
    return match_predictions(Source("file", content), Predictions(sha256="", **stated), test_file, spec)


def saved(method):
    getattr(FILE[::-1], method)(buffer := io.BytesIO(), index=False)
    return buffer.getvalue()


@given(st.permutations(range(12)), st.integers(1, 12))
def test_rows_are_matched_by_id_in_any_order_and_absent_ones_are_counted(order, kept):
    found = matched(FILE.iloc[order[:kept]])
    np.testing.assert_array_equal(found.outputs["score"], np.where(np.isin(range(12), order[:kept]), RISKS, np.nan))
    assert (found.id, found.absent) == ("stay_id", 12 - kept)


@pytest.mark.parametrize(
    ("file", "stated", "id"),
    [
        (saved("to_parquet"), {}, "stay_id"),
        (saved("to_excel"), {}, "stay_id"),
        (FILE.astype(float).to_csv(sep=";", decimal=",", index=False).encode(), {}, "stay_id"),
        (TEST.assign(p=RISKS)[::-1], {}, "stay_id"),
        (FILE.assign(q=1 - RISKS), {"score": "P", "id": "Stay_ID"}, "stay_id"),
        (pd.DataFrame({"risk": RISKS, "died": TEST.died == 1}), {}, None),
        (pd.DataFrame({"score": RISKS}), {"score": "score"}, None),
    ],
    ids=["parquet", "excel", "decimal commas", "beside a feature named score", "named", "by position", "alone"],
)
def test_however_it_was_saved_the_risks_are_the_same(file, stated, id):
    found = matched(file, **stated)
    assert (found.outputs["score"].tolist(), found.id) == (RISKS.tolist(), id)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (pd.concat([FILE, FILE[2:3]]), "file, line 14, column `stay_id`: this id is on an earlier row too"),
        (FILE.replace(105, 999), "line 7, column `stay_id`: this id is not in the test data"),
        (FILE.replace(105, np.nan), "line 7, column `stay_id`: the id is missing"),
        (TEST[["mrn"]].assign(p=RISKS), "test.csv, line 3, column `mrn`: this id is on an earlier row too"),
        (FILE.assign(died=1 - TEST.died), "column `died`: this differs from the matching row"),
        (FILE.assign(mrn=list("abbcdefghijk")), "line 3, column `mrn`: this differs"),
        (FILE.assign(q=1 - RISKS), "not clear which column"),
        (FILE.assign(p=TEST.died), "labels, not probabilities"),
        (FILE.assign(p=100 * RISKS), "outside 0 to 1"),
        (FILE.assign(p="high"), "not a probability"),
        (pd.DataFrame({"case": range(12), "risk": RISKS}), "by position, as its column `case` may be"),
        (pd.DataFrame({"risk": RISKS[1:]}), "11 rows for the test data's 12"),
        (pd.DataFrame({"risk": np.sort(RISKS)}), "sorted by its predictions"),
        (b"0.1\n0.2\n", "no header"),
    ],
)
def test_a_doubtful_file_is_refused(file, message):
    with pytest.raises(InputError, match=message):
        matched(file)


def test_an_altered_row_does_not_get_the_originals_risk():
    model = RecordedModel(TEST, {"score": RISKS})
    assert model.predict(TEST[3:5])["score"].tolist() == RISKS[3:5].tolist()
    for rows in (TEST.assign(score=0.6), TEST[3:5].reset_index(drop=True), TEST.set_axis(range(1, 13))):
        with pytest.raises(ModelError, match="only the test rows"):
            model.predict(rows)
