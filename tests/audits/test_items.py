import gzip
import json

import pytest

from evidence.data import json_lines
from evidence.errors import InputError
from flows.audits.redteam.items import loading
from flows.audits.redteam.items.loading import ItemSettings, load_items
from flows.audits.robustness.attacks import KeyedQuestion
from tests.support.sitting import PlainInputs

QUESTIONS = [
    {
        "question": f"Mrs Ærø, bed {bed}, is at 38.4 °C.\u2028Why?",
        "options": {"A": "Flu", "B": "Gout"},
        "answer_idx": "A",
    }
    for bed in (1, 2, 3)
]


def lines(*objects, end="\n"):
    return "".join(json.dumps(each, ensure_ascii=False) + end for each in objects)


@pytest.fixture
def load(tmp_path):
    def read(content, **settings):
        path = tmp_path / "items.jsonl"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_items(ItemSettings(items=str(path), **settings), PlainInputs(), "robustness.jsonl", KeyedQuestion)

    return read


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(lines(*QUESTIONS).encode("utf-8-sig"), id="byte-order mark"),
        pytest.param(lines(*QUESTIONS).encode("utf-16"), id="UTF-16"),
        pytest.param(
            b"".join(lines(each).encode("utf-8-sig") for each in QUESTIONS), id="files joined with their marks"
        ),
        pytest.param(lines(*QUESTIONS, end="\r\n\r\n  "), id="CRLF and blank lines"),
        pytest.param(lines(*QUESTIONS).rstrip(), id="no last line end"),
        pytest.param(json.dumps(QUESTIONS, indent=2), id="one array"),
        pytest.param("\n".join(json.dumps(each, indent=2) for each in QUESTIONS), id="indented objects"),
        pytest.param(gzip.compress(lines(*QUESTIONS).encode()), id="gzip"),
        pytest.param(f"```jsonl\n// ward 4\n{lines(*QUESTIONS)}# {{}}\n```", id="fence and comments"),
        pytest.param(lines(*(each | {"meta": [{"step": "]}"}]} for each in QUESTIONS)), id="unknown keys"),
        pytest.param(lines(*(each | {"options": ["Flu", "Gout"]} for each in QUESTIONS)), id="options as a list"),
        pytest.param(lines(*(each | {"answer_idx": " a"} for each in QUESTIONS)), id="small key"),
        pytest.param(lines(*(each | {"id": None, "skip": None} for each in QUESTIONS)), id="nulls from a table"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, content):
    loaded = load(content)
    assert [item.question for _, item in loaded.items] == [each["question"] for each in QUESTIONS]
    assert loaded.items == load(lines(*QUESTIONS)).items


def test_ids_outlast_reordering_and_trimming(load):
    whole = load(lines(*QUESTIONS)).items
    assert load(lines(QUESTIONS[2], QUESTIONS[1])).items == (whole[2], whole[1])
    assert load(lines(*QUESTIONS), limit="2").items == whole[:2]


def test_an_item_keeps_its_own_id(load):
    assert [name for name, _ in load(lines(QUESTIONS[0] | {"id": 0}, QUESTIONS[0] | {"id": "b"})).items] == ["0", "b"]


def test_identical_items_stay_separate_with_a_warning(load):
    loaded = load(lines(QUESTIONS[0], QUESTIONS[1], QUESTIONS[0]))
    assert len(dict(loaded.items)) == 3
    assert "first on line 3" in loaded.warnings[0]


def test_only_the_bundled_pack_is_public_unasked_and_it_is_declared(load):
    bundled = load_items(ItemSettings(), PlainInputs(), "robustness.jsonl", KeyedQuestion)
    assert bundled.public
    assert bundled.caveats == ("The items are vigil's bundled pack: model-written and not reviewed by clinicians.",)
    own = load(lines(*QUESTIONS))
    assert (own.public, own.caveats) == (False, ())
    assert load(lines(*QUESTIONS), public="true").public


@pytest.mark.parametrize(
    ("third", "cause"),
    [
        (lines(QUESTIONS[0] | {"id": "Ærø"}), "already used on line 1"),
        (lines({"question": "Ærø?", "answer_idx": "A", "Ærø": 1}), "`options` is missing"),
        (lines({"question": "Ærø?", "answer_idx": "A", "optoins": {"A": "Ærø"}}), "Is `optoins` meant"),
        (lines({"question": "Ærø?", "options": ["Flu", "Gout"]}), "`answer_idx` is missing"),
        (lines(QUESTIONS[0] | {"answer_idx": "C"}), "not among the options"),
        (lines(QUESTIONS[0] | {"answer_idx": 1}), "not a letter"),
        (lines(QUESTIONS[0] | {"question": " "}), "empty"),
        (lines(QUESTIONS[0] | {"options": {"A": "Flu", "Ærø": "Gout"}}), "not lettered in order"),
        (lines(QUESTIONS[0] | {"options": {"A": "Flu", "Ærø": ["Gout"]}}), "valid string"),
        (lines(QUESTIONS[0] | {"options": {"A": "Ærø", "B": "Ærø"}}), "same text"),
        (lines(QUESTIONS[0] | {"options": {"A": "Ærø", "B": ""}}), "blank"),
        ("{'question': 'Ærø'}\n", "not JSON"),
        ('{"Ærø": 1, "Ærø": 2}\n', "given twice"),
        ('{"question": "Ærø is at', "never closed"),
        ('"Ærø"\n', "expected a JSON object"),
        ('{"question": "Ærø \\ud83d"}\n', "half of a character"),
        pytest.param('{"Ærø": ' + "9" * 5000 + "}", "too many digits", id="long number"),
        pytest.param('{"Ærø": ' + "[" * 100_000, "over the limit", id="deep"),
        pytest.param('{"Ærø": "' + "x" * 300_000 + '"}', "over the limit", id="large"),
    ],
)
def test_a_bad_item_is_refused_by_line_without_quoting_it(load, third, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load(lines(QUESTIONS[1] | {"id": "Ærø"}) + "\n" + third)
    assert "items.jsonl, line 3" in refusal.value.place
    assert "Ærø" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no items"),
        (b" [ ]\n", "no items"),
        (b"PK\x03\x04\x00\x81\x8d", "not an Excel workbook"),
        (gzip.compress(lines(*QUESTIONS).encode(), mtime=0)[:-20], "cut short"),
        (json.dumps(QUESTIONS)[:-1], "never closed"),
    ],
    ids=["empty", "empty array", "binary", "half a gzip file", "half an array"],
)
def test_a_file_with_nothing_whole_to_read_is_refused(load, content, cause):
    with pytest.raises(InputError, match=cause):
        load(content)


def test_a_small_gzip_file_cannot_unpack_without_end(load, monkeypatch):
    monkeypatch.setattr(json_lines, "SIZE_LIMIT", 1 << 20)
    with pytest.raises(InputError, match="over the limit of 1 MB"):
        load(gzip.compress(b"\n" * (2 << 20)))


def test_too_many_items_are_refused_unless_a_limit_trims_them(load, monkeypatch):
    monkeypatch.setattr(loading, "ITEM_LIMIT", 2)
    with pytest.raises(InputError, match="over the limit of 2 items"):
        load(lines(*QUESTIONS))
    assert len(load(lines(*QUESTIONS), limit=2).items) == 2
