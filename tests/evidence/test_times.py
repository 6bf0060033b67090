from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from evidence.data.tables import read_table
from evidence.data.times import read_times
from evidence.errors import InputError
from evidence.records import Source


def read(*cells, **options):
    text = "id,time\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))
    return read_times(read_table(Source("t.csv", text.encode()), anchor="time").require("time"), **options)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-31 14:05",
        "2024-03-31T14:05:00.000",
        "2024/3/31 2:05 PM",
        "31.03.2024 14:05:00",
        "3/31/2024, 2:05:00\u202fpm",
        "31-Mar-2024 14:05",
        "31MAR2024:14:05:00",
        "March 31, 2024 14:05",
        "Sunday, 31 March 2024 14:05",
        "2024-03-31T14:05Z",
        "2024-03-31 16:05:00,0+02",
        "2024-03-31 19:35+05:30",
        "2024-03-31 10:35:00 -0330",
    ],
)
def test_one_moment_in_many_spellings(cell):
    assert read(cell).seconds.tolist() == [datetime(2024, 3, 31, 14, 5, tzinfo=UTC).timestamp()]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"])
def test_random_moments_come_back_as_pandas_wrote_them(spelling):
    seconds = np.random.default_rng(0).integers(-(10**9), 7 * 10**9, 500)
    assert read(*pd.to_datetime(seconds, unit="s").strftime(spelling)).seconds.tolist() == seconds.tolist()


@pytest.mark.parametrize("cell", ["Month 3", "Mon 15", "Sat 97", "Month 2024-03-31"])
def test_a_word_is_dropped_only_if_it_is_a_weekday_before_a_date(cell):
    with pytest.raises(InputError, match="cannot be read as a time"):
        read(cell)


def test_numbers_are_hours_and_blanks_are_allowed_on_request():
    times = read("1,5", "", "-2", "NA", optional=True)
    assert times.kind == "hours"
    np.testing.assert_array_equal(times.seconds, [5400, np.nan, -7200, np.nan])
    assert read("45292", notation="hours").seconds[0] == 45292 * 3600
    assert np.isnan(read("", "", optional=True).seconds).all()


def test_the_end_of_a_day_and_a_leap_second_run_on_into_the_next():
    assert set(
        read("30 Sept 2024 24:00", "2024-09-30 23:59:60", "1.10.2024 12:00 AM", notation="day-first").seconds
    ) == {datetime(2024, 10, 1, tzinfo=UTC).timestamp()}


def test_a_stated_order_settles_the_doubt():
    assert read("01/02/2024", notation="day-first").seconds == read("2024-02-01").seconds
    assert read("01/02/2024", notation="month-first").seconds == read("2024-01-02").seconds


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (("01/01/2024", "01/02/2024"), "day or the month first"),
        (("13/01/2024", "01/13/2024"), "has the month first"),
        (("2024-02-28", "2023-02-29"), "no such time"),
        (("2024-02-28", "2024-02-28 13:00 PM"), "no such time"),
        (("2024-02-28", "2024-02-28 25:00"), "no such time"),
        (("2024-02-28", "3 Foo 2024"), "no such time"),
        (("2024-02-28 10:00Z", "2024-02-28 10:00+15:00"), "no such time"),
        (("2024-02-28", "March 2024"), "cannot be read"),
        (("2024-02-28", "today"), "cannot be read"),
        (("2024-02-28", "2024-02-28 10:00.5"), "cannot be read"),
        (("2024-02-28", "28/02/24"), "year in full"),
        (("2024-02-28", "2024-02-28 10:00 EST"), "cannot be read"),
        (("2024-02-28 10:00Z", "2024-02-28 10:00"), "no zone"),
        (("2024-02-28", ""), "missing"),
        (("3", "45292.5"), "saved as a number"),
        (("3", "soon", "4"), "not a number of hours"),
    ],
)
def test_what_could_be_misread_is_refused_at_its_line(cells, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(*cells)
    assert refusal.value.place == "t.csv, line 3, column `time`"
