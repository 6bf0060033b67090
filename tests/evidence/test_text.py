import codecs
import io
import resource

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidence.data.files import read_file, write_copy, write_new
from evidence.data.text import decode, decode_blocks
from evidence.errors import InputError
from evidence.records import Encoding, Source

TEXT = "site,dose\nZürich,5 µg\nBesançon,€2\n"


@pytest.mark.parametrize(
    "data",
    [
        *(pytest.param(TEXT.encode(name), id=name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        pytest.param(TEXT.encode("utf-16-le"), id="little-endian without a mark"),
        pytest.param(TEXT.encode("utf-16-be"), id="big-endian without a mark"),
        pytest.param(codecs.BOM_UTF8 * 2 + TEXT.encode(), id="two marks"),
        pytest.param(TEXT.encode() + b"\x1a", id="DOS end of file"),
        *(pytest.param(TEXT.replace("\n", end).encode(), id=repr(end)) for end in ("\r", "\r\n", "\r\r\n")),
    ],
)
def test_every_usual_encoding_gives_the_same_text(data):
    assert decode(Source("f", data)) == decode(Source("f", data, Encoding("windows-1250"))) == TEXT
    for size in range(1, 9):
        assert "".join(decode_blocks("f", io.BytesIO(data), Encoding(), size)) == TEXT


@pytest.mark.parametrize(
    ("text", "saved", "declared"),
    [
        ("city\nŁódź\n", "cp1250", "windows-1250"),
        ("city\nМосква\n", "cp1251", "Windows-1251"),
        ("city\n東京\n", "shift_jis", "shift_jis"),
        pytest.param("sex\n女\n", "gbk", "gbk", id="also valid as UTF-8"),
        pytest.param("город\n", "utf-16-le", "utf-16-le", id="UTF-16 with no mark"),
        pytest.param(TEXT, "cp1252", "latin-1", id="Latin-1 with a euro sign"),
    ],
)
def test_a_declared_encoding_is_used(text, saved, declared):
    assert decode(Source("f", text.encode(saved), Encoding(declared))) == text


def test_no_code_page_is_guessed_and_the_remedy_names_the_setting_if_there_is_one():
    data = "city\nŁódź\n".encode("cp1250")
    with pytest.raises(InputError, match=r"(?s)f, line 2: .* not UTF-8.*Save the file as UTF-8.* with `the key`"):
        decode(Source("f", data, Encoding(setting="`the key`")))
    with pytest.raises(InputError) as refusal:
        decode(Source("f", data))
    assert "encoding" not in refusal.value.remedy


@pytest.mark.parametrize(
    ("data", "place", "cause"),
    [
        pytest.param(TEXT.encode() + b"Gen\xe8ve,1\n", "f, line 4", "not UTF-8", id="one stray byte in UTF-8"),
        pytest.param(codecs.BOM_UTF8 + b"a\n\xe8\n", "f, line 2", "not UTF-8", id="a stray byte after a mark"),
        pytest.param(TEXT.encode("cp1252"), "f, line 2", "not UTF-8", id="Windows-1252"),
        pytest.param("site\nМосква\n".encode("cp1251"), "f, line 2", "another", id="another code page"),
        pytest.param(TEXT.encode("utf-16")[:-1], "f, line 3", "not UTF-16", id="cut short"),
        pytest.param(TEXT.encode() + b"a\0b\n", "f, line 4", "zero byte", id="zero byte"),
        pytest.param(b"\xff\xd8\xff\xe0\0\x10JFIF\0", "f, line 1", "binary", id="binary"),
    ],
)
def test_what_cannot_be_decoded_is_refused_at_its_line(data, place, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        decode(Source("f", data))
    assert refusal.value.place == place


@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cf"])), st.sampled_from(["utf-8", "utf-16", "utf-32"]))
def test_any_text_survives(text, encoding):
    assert decode(Source("f", f"a{text}".encode(encoding))) == f"a{text}"


def test_only_a_regular_file_within_the_limit_is_read(tmp_path):
    path = tmp_path / "f"
    path.write_bytes(b"12345")
    assert read_file(path, 5) == Source(str(path), b"12345")
    for wrong, cause in ((path, "over the limit"), (tmp_path, "not a regular"), (tmp_path / "g", "no such file")):
        with pytest.raises(InputError, match=cause):
            read_file(wrong, 4)


@pytest.mark.parametrize("write", [write_copy, write_new])
def test_a_write_that_runs_out_of_room_leaves_nothing_and_can_be_tried_again(write, tmp_path):
    path, data, limits = tmp_path / "copy", b"x" * 2000, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot be written"):
            write(path, data)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not path.exists()
    write(path, data)
    with pytest.raises(InputError):
        write(path, b"another")
    assert path.read_bytes() == data
