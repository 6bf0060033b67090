from datetime import date, datetime, timedelta

import numpy as np
import pytest

from compliance.records.clocks import Incident, clocks, work_days_after

ALL = ("fda", "eu-ai-act", "eu-mdr", "hipaa", "gdpr")


def due(aware_at, frameworks=ALL, role="manufacturer"):
    found = clocks(Incident(aware_at=datetime.fromisoformat(aware_at), frameworks=frameworks, role=role))
    return {each.source: str(each.due_at or each.due) for each in found}


def test_a_manufacturers_limits_from_a_friday():
    assert due("2026-03-06T16:00+01:00") == {
        "MDR Art. 87(4)": "2026-03-08",
        "AI Act Art. 73(3)": "2026-03-08",
        "GDPR Art. 33(1)": "2026-03-09 16:00:00+01:00",
        "21 CFR 803.53": "2026-03-13",
        "MDR Art. 87(5)": "2026-03-16",
        "AI Act Art. 73(4)": "2026-03-16",
        "MDR Art. 87(3)": "2026-03-21",
        "AI Act Art. 73(2)": "2026-03-21",
        "21 CFR 803.50": "2026-04-05",
        "21 CFR 806.10(b)": "None",
        "MDR Art. 87(8)": "None",
    }


@pytest.mark.parametrize(
    ("frameworks", "role", "expected"),
    [
        (("fda",), "deployer", {"21 CFR 803.10(a)": "2026-03-20"}),
        (("eu-mdr",), "deployer", {}),
        (
            ("eu-ai-act",),
            "deployer",
            {
                "AI Act Art. 26(5)": "2026-03-06",
                "AI Act Art. 73(3)": "2026-03-08",
                "AI Act Art. 73(4)": "2026-03-16",
                "AI Act Art. 73(2)": "2026-03-21",
            },
        ),
        (("hipaa",), "manufacturer", {}),
    ],
)
def test_only_the_plans_frameworks_and_role_count(frameworks, role, expected):
    assert due("2026-03-06T16:00+01:00", frameworks, role) == expected


def test_the_day_of_awareness_is_the_local_one():
    assert due("2026-03-05T23:30-05:00")["21 CFR 803.50"] == "2026-04-04", "in UTC it was the 6th already"


@pytest.mark.parametrize("count", [5, 10])
def test_work_days_agree_with_numpy(count):
    for day in (date(2026, 12, 20) + timedelta(n) for n in range(14)):
        assert work_days_after(day, count) == np.busday_offset(day, count, roll="backward").item()
