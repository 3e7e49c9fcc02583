"""The keys of rows and items are as earlier releases made them."""

import datetime

import pytest

import notebook_agent as na
from notebook_agent.engine import jobs


@pytest.mark.parametrize(
    ("value", "key"),
    [(7.0, "7"), (" 007 ", "007"), (True, "True"), (datetime.datetime(2026, 1, 2, 9, 30), "2026-01-02 09:30:00")],
)
def test_a_key_is_its_value_as_that_prints(value, key):
    assert jobs.given_key(value) == key


def test_a_file_is_a_key_by_its_content():
    a, renamed, b = (na.File(raw, name=name) for raw, name in [(b"a", "1.txt"), (b"a", "2.txt"), (b"b", "1.txt")])
    assert jobs.given_key(a) == jobs.given_key(renamed) != jobs.given_key(b)


def test_only_a_time_has_two_spellings():
    both = ("2026-01-02 09:30:00.5+01:00", "2026-01-02T09:30:00.5+01:00")
    assert jobs.spellings(both[0]) == jobs.spellings(both[1]) == both
    for key in ("2026-01-02", "A B", "2026-01-02 09:30:00 again"):
        assert jobs.spellings(key) == (key,)
