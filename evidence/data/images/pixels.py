"""What the readers of each image format share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evidence.errors import InputError

PIXEL_LIMIT = 50_000_000


def check_size(name: str, width: int, height: int) -> None:
    """Refuse an image with too many pixels. Call it before decoding: a small file can unpack to gigabytes."""
    if width * height > PIXEL_LIMIT:
        cause = f"the image is {width:,} by {height:,}, over the limit of {PIXEL_LIMIT:,} pixels"
        raise InputError(name, cause, "Scale it down.")


def damaged(name: str) -> InputError:
    return InputError(name, "the image is damaged or cut short", "Copy or export it again.")


def to_eight_bits(values: NDArray[Any], span: tuple[float, float] | None = None) -> NDArray[np.uint8]:
    """Spread `span`, or else the values' own range, over 0 to 255."""
    low, high = span or (float(values.min()), float(values.max()))
    scaled = (values.astype(np.float32) - low) * (255 / ((high - low) or 1))
    eight_bits: NDArray[np.uint8] = scaled.round().clip(0, 255).astype(np.uint8)
    return eight_bits
