import asyncio

import pytest

from evidence.records.calls import Reply, Usage
from evidence.stores import journal
from evidence.stores.database import Database
from evidence.stores.journal import NAME_LIMIT, Entry, Journal, total


@pytest.fixture
def database(tmp_path):
    return Database("", tmp_path)


def entry(text, role="target"):
    return Entry(role=role, reply=Reply(text=text), usage=Usage(calls=1, tokens_in=10, tokens_out=3))


def record(into, **entries):
    async def run():
        await asyncio.gather(*(into.record(call, each) for call, each in entries.items()))

    asyncio.run(run())


def test_an_entry_is_recalled_at_once_and_after_a_restart(database):
    first = Journal(database, "a1", "privacy")
    record(first, one=entry('Zoë \0 said "no"'))
    assert first.recall("one") == Journal(database, "a1", "privacy").recall("one") == entry('Zoë \0 said "no"')
    assert first.recall("two") is None


@pytest.mark.parametrize(("audit", "part"), [("a2", "bias/replay"), ("a1", "bias"), ("a1", "bias_replay")])
def test_no_other_audit_or_part_sees_it(database, audit, part):
    record(Journal(database, "a1", "bias/replay"), one=entry("B"))
    other = Journal(database, audit, part)
    assert (other.recall("one"), other.spent("target")) == (None, Usage())


def test_replies_that_arrive_together_share_a_write(database, monkeypatch):
    writes, writing = [], database.writing
    monkeypatch.setattr(database, "writing", lambda: writes.append(1) or writing())
    record(Journal(database, "a1", "bias"), **{f"call{n}": entry(str(n)) for n in range(200)})
    assert len(writes) == 2
    assert Journal(database, "a1", "bias").spent("target").calls == 200


def test_a_second_holder_may_write_the_same_call(database):
    stalled, successor = Journal(database, "a1", "bias"), Journal(database, "a1", "bias")
    record(successor, one=entry("B"))
    record(stalled, one=entry("B"))
    assert Journal(database, "a1", "bias").spent("target").calls == 1


def test_spending_is_told_by_role_and_over_all_parts_until_erased(database):
    record(Journal(database, "a1", "bias"), one=entry("B"), two=entry("fine", "judge"))
    record(Journal(database, "a1", "privacy"), one=entry("No."))
    record(Journal(database, "a2", "bias"), one=entry("C"))
    resumed = Journal(database, "a1", "bias")
    assert resumed.spent("judge") == Usage(calls=1, tokens_in=10, tokens_out=3)
    assert resumed.spent_in_all_parts() == Usage(calls=3, tokens_in=30, tokens_out=9)
    with database.writing() as connection:
        journal.erase(connection, "a1")
    assert [Journal(database, audit, "bias").spent_in_all_parts().calls for audit in ("a1", "a2")] == [0, 1]


def test_totals_keep_few_names_and_the_same_ones_in_any_order():
    usages = [Usage(calls=1, fingerprints=(f"fp{n}",)) for n in range(50)]
    assert total(usages) == total([total(usages[:20:-1]), total(usages[20::-1])])
    assert len(total(usages).fingerprints) == NAME_LIMIT
