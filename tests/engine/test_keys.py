"""The keys of rows and items are as earlier releases made them, and which of them count as one."""

import datetime

import pytest

import notebook_agent as na
from notebook_agent.engine.safety import keys


@pytest.mark.parametrize(
    ("value", "key"),
    [(7.0, "7"), (" 007 ", "007"), (True, "True"), (datetime.datetime(2026, 1, 2, 9, 30), "2026-01-02 09:30:00")],
)
def test_a_key_is_its_value_as_that_prints(value, key):
    assert keys.given_key(value) == key


def test_a_file_is_a_key_by_its_content():
    a, renamed, b = (na.File(raw, name=name) for raw, name in [(b"a", "1.txt"), (b"a", "2.txt"), (b"b", "1.txt")])
    assert keys.given_key(a) == keys.given_key(renamed) != keys.given_key(b)


@pytest.mark.parametrize(
    ("values", "key"),
    [
        (["a,b"], "a,b"),
        (["C1", 7.0], "C1,7"),
        (["a,b", "c"], '"a,b",c'),
        (["a", "b,c"], 'a,"b,c"'),
        (['"', "c"], '"""",c'),
    ],
)
def test_several_values_make_a_key_as_a_line_of_a_csv(values, key):
    assert keys.joined(values) == key


@pytest.mark.parametrize(
    ("a", "b", "is_one"),
    [
        ("7", "007", True),
        ("2026.10", "2026.1", True),
        ("C1,1e2", "C1,100", True),
        ("2026-01-02 09:30:00.5+01:00", "2026-01-02T09:30:00.5+01:00", True),
        ("2026-01-02 09:30:00 again", "2026-01-02T09:30:00 again", False),
        ("C1,2026-01-02T00:00:00", "C1,2026-01-02", True),
        ("A7", "A07", False),
        ("1" * 40, "1" * 39 + "2", False),
    ],
)
def test_only_a_number_and_a_time_have_several_spellings(a, b, is_one):
    assert (keys.loose(a) == keys.loose(b)) is is_one


def test_keys_of_one_table_that_are_equal_as_numbers_know_each_other():
    assert keys.twins(["7", "8", "007"]) == {"7": ("007",), "007": ("7",)}


def test_a_rows_content_key_does_not_depend_on_its_column_types():
    assert keys.content_key({"n": 7}) == keys.content_key({"n": 7.0}) != keys.content_key({"n": 8})


def test_a_fork_shares_only_a_key_that_somebody_gave():
    row = {"to": "bo"}
    [made_up] = keys.keyless_rows([keys.content_key(row)])
    assert keys.key_for_fork("k", None, row) == keys.key_for_fork("k", "k", row) == "k"
    assert keys.key_for_fork(made_up, made_up, row) is None
