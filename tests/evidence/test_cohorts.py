"""Each column gets the type and the role that the plan means, or is refused."""

import gzip

import numpy as np
import pandas as pd
import pytest

from evidence.data.cohorts import read_cohort
from evidence.data.files import read_file
from evidence.errors import InputError
from evidence.records import Source, sha256
from evidence.records.data_spec import TABLE_LIMIT
from evidence.tasks.binary import BinarySpec

NAN = float("nan")


def read(text, /, like=None, **keys):
    return read_cohort(Source("t", text.encode()), BinarySpec(**{"test": "t", "label": "y"} | keys), like)


def table(sep=",", **columns):
    """Cells are given between bars. Unless given, `other` is constant and `y` alternates."""
    frame = pd.DataFrame({name: cells.split("|") for name, cells in columns.items()})
    defaults = {"other": 7, "y": np.arange(len(frame)) % 2}
    return frame.assign(**{k: v for k, v in defaults.items() if k not in frame}).to_csv(sep=sep, index=False)


def assert_column(cohort, values, dtype):
    pd.testing.assert_series_equal(cohort.tidy["x"], pd.Series(values, dtype=dtype, name="x"), check_exact=True)


@pytest.mark.parametrize(
    ("cells", "keys", "values", "dtype"),
    [
        ("1|+2|3.0|−4|1e3", {}, [1, 2, 3, -4, 1000], np.int64),
        ("9007199254740993|1", {}, [9007199254740993, 1], np.int64),
        ("1||NA|n/a|NaN|null|#N/A|?|.|-", {}, [1, *[NAN] * 9], np.float64),
        ("?|", {}, [NAN, NAN], np.float64),
        ("TRUE|false", {}, [True, False], bool),
        ("True||false", {}, [1, NAN, 0], np.float64),
        ("None| High |NA|-|Na|?", {}, ["None", "High", NAN, "-", "Na", "?"], object),
        ("Yes|No", {}, ["Yes", "No"], object),
        ("250.10|428|401|V57|E909", {}, ["250.10", "428", "401", "V57", "E909"], object),
        ("007|1.0", {"text": ["X"]}, ["007", "1.0"], object),
        ("1|2|3+", {"categorical": ["x"]}, ["1", "2", "3+"], object),
        ("1|2", {"categorical": ["x"]}, [1, 2], np.int64),
        ("1|2|<5", {"features": ["other"]}, ["1", "2", "<5"], object),
        ("1.5|-999.0|(None)", {"missing_values": [-999, "(none)"]}, [1.5, NAN, NAN], np.float64),
        ("NA|?|", {"missing_values": ["?"]}, ["NA", NAN, NAN], object),
    ],
)
def test_a_column_gets_the_type_of_its_cells(cells, keys, values, dtype):
    assert_column(read(table(x=cells), **keys), values, dtype)


@pytest.mark.parametrize("stray", ["abc", "12 mg", "<5", "inf", "1e999", "None", "(4)", "1.2.3", "0x1F", "1_000"])
def test_a_stray_among_numbers_is_refused_and_only_found_holds_it(stray):
    with pytest.raises(InputError) as refusal:
        read(table(x=f"1|2|{stray}|4"))
    assert (refusal.value.place, refusal.value.found) == ("t, line 4, column `x`", stray)
    assert stray not in str(refusal.value)


@pytest.mark.parametrize(
    ("cells", "cause"), [("12%|15%", "per cent"), ("$1.50|$2", "currency"), ("<5|" * 9 + "5|6|7|8|9", "not a number")]
)
def test_a_measurement_does_not_turn_into_text(cells, cause):
    with pytest.raises(InputError, match=cause):
        read(table(x=cells))


@pytest.mark.parametrize(
    ("sep", "cells", "other", "decimal", "values"),
    [
        (",", "1.234|2", "1|2", None, [1.234, 2]),
        (";", "1,234|0,5", "1|2", None, [1.234, 0.5]),
        (";", "1,234|2", "0,5|2", None, [1.234, 2]),
        (";", "1.234|2", "0,5|2", None, [1234, 2]),
        (",", "1,234|2", "0.5|2", None, [1234, 2]),
        (",", "1,234|1,234.5", "1|2", None, [1234, 1234.5]),
        (";", "1.234,5|1 234|1'234", "1|2|3", None, [1234.5, 1234, 1234]),
        (";", "1.234|2", "1|2", ".", [1.234, 2]),
        (";", "1.234|2", "1|2", ",", [1234, 2]),
    ],
)
def test_the_file_or_the_plan_settles_the_decimal_mark(sep, cells, other, decimal, values):
    assert read(table(sep, x=cells, other=other), decimal=decimal).tidy["x"].tolist() == values


@pytest.mark.parametrize(
    ("sep", "cells", "other", "decimal", "message"),
    [
        (",", "2|1,234", "1|2", None, "(?s)line 3.*decimals or thousands.*`decimal"),
        (";", "1.234|2", "1|2", None, "decimals or thousands"),
        (",", "1.234|2", "1,2|3", None, "decimals or thousands"),
        (",", "1.234|2.345|1,5", "1|2|3", None, "decimals or thousands"),
        (";", "1.5|2.5|1,5", "1|2|3", None, "line 4.*does not use the decimal mark"),
        (";", "1.5|2.5", "1|2", ",", "of the plan"),
    ],
)
def test_a_number_in_doubt_is_asked_about(sep, cells, other, decimal, message):
    with pytest.raises(InputError, match=message):
        read(table(sep, x=cells, other=other), decimal=decimal)


@pytest.mark.parametrize(
    ("cells", "remark"), [("Ada|?", "`missing_values`"), ("Ada|ADA", "letter case"), ("1|2|A57", "under `text`")]
)
def test_text_that_may_surprise_is_remarked_on_without_its_values(cells, remark):
    [warning] = read(table(x=cells)).warnings
    assert remark in warning
    assert not any(value in warning for value in ("Ada", "ADA", "A57"))
    [grouped] = read(table(**{f"x{n}": cells for n in range(22)})).warnings
    assert all(part in grouped for part in ("columns `x0`, `x1`", "`x19` and 2 more: ", remark))


@pytest.mark.parametrize(
    ("cells", "keys", "truth", "labels"),
    [
        ("Yes|yes |TRUE|1.0|no|0", {}, [1, 1, 1, 1, 0, 0], {"0", "1"}),
        ("M|m|B", {"positive": "M"}, [1, 1, 0], {"m", "b"}),
        ("+|-", {"positive": "+"}, [1, 0], {"+", "-"}),
        ("0|1|2", {"negative": [0, 2]}, [0, 1, 0], {"0", "1", "2"}),
    ],
)
def test_labels_are_read_by_their_meaning(cells, keys, truth, labels):
    cohort = read(table(y=cells), **keys)
    assert (cohort.truth.tolist(), cohort.labels, cohort.warnings) == (truth, labels, ())


def test_real_further_classes_are_negative_with_a_warning():
    cohort = read(table(y="|".join(["<30", ">30", "NO"] * 5)), positive="<30")
    assert cohort.truth.tolist() == [True, False, False] * 5
    assert "2 different labels count as negative" in cohort.warnings[0]


@pytest.mark.parametrize(
    ("cells", "keys", "message"),
    [
        ("1|0|", {}, "line 4.*missing"),
        ("1|?", {}, "line 3.*missing"),
        ("M|B", {}, "no row has the positive label `1`"),
        ("1|yes", {}, "expected 2 classes, found 1"),
        ("1|0|2", {"negative": [0]}, "line 4.*neither"),
        ("1|0|2|2|2|2", {}, "line 4.*mistake or a further class"),
        ("M|B|B|B|X", {"positive": "M"}, "line 6.*mistake"),
        ("malignant|benign|benign|benign|M|M|M", {"positive": "malignant"}, "line 6.*mistake"),
        ("M|B|B|B|pending|pending|pending", {"positive": "M"}, "line 6.*mistake"),
    ],
)
def test_labels_in_doubt_are_refused(cells, keys, message):
    with pytest.raises(InputError, match=message):
        read(table(y=cells), **keys)


@pytest.mark.parametrize(
    ("cells", "groups"),
    [
        ("Female|female |Female|Female.|Male", ("Female",) * 4 + ("Male",)),
        ("1|1.0|2.5|-", ("1", "1", "2.5", "not recorded")),
        ("a|?||NA|Not Recorded", ("a",) + ("not recorded",) * 4),
        ("+|-", ("+", "-")),
        ("TRUE|false|", ("True", "False", "not recorded")),
    ],
)
def test_spellings_of_one_subgroup_are_one_group(cells, groups):
    assert read(table(x=cells), subgroups=["X"]).subgroups == {"X": groups}


def test_a_column_of_too_many_groups_is_refused():
    assert len(set(read(table(x="|".join(map(str, range(100)))), subgroups=["x"]).subgroups["x"])) == 100
    with pytest.raises(InputError, match="101 groups"):
        read(table(x="|".join(map(str, range(101)))), subgroups=["x"])


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        ("17|17.0| 17|17,00|1.700000e+01", ("17",) * 5),
        ("1,000|1.000|1\u00a0000|1,000.0", ("1000",) * 4),
        ("17.000|18.000", ("17", "18")),
        ("007|ab1|12E45|12345678901234567891", ("007", "AB1", "12E45", "12345678901234567891")),
    ],
)
def test_a_patient_has_one_id_however_it_was_saved(cells, ids):
    assert read(table(x=cells), patient="x").patients == ids


@pytest.mark.parametrize(("cells", "cause"), [("1|", "missing"), ("1|?", "missing"), ("1|1.23457E+11", "last digits")])
def test_a_lost_id_is_refused(cells, cause):
    with pytest.raises(InputError, match=f"line 3.*{cause}"):
        read(table(x=cells), patient="x")


def test_each_column_takes_its_role():
    text = "ID,Sex,Ward,age,smoker,y\n1,F,3,50,true,1\n2,M,4,60,false,0\n"
    cohort = read(text, patient="id", subgroups=["sex"], categorical=["ward"])
    assert list(cohort.tidy) == ["Sex", "Ward", "age", "smoker"]
    assert cohort.default_features == ("Ward", "age", "smoker")
    assert cohort.categorical == {"Sex", "Ward", "smoker"}
    assert cohort.digest == sha256(text.encode())
    assert read(text, features=["AGE", "ward"]).default_features == ("age", "Ward")


@pytest.mark.parametrize("key", ["features", "subgroups", "categorical", "text", "patient"])
def test_a_column_that_the_plan_names_must_be_there(key):
    with pytest.raises(InputError, match=r"no column `sbp`\nDid you mean `sbp2`"):
        read(table(sbp2="1|2"), **{key: "sbp"})


def test_a_name_that_fits_two_columns_is_refused():
    with pytest.raises(InputError, match="could be `pH` or `PH`"):
        read(table(pH="1|2", PH="1|2"), features=["ph"])


def test_training_data_take_the_test_s_names_and_order_and_may_lack_the_rest():
    keys = {"patient": "id", "subgroups": ["sex"], "text": ["later"]}
    test = read("id,sex,age,later,sbp,y\n1,F,50,a,120,1\n2,M,60,b,130,0\n", **keys)
    train = read("\ufeffSBP;Y;AGE;extra\n110;no;40;1\n140;yes;70;x\n", like=test, **keys)
    assert train.default_features == ("age", "sbp")
    assert train.columns.to_dict("list") == {"sbp": [110, 140], "age": [40, 70], "extra": ["1", "x"]}
    assert (train.patients, train.subgroups) == (None, {})


def test_training_data_need_the_plan_s_features():
    test = read(table(age="1|2", sbp="1|2"), features=["age", "sbp"])
    with pytest.raises(InputError, match="no column `sbp`"):
        read(table(age="1|2", systolic="1|2"), like=test, features=["age", "sbp"])


@pytest.mark.parametrize(
    ("test", "train", "values", "dtype"),
    [
        ("V57|428", "250.10|428", ["250.10", "428"], object),
        ("1.5|2", "1|2", [1, 2], np.float64),
        ("1|2", "1.5|", [1.5, NAN], np.float64),
        ("true|false", "0|1", [False, True], bool),
        ("0|1", "TRUE|FALSE", [1, 0], np.int64),
        ("|", "a|b", ["a", "b"], object),
    ],
)
def test_training_columns_take_the_test_s_types_without_loss(test, train, values, dtype):
    assert_column(read(table(x=train), like=read(table(x=test))), values, dtype)


def test_training_text_where_the_test_has_numbers_is_refused():
    with pytest.raises(InputError, match=r"line 3.*unlike this column of the test data"):
        read(table(x="428|V57"), like=read(table(x="428|250")))


def test_diabetes_130_reads_as_pandas_reads_it_when_told_how(real_data):
    source = read_file(real_data / "diabetes-130" / "diabetic_data.csv.gz", TABLE_LIMIT)
    keys = {"label": "readmitted", "positive": "<30", "patient": "patient_nbr", "subgroups": ["race"]}
    cohort = read_cohort(source, BinarySpec(test="t", missing_values=["?"], **keys))
    with gzip.open(source.name) as stream:
        expected = pd.read_csv(stream, keep_default_na=False, na_values=["?"], low_memory=False)
    expected = expected.astype(dict.fromkeys(expected.select_dtypes(exclude="number"), object))
    assert cohort.tidy.equals(expected.drop(columns=["readmitted", "patient_nbr"]))
    assert (len(cohort.truth), cohort.truth.sum(), len(set(cohort.patients))) == (101_766, 11_357, 71_518)
    assert cohort.subgroups["race"].count("not recorded") == expected["race"].isna().sum()
