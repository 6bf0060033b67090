import io
from datetime import UTC, datetime, timedelta

import pytest
from asn1crypto import cms
from pypdf import PdfWriter

from compliance.seal import timestamps
from compliance.seal.check import check_seal
from compliance.seal.sealing import attest, seal
from evidence.errors import InputError, ServiceError
from tests.compliance.test_seal import HOSPITAL, OFFICER, last_hole, sealer_of, with_byte
from tests.compliance.test_signatures import signature
from tests.support.authorities import issue, timestamp_authority
from tests.support.pdf_tools import pdfsig, pyhanko_accepts

CLOCKS = issue("Time", ca=True, days=(-1, 4000))
ROOT = issue("Lasting root", ca=True, days=(-1, 4000))
SEALER = sealer_of(issue("Seal", ROOT))  # for a year
LATER = datetime.now(UTC) + timedelta(days=1000)
TRUST = [ROOT.certificate]


@pytest.fixture(scope="module")
def pdf():
    (writer := PdfWriter()).add_blank_page(595, 842)
    writer.write(output := io.BytesIO())
    return output.getvalue()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    holder = issue("Clock", CLOCKS, days=(-1, 3000), timestamping=True)
    with timestamp_authority(tmp_path_factory.mktemp("tsa"), holder) as running:
        yield running


@pytest.fixture(scope="module")
def sealed(pdf, authority):
    return seal(pdf, SEALER, authority.url)


def test_a_trusted_timestamp_outlasts_the_certificate(sealed, authority, tmp_path):
    person = signature(sealed)
    signed = attest(sealed, person, SEALER, authority.url)

    report = check_seal(signed, TRUST, at=LATER, timestamp_trust=[CLOCKS.certificate])
    assert (report.problems, report.signatures) == ((), (person,))
    assert [abs(signer.timestamp - person.at) < timedelta(minutes=5) for signer in report.signers] == [True, True]
    (tmp_path / "signed.pdf").write_bytes(signed)
    assert pdfsig(tmp_path / "signed.pdf").count("Signature is Valid") == 2
    assert pyhanko_accepts(signed, [*TRUST, CLOCKS.certificate]) == [True, True]


def test_an_untrusted_or_lapsed_authority_proves_nothing_and_harms_nothing(sealed):
    report = check_seal(sealed, TRUST)
    assert (report.problems, report.signers[0].timestamp, report.signers[0].untrusted_timestamp) == ((), None, True)
    assert "its timestamp is not from a trusted authority" in check_seal(sealed, TRUST, at=LATER).problems[0]
    lapsed = check_seal(sealed, TRUST, at=LATER + timedelta(days=2500), timestamp_trust=[CLOCKS.certificate])
    assert "expired on" in lapsed.problems[0]


def test_an_authority_for_the_time_vouches_for_no_seal(pdf):
    report = check_seal(seal(pdf, OFFICER), TRUST, timestamp_trust=[HOSPITAL.certificate])

    assert "no trusted authority" in report.problems[0]


def test_a_timestamp_can_be_neither_changed_nor_removed_nor_swapped(pdf, sealed, authority):
    def envelope(data):
        start, _, end = last_hole(data)
        return cms.ContentInfo.load(bytes.fromhex(data[start:end].decode()))

    def with_unsigned(attributes):
        edited = envelope(sealed)
        content = edited["content"]
        signer = content["signer_infos"][0]
        signer["unsigned_attrs"] = attributes
        content["signer_infos"] = [cms.SignerInfo.load(signer.dump())]
        edited["content"] = cms.SignedData.load(content.untag().dump())
        return sealed[:start] + edited.dump().hex().upper().ljust(end - start, "0").encode() + sealed[end:]

    def unsigned(data):
        return envelope(data)["content"]["signer_infos"][0]["unsigned_attrs"]

    start, padding, end = last_hole(sealed)
    assert with_unsigned(unsigned(sealed)) == sealed
    for attributes in (None, unsigned(seal(pdf, SEALER, authority.url))):
        assert "has been altered" in check_seal(with_unsigned(attributes), TRUST).problems[0]
    digits = range(padding - 2 * len(unsigned(sealed).dump()), padding, 29)
    changed = {n - start: with_byte(sealed, n, ord(f"{int(chr(sealed[n]), 16) ^ 1:X}")) for n in digits}
    assert [n for n, data in changed.items() if not check_seal(data, TRUST).problems] == []


def test_a_backdated_signature_is_neither_made_nor_accepted(sealed, authority, monkeypatch):
    backdated = signature(sealed, at=datetime.now(UTC) - timedelta(hours=2))
    with pytest.raises(ServiceError, match="gives the time as"):
        attest(sealed, backdated, SEALER, authority.url)
    with monkeypatch.context() as patch:
        patch.setattr(timestamps, "CLOCK_TOLERANCE", timedelta(days=1))
        signed = attest(sealed, backdated, SEALER, authority.url)

    assert "states another time" in check_seal(signed, TRUST, timestamp_trust=[CLOCKS.certificate]).problems[0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda answer: (503, b""), "HTTP status 503"),
        (lambda answer: (200, b"<html>Log in</html>"), "did not answer with a timestamp"),
        (lambda answer: (200, answer + bytes(70_000)), "too long"),
        (lambda answer: (200, with_byte(answer, len(answer) - 1, answer[-1] ^ 1)), "does not verify"),
    ],
)
def test_a_faulty_authority_seals_nothing(pdf, authority, monkeypatch, spoil, message):
    monkeypatch.setattr(authority, "spoil", spoil)

    with pytest.raises(ServiceError, match=message):
        seal(pdf, SEALER, authority.url)


def test_an_authority_that_is_down_is_named_without_its_password(pdf, tmp_path):
    with timestamp_authority(tmp_path, issue("Clock", CLOCKS, timestamping=True)) as stopped:
        url = stopped.url.replace("//", "//vigil:secret@")

    with pytest.raises(ServiceError, match=r"(?s)cannot be reached.*VIGIL_TIMESTAMP_URL") as raised:
        seal(pdf, SEALER, url)
    assert "secret" not in str(raised.value)
    with pytest.raises(InputError, match="not an http or https address"):
        seal(pdf, SEALER, "tsa")
