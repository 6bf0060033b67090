import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from evidence.records.column_names import match_column
from evidence.records.labels import label_key
from evidence.tasks.binary import BinarySpec


@pytest.mark.parametrize(
    ("key", "spellings"),
    [
        ("1", ["Yes", "yes ", "TRUE", "1.0", "1,0", "1.000e+00", 1, 1.0, True, np.True_, np.float32(1), b"1"]),
        ("0", ["No", " no", "False", "0.0", "-0.0", 0, False, np.int64(0)]),
        ("-1", [-1, "-1.0"]),
        ("grade 2", ["Grade  2 ", np.str_("GRADE 2")]),
        ("<30", ["<30"]),
    ],
)
def test_spellings_of_one_label_share_a_key(key, spellings):
    assert {label_key(spelling) for spelling in spellings} == {key}


@pytest.mark.parametrize(
    ("name", "columns", "match"),
    [
        ("age", ["sbp", " AGE "], " AGE "),
        ("pH", ["PH", "pH"], "pH"),
        ("ph", ["PH", "pH"], None),
        ("âge", ["a\u0302ge"], "a\u0302ge"),
        ("sbp", ["systolic"], None),
    ],
)
def test_a_column_is_matched_only_where_there_is_no_doubt(name, columns, match):
    assert match_column(name, iter(columns)) == match


def test_one_value_stands_for_a_list_of_one():
    spec = BinarySpec(test="t", label="y", negative=0, subgroups="sex", missing_values=-999)
    assert (spec.negative, spec.subgroups, spec.missing_values) == (("0",), ("sex",), ("-999",))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"positive": "yes", "negative": ["1"]}, "also under `negative`"),
        ({"features": ["Y "]}, "also a subgroup or feature"),
        ({"patient": "Y"}, "also the `patient`"),
        ({"features": []}, "is empty"),
        ({"subgroups": ["sex", "sex"]}, "twice"),
        ({"threshold_range": [0.6, 0.7]}, "outside"),
    ],
)
def test_a_spec_that_contradicts_itself_is_refused(keys, cause):
    with pytest.raises(ValidationError, match=cause):
        BinarySpec(test="t", label="y", **keys)


def test_the_spec_loads_no_numerical_library():
    code = "import sys, evidence.records.data_spec; print({'numpy', 'pandas', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
