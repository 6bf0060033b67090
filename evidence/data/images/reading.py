"""From a user's image file to the pixels that a model is sent, and nothing but the pixels."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFile, ImageOps

from evidence.data.files import MEGABYTE
from evidence.data.images.dicom import is_dicom, read_dicom
from evidence.data.images.pixels import PIXEL_LIMIT, check_size, damaged, to_eight_bits
from evidence.errors import InputError
from evidence.records import Source, sha256

FILE_LIMIT = 64 * MEGABYTE

_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "PNG", b"\xff\xd8\xff": "JPEG"}
_STRAY = 0.001


@dataclass(frozen=True)
class Pixels:
    """A decoded image: upright, opaque, and grey or RGB at eight bits, with none of its file's metadata."""

    image: Image.Image

    @property
    def digest(self) -> str:
        """The same for equal pictures, whatever files they came in."""
        return sha256(repr(self.image.size).encode() + self.image.convert("RGB").tobytes())

    @property
    def is_nearly_blank(self) -> bool:
        """Whether all but a few stray pixels lie within an eighth of the grey scale."""
        shares = np.cumsum(self.image.convert("L").histogram()) / (self.image.width * self.image.height)
        darkest, lightest = np.searchsorted(shares, (_STRAY, 1 - _STRAY))
        return bool(lightest - darkest < 32)

    def as_png(self, max_side: int) -> bytes:
        image, file = self.image, io.BytesIO()
        if max(image.size) > max_side:
            size = [max(1, round(side * max_side / max(image.size))) for side in image.size]
            image = image.resize((size[0], size[1]), Image.Resampling.LANCZOS)
        image.save(file, "PNG", compress_level=3)
        return file.getvalue()


def read_image(source: Source) -> Pixels:
    """PNG, JPEG or DICOM, told from the bytes. Every pixel is decoded, so that a damaged file is refused here."""
    if len(source.data) > FILE_LIMIT:
        raise InputError(source.name, f"the image is over the limit of {FILE_LIMIT // MEGABYTE} MB", "Scale it down.")
    # DICOM comes first, as its preamble may imitate another format.
    if is_dicom(source.data):
        image = Image.fromarray(read_dicom(source))
    elif format_of(source.data):
        image = _flattened(decode(source))
    else:
        cause = "this is not a PNG, JPEG or DICOM image" if source.data else "the image file is empty"
        raise InputError(source.name, cause, "Save it in one of those three formats.")
    return Pixels(Image.frombytes(image.mode, image.size, image.tobytes()))


def format_of(data: bytes) -> str:
    """`PNG`, `JPEG`, or nothing."""
    return next((name for signature, name in _SIGNATURES.items() if data.startswith(signature)), "")


def decode(source: Source) -> Image.Image:
    """A PNG or JPEG image, upright."""
    kind = format_of(source.data)
    # WeasyPrint turns this on for the whole process, after which half an image loads without complaint.
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    try:
        header = Image.open(io.BytesIO(source.data), formats=[kind])
        check_size(source.name, *header.size)
        # A JPEG's further frames are a camera's previews and depth maps.
        if kind == "PNG" and getattr(header, "n_frames", 1) > 1:
            raise InputError(source.name, "the image is animated", "Save each frame that matters as a file of its own.")
        header.verify()
        image = Image.open(io.BytesIO(source.data), formats=[kind])
        image.load()
        return ImageOps.exif_transpose(image)
    except Image.DecompressionBombError:
        raise InputError(
            source.name, f"the image is over the limit of {PIXEL_LIMIT:,} pixels", "Scale it down."
        ) from None
    except InputError:
        raise
    except Exception:  # a decoder given damaged bytes raises nearly anything
        raise damaged(source.name) from None


def _flattened(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Converting would clip all above 255 to white.
        return Image.fromarray(to_eight_bits(np.asarray(image)))
    grey = image.mode in ("1", "L", "LA")
    if image.has_transparency_data:
        # Merely dropping the channel would reveal whatever was erased.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L" if grey else "RGB")
