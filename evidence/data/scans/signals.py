"""WFDB records, such as ECGs."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from evidence.data.scans.scan import Scan, check_values, require
from evidence.errors import InputError
from evidence.records import Source

_HEADER = "record.hea"


def signal_files(header: Source) -> list[str]:
    """The names of the files that a header's signals are in, which lie beside it."""
    lines = map(str.split, header.data.decode("ascii", "ignore").splitlines())
    words = [line[0] for line in lines if line and not line[0].startswith("#")]
    if words and "/" in words[0]:
        raise InputError(header.name, "the WFDB record has several segments", "Save it as one, with `wfdb.wrsamp`.")
    names = list(dict.fromkeys(words[1:]))
    if not names or not all(re.fullmatch(r"\w[\w-]*(\.\w+)?", name) and name != _HEADER for name in names):
        raise InputError(header.name, "this WFDB header names no signal files beside it", "Export the record again.")
    return names


def read_wfdb(header: Source, signals: Sequence[bytes]) -> Scan:
    require("wfdb", "wfdb", header.name, "a WFDB record")
    import wfdb

    with TemporaryDirectory(prefix="vigil-") as folder:  # wfdb reads only from paths
        for name, data in zip([_HEADER, *signal_files(header)], [header.data, *signals], strict=True):
            Path(folder, name).write_bytes(data)
        path = str(Path(folder, _HEADER).with_suffix(""))
        stated = wfdb.rdheader(path)
        if set(stated.samps_per_frame) != {1}:
            raise InputError(header.name, "the record has several samples to a frame", "Save its leads at one rate.")
        check_values(header.name, (stated.sig_len or sum(map(len, signals)) // stated.n_sig, stated.n_sig))
        record = wfdb.rdrecord(path, return_res=32)
    leads = tuple(name or "" for name in record.sig_name)
    return Scan("signal", record.p_signal, rate=float(record.fs), leads=leads, units=tuple(record.units))
