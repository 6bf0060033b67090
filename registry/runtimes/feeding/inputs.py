"""One column of a table, as one model takes it."""

import datetime
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evidence.data.cohorts import Cohort
from evidence.data.tables.table import SPACE, matches
from evidence.data.tables.written import PANDAS_MISSING
from evidence.errors import InputError
from evidence.records.data_spec import DataSpec
from evidence.records.labels import number_text
from registry.runtimes.formats.base import Categories

COMMON = 10
"""Had a model been trained on cells as they are written, it would know a spelling that this many test rows have."""
NONSENSE = "no such category"


class Oddity(Enum):
    """A kind of cell that a model's makers may have kept as it is written, or tidied."""

    MISSING_TO_PANDAS = auto()
    MISSING_TO_PLAN = auto()
    MISSING_TO_BOTH = auto()
    PADDED = auto()
    CODE = auto()
    """Digits that may have been read as text. These five are of columns whose categories the model does not show."""
    RESPELT = auto()
    """The model knows it only once it is tidied, and it is common."""
    STRAY = auto()
    """The same, but so rare that the model may just never have met it."""
    MISSING_NUMBER = auto()
    """A number, such as -999, that the plan lists as missing."""


class Treatment(Enum):
    WRITTEN = auto()
    TIDIED = auto()
    NONSENSE_WORD = auto()
    NONSENSE_NUMBER = auto()
    """Replaced with a value that no model knows, to see whether the model tells the real ones from it."""


class Cell(NamedTuple):
    """What a model may be given for one distinct cell."""

    written: Any
    tidied: Any = None
    oddity: Oddity | None = None

    def treated(self, treatments: Mapping[Oddity, Treatment]) -> Any:
        match treatments.get(self.oddity, Treatment.TIDIED) if self.oddity else Treatment.WRITTEN:
            case Treatment.WRITTEN:
                return self.written
            case Treatment.TIDIED:
                return self.tidied
            case Treatment.NONSENSE_WORD:
                return NONSENSE
        return self.tidied if pd.isna(self.tidied) else 987_654


class Input:
    """A column whose categories, if it has any, the model does not show. It goes as pandas reads it."""

    def __init__(
        self, name: str, cohort: Cohort, spec: DataSpec, *, as_number: bool = False, as_text: bool = False
    ) -> None:
        """The flags are set where the model declares the type that it takes."""
        self._as_number, self._as_text = as_number, as_text
        self.name, self._test, self._file = name, cohort.columns[name], cohort.written[name]
        self._place, self._declared = f"{cohort.name}, column `{name}`", spec.missing_values is not None
        self._holds_text, self._is_categorical = self._test.dtype == object, name in cohort.categorical
        self._cells: dict[Any, Cell] = {}

    @cached_property
    def oddities(self) -> set[Oddity]:
        """Those that the test data have."""
        return set() if self._is_plain else {odd for value in self._counts if (odd := self._cell(value).oddity)}

    def goes_unchanged(self, values: pd.Series) -> bool:
        return self._is_plain and values.dtype == self._file.dtype

    def fed(self, values: pd.Series, treatments: Mapping[Oddity, Treatment]) -> pd.Series:
        if self._is_plain:
            return self._typed(values)
        codes, distinct = pd.factorize(values)
        cells = [self._cell(value).treated(treatments) for value in (*distinct.tolist(), None)]
        return self._typed(pd.Series(np.array(cells, dtype=object)[codes], values.index, dtype=object))

    def check(self, treatments: Mapping[Oddity, Treatment]) -> None:
        """Refuse a reading that keeps cells apart which vigil holds as one number, or as one kind of gap."""
        for value, texts in self._spellings.items() if not (self._is_plain or self._holds_text) else ():
            if len(texts) > 1 and len({repr(self._read(value, text).treated(treatments)) for text in texts}) > 1:
                if value is None:
                    cause = "the model tells apart several ways of writing a missing value"
                    remedy = "Take its codes out of the plan's `data.missing_values`, or list it under `data.text`."
                else:
                    cause = "the model tells apart codes that are one number, such as 0117 and 117"
                    remedy = "List the column under `data.text` in the plan, or use Parquet."
                raise InputError(self._place, cause, remedy)

    def _cell(self, value: Any) -> Cell:
        """`value` is as audits hold it, or None for a gap."""
        if value not in self._cells:
            text: str | None
            if isinstance(value, str):
                text = value
            elif self._holds_text:
                text = None if value is None else str(value)
            elif value in self._spellings:
                text = max(self._spellings[value], key=len)
            else:  # a number that an audit has moved, or of the training data: there is no end of those
                return self._read(value, None if value is None else number_text(float(value)))
            self._cells[value] = self._read(value, text)
        return self._cells[value]

    def _read(self, value: Any, text: str | None) -> Cell:
        if not self._holds_text:
            if value is None:
                return self._gap_among_numbers(text)
            if self._may_be_text and not self._as_text:
                return Cell(text, value, Oddity.CODE)
            return Cell(text if self._as_text else value)
        if text is None:
            return Cell(np.nan)
        if self._is_missing_to_pandas(text):
            return Cell(text, np.nan, Oddity.MISSING_TO_BOTH if text in self._gaps else Oddity.MISSING_TO_PANDAS)
        is_common_mark = text.strip(SPACE) == "?" and self._counts[value] >= COMMON
        if is_common_mark or (text in self._gaps and (self._declared or not self._file.is_typed)):
            return Cell(text, np.nan, Oddity.MISSING_TO_PLAN)
        if text != text.strip(SPACE) and not self._file.is_typed:
            return Cell(text, text.strip(SPACE), Oddity.PADDED)
        return Cell(text)

    def _gap_among_numbers(self, text: str | None) -> Cell:
        code = as_number(text) if self._declared else None
        if code is not None:
            return Cell(code, np.nan, Oddity.MISSING_NUMBER)
        if not text or self._is_missing_to_pandas(text) or not (self._as_text or self._may_be_text):
            return Cell(np.nan)
        return Cell(text, np.nan, Oddity.MISSING_TO_PLAN if self._as_text else Oddity.CODE)

    def _is_missing_to_pandas(self, text: str) -> bool:
        return text in PANDAS_MISSING and not self._file.is_typed

    def _typed(self, values: pd.Series) -> pd.Series:
        if self._as_text:
            return values
        if self._holds_text:
            return _as_stated(values, self._file.dtype)
        if values.dtype == object and any(isinstance(each, str) for each in values.unique()):
            return values
        numbers = as_numeric(values, self._file.dtype)
        if numbers.dtype == object and self._as_number:
            return numbers.astype(np.float64)
        # Between true and false, pandas has a Parquet file's gap as None.
        return numbers.where(numbers.notna(), None) if numbers.dtype == object and self._file.is_typed else numbers

    @cached_property
    def _is_plain(self) -> bool:
        """Whether these are just numbers, which need not be looked at one by one."""
        if self._holds_text or self._as_text or self._may_be_text:
            return False
        return not any(self._gap_among_numbers(text).oddity for text in self._gaps)

    @cached_property
    def _may_be_text(self) -> bool:
        if self._file.is_typed or self._as_number or self._file.dtype == np.bool_:
            return False
        return self._is_categorical or bool(matches(self._file.texts, r"0\d+(?:\.\d+)?").any())

    @cached_property
    def _gaps(self) -> set[str]:
        """The cells that the plan takes as missing."""
        return set(self._file.texts.filter(pd.isna(self._file.tidy)).to_pylist())

    @cached_property
    def _spellings(self) -> dict[Any, list[str]]:
        """How the file writes each number."""
        found: dict[Any, list[str]] = {}
        for value, text in zip(self._file.tidy.tolist(), self._file.texts.to_pylist(), strict=True):
            found.setdefault(None if pd.isna(value) else value, []).append(text or "")
        return found

    @cached_property
    def _counts(self) -> Counter[Any]:
        counts = self._test.value_counts(sort=False).to_dict()
        return +Counter(counts | {None: int(self._test.isna().sum())})


class CategoryInput(Input):
    """A column whose categories the model holds. Each cell goes as the category that the model learned it as.

    So `None`, `NA` and `?` are words if the model knows them, and `01` is whichever of "01" and 1 it knows. A cell that
    it knows only once trimmed, or taken as a gap, is tidied if it is `COMMON`. `WARD` never becomes `Ward`.
    """

    def __init__(self, name: str, cohort: Cohort, spec: DataSpec, learned: Sequence[Categories]) -> None:
        """`learned` has an entry for each part of the model that reads the column."""
        super().__init__(name, cohort, spec)
        self._known: dict[Any, Any] = {value: value for each in learned for value in each.values}
        self._texts = [value for value in self._known if isinstance(value, str)]
        self._has_numbers = len(self._texts) < len(self._known)
        self._as_type = any(each.as_type for each in learned)
        self._takes_gaps = any(each.gap for each in learned)
        self._filled = {word for each in learned for word in each.filled}
        self._is_chosen = all(each.is_chosen for each in learned)
        # `keep_default_na=False` and `astype(str)` each turn a gap into a word.
        words = [word for word in ("", "nan") if word in self._known and (self._as_type or not self._takes_gaps)]
        self._gap = words[0] if words else None if {each.gap for each in learned} == {"None"} else np.nan
        self._is_plain = False

    def unknown(self, treatments: Mapping[Oddity, Treatment]) -> int:
        """How many test rows hold a value that the model never met. A list that its makers chose may be partial."""
        fed = [(self._cell(value).treated(treatments), rows) for value, rows in self._counts.items()]
        return 0 if self._is_chosen else sum(rows for value, rows in fed if not self._knows(value))

    def _knows(self, value: Any) -> bool:
        return self._takes_gaps if pd.isna(value) else value in self._known

    def _read(self, value: Any, text: str | None) -> Cell:
        if (exact := self._exact(value, text)) is not None:
            return Cell(exact)
        is_gap = text is None or text in self._gaps
        if text is None or self._is_missing_to_pandas(text) or (is_gap and (self._declared or value is None)):
            return Cell(self._gap)
        number = as_number(text) if isinstance(value, str) else value
        written = number if self._has_numbers and number is not None else text
        if is_gap or (text.strip(SPACE) == "?" and self._knows(self._gap)):
            return Cell(written, self._gap, self._oddity(value))
        alike = self._alike.get(_key(text), ())
        # 117 beside 0117 is another code, and not what a spreadsheet left of it.
        if len(alike) != 1 or (alike[0].strip(SPACE) != text.strip(SPACE) and alike[0] in self._counts):
            return Cell(written)
        if not self._holds_text:  # the file's way of writing a number says nothing
            return Cell(alike[0])
        # A model that knows a padded category was trained on untidied cells.
        is_untidied = any(each != each.strip(SPACE) for each in self._texts)
        oddity = self._oddity(value)
        return Cell(written) if is_untidied and oddity is Oddity.STRAY else Cell(written, alike[0], oddity)

    def _exact(self, value: Any, text: str | None) -> Any:
        if text and text in self._known:
            return None if text in self._filled and self._is_missing_to_pandas(text) else text
        if not self._has_numbers or text is None:
            return text if value == "" and text in self._known else None
        return self._known.get(as_number(text) if value is None or isinstance(value, str) else value)

    def _oddity(self, value: Any) -> Oddity:
        return Oddity.RESPELT if self._counts[value] >= COMMON or self._is_all_respelt else Oddity.STRAY

    @cached_property
    def _is_all_respelt(self) -> bool:
        return not any(value in self._known for value in self._counts)

    @cached_property
    def _alike(self) -> dict[Any, list[str]]:
        found: dict[Any, list[str]] = {}
        for text in self._texts:
            found.setdefault(_key(text), []).append(text)
        return found

    def _typed(self, values: pd.Series) -> pd.Series:
        if self._as_type:
            known = pd.Index(list(self._known))
            codes = pd.Index(list(self._known), dtype=object).get_indexer(values)
            return pd.Series(pd.Categorical.from_codes(codes, known), values.index)
        if self._texts or any(each is None or isinstance(each, str) for each in values.unique()):
            return values
        is_flag = all(isinstance(each, bool) for each in self._known) and self._has_numbers
        is_whole = all(isinstance(each, int) for each in self._known)
        return as_numeric(values, np.dtype(np.bool_ if is_flag else np.int64 if is_whole else np.float64))


def as_number(text: str | None) -> float | None:
    """The number that a cell holds, counting true and false as pandas does."""
    word = (text or "").strip(SPACE).lower()
    if word in {"true", "false"}:
        return float(word == "true")
    with suppress(ValueError):
        return number if np.isfinite(number := float(word)) and "_" not in word else None
    return None


def as_numeric(values: pd.Series, dtype: Any) -> pd.Series:
    """In the given type if that loses nothing but a float's precision. An audit may have made fractions, or gaps."""
    if values.dtype == dtype and values.dtype != object:
        return values
    numbers = values.infer_objects() if values.dtype == object else values
    numbers = numbers.astype(np.float64) if numbers.dtype == object else numbers
    if dtype.kind == "f":
        return numbers.astype(dtype)
    if dtype.kind in "iub":
        with suppress(ValueError, TypeError, OverflowError):
            if ((typed := numbers.astype(dtype)) == numbers).fillna(value=True).all():
                return typed
    if dtype.kind == "b" and numbers.dropna().isin([0, 1]).all():
        return numbers.astype(np.bool_).astype(object).where(numbers.notna(), np.nan)
    return numbers


def _as_stated(texts: pd.Series, dtype: Any) -> pd.Series:
    if isinstance(dtype, pd.CategoricalDtype):
        more = [text for text in texts.dropna().unique() if text not in dtype.categories]
        return texts.astype(pd.CategoricalDtype([*dtype.categories, *more], dtype.ordered))
    if dtype is datetime.date:
        return pd.to_datetime(texts, format="ISO8601").dt.date
    if dtype.kind == "M":
        zone = getattr(dtype, "tz", None)
        return pd.to_datetime(texts, format="ISO8601", utc=zone is not None).astype(dtype)
    return texts.astype(dtype if isinstance(dtype, pd.StringDtype) else object)


def _key(text: str) -> Any:
    number = as_number(text)
    return text.strip(SPACE) if number is None else number
