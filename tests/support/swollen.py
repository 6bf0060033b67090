"""Small files that would unpack to gigabytes, made without ever holding that much."""

import gzip
import io
import struct
import zipfile
import zlib

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

MB = 1 << 20
SHEET = "xl/worksheets/sheet1.xml"


def deflated(megabytes, byte=b" "):
    """After a full flush a block stands alone, so it can be repeated."""
    packer = zlib.compressobj(wbits=-15)
    return (packer.compress(byte * MB) + packer.flush(zlib.Z_FULL_FLUSH)) * megabytes + packer.flush()


def gzipped(megabytes, start=b"", byte=b" "):
    return gzip.compress(start) + gzip.compress(byte * MB) * megabytes


def zipped(name, megabytes, stated=None, others=None):
    """The member `name` is that many spaces. If a size is `stated` for it, its checksum agrees with that."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for other, content in ((others or {}) | {name: deflated(megabytes)}).items():
            archive.writestr(other, content)
        member = archive.getinfo(name)
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, stated or megabytes * MB
        member.CRC = zlib.crc32(b" " * (stated or 0))
    return file.getvalue()


def workbook_parts():
    book = openpyxl.Workbook()
    book.active.append(["y"])
    book.save(file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def workbook(rows, text="", declarations=""):
    """`rows` is the markup below a header `y`. `text` is the one string that cells can share."""
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    header, parts = '<row><c t="inlineStr"><is><t>y</t></is></c></row>', workbook_parts()
    parts[SHEET] = f"{declarations}<worksheet {space}><sheetData>{header}{rows}</sheetData></worksheet>"
    parts["xl/texts.xml"] = f"<sst {space}><si><t>{text}</t></si></sst>"
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(
        b"<Override", f'<Override PartName="/xl/texts.xml" ContentType="{kind}"/><Override'.encode(), 1
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet(cells, **options):
    pq.write_table(pa.table({"y": cells}), file := io.BytesIO(), compression="zstd", store_schema=False, **options)
    return file.getvalue()


def repeated(text, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), pa.repeat(text, 1))


def png(side):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"x\x9c" + deflated(4 * side**2 // MB + 1, b"\0"))


def pdf(megabytes, entries="", table="/Size 2 /W [1 2 1]"):
    """Its table of contents is the swollen part, which a reader unpacks before all else."""
    stream = b"x\x9c" + deflated(megabytes, b"\0") + (1 + (megabytes * MB % 65521 << 16)).to_bytes(4, "big")
    head = f"/Type /XRef {table} /ByteRange [] /Root 1 0 R /Filter /FlateDecode /Length {len(stream)} {entries}"
    return b"%%PDF-1.7\n1 0 obj\n<< %s >>\nstream\n%s\nendstream\nendobj\nstartxref\n9\n%%%%EOF\n" % (
        head.encode(),
        stream,
    )
