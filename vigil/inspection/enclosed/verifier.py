"""Check an inspection pack. Exits 0 if it is sound, 3 if not, and 4 if no authority's fingerprint was given."""

import argparse
import io
import sys
from pathlib import Path

from compliance.inspection.check import check_pack
from evidence.errors import InputError


def main() -> int:
    parser = argparse.ArgumentParser(prog="verifier", description=__doc__)
    parser.add_argument("folder", type=Path, help="the unpacked pack")
    for option, what in (("--authority", "seals"), ("--timestamp-authority", "the time alone")):
        parser.add_argument(option, action="append", default=[], metavar="FINGERPRINT", help=f"trust it for {what}")
    given = parser.parse_args()
    try:
        findings = check_pack(given.folder, given.authority, given.timestamp_authority)
    except InputError as error:
        parser.error(str(error))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale lacks must not cost the result
    print(*findings.lines(), sep="\n")
    return findings.exit_code


if __name__ == "__main__":
    sys.exit(main())
