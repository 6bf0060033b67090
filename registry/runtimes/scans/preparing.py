"""From a scan in its stored units to a model's input. What could be done in two ways is asked, never guessed."""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evidence.data.scans import Scan
from evidence.data.scans.scan import check_values
from evidence.errors import InputError, ModelError
from evidence.records.preprocess import OWN, Preprocess
from registry.runtimes.binding import listed
from registry.runtimes.scans.grid import Array, Grid
from registry.runtimes.scans.layout import PLACE, Declared, Shape, arrange

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SAMPLED, _STRAY = 4096, 0.001
_BLANK_IN_A_WINDOW, _BLANK_IN_ITS_OWN_RANGE = 1 / 8, 1 / 256
_ONLY_FOR = {"leads": ("signal",), "rate": ("signal",), "axes": ("volume",), "channels": ("image", "array")}
_NOUNS = {"image": "an image", "volume": "a volume", "signal": "a signal", "array": "a NumPy array"}
_GAPS = "the file has values that are not numbers, and the version has no `preprocess.gaps` to fill them with"


@dataclass(frozen=True)
class Prepared:
    """One scan as its model gets it."""

    array: NDArray[np.float32]
    grid: Grid
    channels_first: bool
    blank: bool


class Preparer:
    """Prepares the scans of one test set for one model."""

    def __init__(self, steps: Preprocess, declared: Declared | None) -> None:
        self._steps, self._declared = steps, declared
        self._units: tuple[str, ...] | None = None

    def __call__(self, scan: Scan) -> Prepared:
        """Raises `InputError` if the version must say more, and `ModelError` if just this scan cannot be sent."""
        steps = self._steps
        self._check(scan)
        values, channels = self._with_channels(scan)
        grid = Grid.of(scan, values.shape[:-1], steps)
        layout = steps.layout or ("no-channels" if self._declared is None and _is_bare(scan, steps) else None)
        sent = arrange(grid.shape, channels, self._declared, layout)
        values = self._windowed(values)
        if scan.inverted and steps.monochrome1 == "invert":
            values = 1 - values
        if steps.resize == "linear-8-bit" and steps.window:
            values = grid.resized(values * 255) / 255
        else:
            values = grid.resized(values)
        blank = _is_blank(grid.cropped(values), windowed=bool(steps.window))
        values = grid.centred(self._standardised(np.broadcast_to(values, (*values.shape[:-1], sent.channels))))
        array = np.ascontiguousarray(np.moveaxis(values, -1, 0) if sent.channels_first else values, np.float32)
        return Prepared(array.reshape(sent.shape), grid, sent.channels_first, blank)

    def _check(self, scan: Scan) -> None:
        steps = self._steps
        for key, kinds in _ONLY_FOR.items():
            if getattr(steps, key) and scan.kind not in kinds:
                raise InputError(PLACE, f"`{key}` does not apply to {_NOUNS[scan.kind]}", "Remove it.")
        if scan.inverted and not steps.monochrome1:
            cause = "the image is MONOCHROME1, in which low values are white, and the model may take it either way"
            raise InputError(PLACE, cause, "Give `preprocess.monochrome1` as `invert` or `keep`, as its makers do.")
        # Beyond twice the range it is another depth, and not noise that an audit added.
        if steps.resize == "linear-8-bit" and not steps.window and np.nanmax(scan.values) > 511:
            raise InputError(PLACE, "the image has more than 8 bits", "Give a `window`, or `resize: linear`.")

    def _with_channels(self, scan: Scan) -> tuple[Array, Shape]:
        """Its values with an axis of channels, and how many of those it could be sent with."""
        if scan.kind == "signal":
            values = self._signal(scan)
            return values, values.shape[-1:]
        values, stated = self._filled(scan.values), self._steps.channels
        if scan.kind == "volume" or _is_bare(scan, self._steps):
            values = values if scan.kind == "volume" and values.ndim == 4 else values[..., None]
            if scan.kind == "volume" and values.ndim > 4:
                raise InputError(PLACE, "the volume has more than four axes", "Save it as a NumPy array.")
            return values, values.shape[-1:]
        if values.ndim != 2 and values.shape[2:] != (3,):
            raise InputError(PLACE, "the array is not rows, columns and any three colours", "Remove `channels`.")
        if values.ndim == 2 or (values == values[..., :1]).all():  # the order of equal channels changes nothing
            counts = {None: (1, 3) if values.ndim == 2 else (3, 1), "grey": (1, 3)}.get(stated, (3,))
            return np.atleast_3d(values)[..., :1], counts
        if stated is None:
            cause = "the image is in colour, and it is not clear how the model takes its channels"
            raise InputError(PLACE, cause, "Give `preprocess.channels` as `rgb`, `bgr` (as OpenCV reads it) or `grey`.")
        if stated == "grey":
            return (values @ _LUMA)[..., None], (1, 3)
        return values[..., :: 1 if stated == "rgb" else -1], (3,)

    def _signal(self, scan: Scan) -> Array:
        steps, names = self._steps, [name.casefold() for name in scan.leads]
        if not steps.leads and len(names) > 1:
            cause = f"it is not clear which of the record's leads ({listed(scan.leads)}) the model takes, in what order"
            raise InputError(PLACE, cause, "List them as `preprocess.leads`.")
        if not (steps.rate and scan.rate):
            remedy = f"Give it as `preprocess.rate`. This record has {scan.rate:g} samples a second."
            raise InputError(PLACE, "it is not clear what sampling rate the model takes", remedy)
        if lacking := [lead for lead in steps.leads if names.count(lead.casefold()) != 1]:
            cause = f"the record does not have just one lead {listed(lacking[:1])}"
            raise InputError(PLACE, cause, f"Name some of {listed(scan.leads)}, or mend the record's header.")
        chosen = [names.index(lead.casefold()) for lead in steps.leads] or [0]
        units = tuple(scan.units[each].casefold() for each in chosen if scan.units)
        self._units = self._units or units
        if units != self._units:
            cause = "the record's leads are in other units than an earlier record's, and the model takes only one"
            raise InputError(PLACE, cause, "Save all the records in the same units.")
        values = self._filled(scan.values[:, chosen])
        if (ratio := Fraction(steps.rate / scan.rate).limit_denominator(10_000)) == 1:
            return values
        from scipy.signal import resample_poly  # slow to import, and few plans need it

        check_values(PLACE, (int(len(values) * ratio), len(chosen)))
        return np.asarray(resample_poly(values, ratio.numerator, ratio.denominator), np.float32)

    def _filled(self, values: Array) -> Array:
        """A network can turn a NaN into a plausible answer."""
        if not (known := np.isfinite(values)).all():
            if self._steps.gaps is None:
                raise ModelError(_GAPS)
            values = np.where(known, values, self._steps.gaps)
        return values.astype(np.float32, copy=False)

    def _windowed(self, values: Array) -> Array:
        if (window := self._steps.window) is None:
            return values
        low, high = window if isinstance(window, tuple) else (float(values.min()), float(values.max()))
        return np.asarray((values.clip(low, high) - low) / (high - low or 1))

    def _standardised(self, values: Array) -> Array:
        steps = self._steps
        for key, numbers in (("mean", steps.mean), ("deviation", steps.deviation)):
            if numbers != OWN and len(numbers) not in (0, 1, values.shape[-1]):
                cause = f"`{key}` has {len(numbers)} numbers, for {values.shape[-1]} channels or leads"
                raise InputError(PLACE, cause, "Give one for each, or one for all.")
        if steps.scale:
            values = values * steps.scale
        if steps.mean:
            values = values - np.array(values.mean(dtype=float) if steps.mean == OWN else steps.mean, np.float32)
        if steps.deviation:
            deviation = (values.std(dtype=float) or 1) if steps.deviation == OWN else steps.deviation
            values = values / np.array(deviation, np.float32)
        return values


def _is_bare(scan: Scan, steps: Preprocess) -> bool:
    """A NumPy array goes as it is, unless the version calls it an image."""
    return scan.kind == "array" and steps.channels is None


def _is_blank(values: Array, *, windowed: bool) -> bool:
    """Whether all but a few stray values lie within a sliver of the window, or of the range that they span."""
    sample = np.sort(values[_sample(values.shape)])
    stray = int(len(sample) * _STRAY)
    spread = sample[-1 - stray] - sample[stray]
    return bool(spread <= (_BLANK_IN_A_WINDOW if windowed else _BLANK_IN_ITS_OWN_RANGE * np.ptp(sample)))


@lru_cache(8)
def _sample(shape: Shape) -> tuple[NDArray[np.intp], ...]:
    size = int(np.prod(shape))
    return np.unravel_index(np.sort(np.random.default_rng(0).choice(size, min(size, _SAMPLED), replace=False)), shape)
