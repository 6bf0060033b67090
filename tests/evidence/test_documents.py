import pytest

from evidence.data.documents import parse_yaml
from evidence.errors import InputError
from evidence.records import Source
from evidence.tasks.binary import BinarySpec

PLAN = "model: triage\ndata:\n  label: y\n  subgroups:\n    - sex\n  features: [a, b]\nversion: 1.10\n"
CONTENT = {"model": "triage", "data": {"label": "y", "subgroups": ["sex"], "features": ["a", "b"]}, "version": "1.10"}


def parse(text, encoding="utf-8"):
    return parse_yaml(Source("plan.yaml", text.encode(encoding)))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        pytest.param(PLAN, "utf-8-sig", id="byte-order mark"),
        pytest.param(PLAN.replace("\n", "\r\n"), "utf-16-le", id="Windows"),
        pytest.param(f"---\n{PLAN}---\n", "utf-8", id="document markers"),
        pytest.param(PLAN.replace(" ", "\u00a0"), "utf-8", id="copied from a web page"),
        pytest.param(PLAN.replace("  label", "\u00a0\u00a0label"), "utf-8", id="one no-break indent"),
        pytest.param(PLAN.replace(", b", ",\u00a0b"), "utf-8", id="no-break space in a list"),
    ],
)
def test_however_it_was_saved_the_content_is_the_same(text, encoding):
    assert parse(text, encoding).content == CONTENT


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("no", "no"),
        ("007", "007"),
        ("", None),
        ("'null'", "null"),
        ("5\u00a0mg", "5\u00a0mg"),
        ('"Note:\u00a0this"', "Note:\u00a0this"),
        (r'"\ud83d\ude00"', "😀"),
    ],
)
def test_a_value_means_what_it_says(written, value):
    assert parse(f"key: {written}").content == {"key": value}


def test_merged_keys_give_way_to_a_mapping_s_own():
    assert parse("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}").content["b"] == {"x": "1", "y": "3"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a: 1\n---\nb: 2", "several documents"),
        ("a: 1\na: 2", "line 2: the key `a` is given twice"),
        ("a:\n\tb: 1", "(?s)line 2.*not tabs"),
        ("a: 1\nversion: “1.10”", "line 2: these curly quotes"),
        (r'test: "C:\Users\me"', "(?s)line 1.*backslash"),
        (r'a: "\UFFFFFFFF"', "no character"),
        (r'a: "\ud83d"', "no character"),
        pytest.param("[" * 5000, "over the limit", id="deep"),
        ("a: &a [*a]", "over the limit"),
    ],
)
def test_what_is_not_plain_yaml_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lable: y", r"(?s)line 3 \(data.lable\): unknown key.*Did you mean `label`"),
        ("positive: 1", r"line 1 \(data.label\): `label` is missing"),
        ("label:", "line 3.*no value is given"),
        ("label: y\n  threshold: 0,5", "line 4.*not a plain number"),
    ],
)
def test_an_invalid_part_is_named_with_its_line(line, message):
    with pytest.raises(InputError, match=message):
        parse(f"data:\n  test: t.csv\n  {line}\n").read(BinarySpec, "data")
