"""Second opinions on a PDF, from programs that share no code with vigil."""

import io
import os
import subprocess
from pathlib import Path

from tests.support.processes import program


def pdfsig(path):
    """What Poppler says of the signatures. It is not asked about trust, which could take it to the network."""
    done = subprocess.run([program("pdfsig"), "-nocert", path], capture_output=True, text=True)
    return done.stdout + done.stderr


def pyhanko_accepts(pdf, trust):
    """For each signature, the bottom line of pyHanko's ordinary validation, with its default policy on changes."""
    from pyhanko.keys.internal import translate_pyca_cryptography_cert_to_asn1
    from pyhanko.pdf_utils.reader import PdfFileReader
    from pyhanko.sign.validation import validate_pdf_signature
    from pyhanko_certvalidator import ValidationContext

    context = ValidationContext(trust_roots=list(map(translate_pyca_cryptography_cert_to_asn1, trust)))
    signatures = PdfFileReader(io.BytesIO(pdf)).embedded_signatures
    return [validate_pdf_signature(each, context).bottom_line for each in signatures]


def shown_text(pdf):
    """What Poppler draws, fields included, with single spaces."""
    done = subprocess.run([program("pdftotext"), "-raw", "-", "-"], input=pdf, capture_output=True, check=True)
    return " ".join(done.stdout.decode().split())


def page_image(pdf, number):
    """A page in grey, at one pixel to the point."""
    from PIL import Image

    command = [program("pdftoppm"), "-r", "72", "-gray", "-f", str(number), "-l", str(number), "-"]
    return Image.open(io.BytesIO(subprocess.run(command, input=pdf, capture_output=True, check=True).stdout))


def assert_pdf_a3b(*paths):
    """Have veraPDF validate the files, all in one start of Java."""
    assert paths
    verapdf = Path(program("verapdf"))
    environment = os.environ | {"JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}  # it runs for seconds only
    # conda-forge puts a Java beside veraPDF, but tells it so only in an activated environment.
    if (java := verapdf.with_name("java")).exists():
        environment["JAVACMD"] = str(java)
    command = [verapdf, "--flavour", "3b", "--format", "text", "--verbose", *paths]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    passed = [line for line in done.stdout.splitlines() if line.startswith("PASS ")]
    assert len(passed) == len(paths), done.stdout + done.stderr
