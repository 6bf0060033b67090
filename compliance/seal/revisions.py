"""Whether a revision appended to a sealed PDF is a signature and nothing else.

pyHanko's own analysis suits forms that are passed around: it lets a signer rewrite the title and draw
over a page, and takes minutes on a tagged PDF. A dossier allows one new field, and the signing
tool's note of its name and the time. The field is invisible, or is a person's signature: then it is drawn again
from what was attested, and must be the same in every object.
"""

import io
from dataclasses import replace
from typing import cast
from xml.etree import ElementTree

from pyhanko.pdf_utils.generic import ArrayObject, DictionaryObject, IndirectObject, Reference, StreamObject
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader

from compliance.seal.signature_page.attestation import Attestation
from compliance.seal.signature_page.form_field import add_field, entries_of
from compliance.seal.signature_page.layout import Panel
from compliance.seal.timestamps import FRAME_KEY

_FIELD_KEYS = {"/Type", "/Subtype", "/FT", "/T", "/TU", "/V", "/F", "/P", "/Rect"}
_VALUE_KEYS = {"/Type", "/Filter", "/SubFilter", "/Contents", "/ByteRange", FRAME_KEY}
_TOOL_CATALOG = {"/Version", "/Extensions"}  # where a tool declares the kind of signature that it used
_TOOL_INFO = {"/ModDate", "/Producer"}
_TOOL_XMP = {
    "{http://ns.adobe.com/xap/1.0/}ModifyDate",
    "{http://ns.adobe.com/xap/1.0/}MetadataDate",
    "{http://ns.adobe.com/pdf/1.3/}Producer",
}
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}RDF"


def only_adds_signature(before: bytes, after: bytes, shown: tuple[Attestation, Panel] | None = None) -> bool:
    """Whether `after` is `before` with exactly one more revision, which only signs it: unseen, or as `shown`."""
    earlier, later = PdfFileReader(io.BytesIO(before)), PdfFileReader(io.BytesIO(after))
    last = earlier.total_revisions - 1
    if not after.startswith(before) or later.total_revisions != last + 2:
        return False
    # The earlier state comes from the earlier bytes, whatever the later ones say about their past.
    if any(
        earlier.xrefs.get_startxref_for_revision(number) != later.xrefs.get_startxref_for_revision(number)
        for number in range(last + 1)
    ):
        return False
    field = later.embedded_signatures[-1].sig_field
    field_id = cast(Reference, field.container_ref).idnum
    created = {field_id, field.raw_get("/V").idnum}
    return (
        (_is_as_due(before, later, *shown, created) if shown else _is_invisible(field))
        and set(later.trailer_view) <= set(earlier.trailer_view) | {"/Prev"}
        and _nothing_spare(earlier, later, created, start=len(before))
        and not later.xrefs.get_xref_data(last + 1).freed
        and _description(earlier) == _description(later)
        and _same_objects(earlier, later, field_id)
    )


def _is_as_due(before: bytes, later: PdfFileReader, attested: Attestation, panel: Panel, parts: set[int]) -> bool:
    """Whether the last field is the one that this attestation gives, in its place. `parts` gains its objects."""
    writer = IncrementalPdfFileWriter(io.BytesIO(before))
    size, due = writer.prev.trailer_view["/Size"], add_field(writer, panel).get_object()  # type: ignore[no-untyped-call]
    field = later.embedded_signatures[-1].sig_field
    unsigned = {key: _unfold(field.raw_get(key), size, parts) for key in field if key != "/V"}
    stated = {key: field["/V"].raw_get(key) for key in field["/V"] if key not in _VALUE_KEYS}
    listing = ("reference", cast(Reference, field.container_ref).idnum, 0)
    pages = [page.get_object() for page in later.root["/Pages"]["/Kids"]]
    shown_on = [n for n, page in enumerate(pages) if "/Annots" in page and listing in _items(page["/Annots"])]
    return stated == entries_of(attested) and shown_on == [panel.page] and (unsigned, None) == _unfold(due, size, set())


def _items(array: ArrayObject) -> list[object]:
    return [_plain(item) for item in list.__iter__(array)]


def _unfold(value: object, size: int, met: set[int]) -> object:
    """An object with all the new ones that it refers to, however they are numbered. `met` gains their numbers."""
    if isinstance(value, IndirectObject) and value.idnum >= size and value.idnum not in met:
        met.add(value.idnum)
        return ("new", _unfold(value.get_object(), size, met))  # type: ignore[no-untyped-call]
    if isinstance(value, ArrayObject):
        return [_unfold(item, size, met) for item in list.__iter__(value)]
    if isinstance(value, DictionaryObject):
        entries = {key: _unfold(value.raw_get(key), size, met) for key in value if key != "/Length"}
        return (entries, value.data if isinstance(value, StreamObject) else None)  # compressors differ
    return _plain(value)


def _is_invisible(field: DictionaryObject) -> bool:
    return set(field) <= _FIELD_KEYS and list(field.get("/Rect", ())) == [0, 0, 0, 0]


def _nothing_spare(old: PdfFileReader, new: PdfFileReader, expected: set[int], start: int) -> bool:
    """Whether the revision begins where the last one ended, and creates only what belongs to the field.

    Stray bytes and unused objects show in no reader, but an honest signer would sign over them unawares.
    """
    revision, size = old.total_revisions, old.trailer_view["/Size"]
    offsets = {
        ref.idnum: new.xrefs.get_historical_ref(ref, revision) for ref in new.xrefs.explicit_refs_in_revision(revision)
    }
    table = new.xrefs.get_startxref_for_revision(revision)  # which may itself be a new object
    created = {number for number, offset in offsets.items() if number >= size and offset != table}
    return start in offsets.values() and created == expected


def _same_objects(old: PdfFileReader, new: PdfFileReader, field_id: int) -> bool:
    """Whether all that was rewritten is as before, but for listing the field. Then nothing else new is reachable."""
    size = old.trailer_view["/Size"]
    rewritten = {ref for ref in new.xrefs.explicit_refs_in_revision(old.total_revisions) if ref.idnum < size}
    rewritten -= {  # These two are compared by what they say.
        old.trailer_view.get_value_as_reference("/Info", optional=True),
        old.root.get_value_as_reference("/Metadata", optional=True),
    }
    return old.root_ref == new.root_ref and all(
        _plain(replace(ref, pdf=old).get_object(), field_id) == _plain(ref.get_object(), field_id) for ref in rewritten
    )


def _plain(value: object, field_id: int | None = None) -> object:
    """A PDF object as comparable Python values, references unfollowed, less what adding the field may change."""
    if isinstance(value, IndirectObject):
        return ("reference", value.idnum, value.generation)
    if isinstance(value, ArrayObject):
        return [_plain(item, field_id) for item in list.__iter__(value)]
    if isinstance(value, DictionaryObject):
        entries = {key: _plain(value.raw_get(key), field_id) for key in value}
        for key in ("/Annots", "/Fields"):
            if isinstance(listed := entries.setdefault(key, []), list):
                entries[key] = [item for item in listed if item != ("reference", field_id, 0)]
        if entries.get("/Type") == "/Catalog":
            entries = {key: entry for key, entry in entries.items() if key not in _TOOL_CATALOG}
        return (entries, value.encoded_data if isinstance(value, StreamObject) else None)
    return value


def _description(document: PdfFileReader) -> object:
    """Title, author and the like, from both places where a PDF keeps them."""
    trailer = document.trailer_view
    info = trailer["/Info"] if "/Info" in trailer else {}  # noqa: SIM401  (`get` does not follow references)
    facts = {key: _plain(info[key]) for key in info if key not in _TOOL_INFO}
    if "/Metadata" not in document.root:
        return facts
    xmp = ElementTree.fromstring(document.root["/Metadata"].data)
    # Writers order and group the properties as they please.
    properties = []
    for group in (group for rdf in xmp.iter(_RDF) for group in rdf):
        properties += [f"{name}={text}" for name, text in group.attrib.items() if name not in _TOOL_XMP]
        properties += [_xml(child) for child in group if child.tag not in _TOOL_XMP]
    return facts, sorted(properties)


def _xml(element: ElementTree.Element) -> str:
    return ElementTree.canonicalize(ElementTree.tostring(element), strip_text=True, rewrite_prefixes=True)
