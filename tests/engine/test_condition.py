"""`when`: what it computes, and what it refuses."""

import random

import pandas as pd
import pytest

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import clean
from notebook_agent.definitions.expressions.condition import Condition

DATA = clean(
    {
        "n": 3,
        "zero": 0,
        "nothing": None,
        "text": " Refund ",
        "xs": [1, 5, 2],
        "order": {"topic": "refund", "lines": [{"price": 2.5}]},
        "rows": pd.DataFrame({"a": [1, 2]}),
        "no_rows": pd.DataFrame({"a": []}),
    }
)


def holds(source, **data):
    return Condition(source).holds(DATA | data)


@pytest.mark.parametrize(
    "source",
    [
        'order.topic in ["refund", "cancel"] and not zero',
        "order.topic not in ('a', 'b') and 'fun' in text",
        "order['lines'][0].price == 2.5 and xs[-3] == 1 and xs[2] == 2",
        "1 < n <= 3 != 4",
        "n + 1 == 4 and n - 1 == 2 and n * 2 == 6 and n / 2 == 1.5 and n % 2 == 1 and -n == 0 - 3",
        "len(xs) == 3 and abs(-n) == 3 and min(xs) == 1 and max(n, 7) == 7 and int('4') == 4 and float('.5') == 0.5",
        "text.strip().lower() == 'refund' and text.upper() == ' REFUND '",
        "text.startswith(' R') and text.endswith('d ')",
        "nothing is None and nothing is null and nothing == null and n is not None",
        "true and not false and true is True",
        "rows and not no_rows and len(rows) == 2",
        "n > 1 and\n  n < 5  # a comment",
        "text",
    ],
)
def test_a_true_condition_holds_and_its_negation_does_not(source):
    assert holds(source) is True
    assert holds(f"not ({source}\n)") is False


@pytest.mark.parametrize("source", ["1 < n < 3", "5 < n < 9", "n > 3", "n >= 4", "nothing", "''", "[]", "no_rows"])
def test_a_false_condition_does_not_hold(source):
    assert holds(source) is False


@pytest.mark.parametrize(("amount", "expected"), [(150, True), (50, False), (None, False)])
def test_or_gives_the_operand_that_decides(amount, expected):
    assert holds("(amount or 0) > 100", amount=amount) is expected


def test_and_gives_the_operand_that_decides():
    assert holds("(n and xs) == [1, 5, 2]")
    assert holds("(nothing and xs) is None")


@pytest.mark.parametrize(
    ("source", "expected"), [("n or gone", True), ("zero and gone", False), ("2 < 1 < gone", False)]
)
def test_what_is_already_decided_reads_no_further(source, expected):
    assert holds(source) is expected


def expression(chance, depth):
    if depth == 0:
        return chance.choice(["n", "zero", "n", "zero", "2", "0", "1.5", "True", "False", "nothing"])
    a, b, c = (expression(chance, chance.randrange(depth)) for _ in range(3))
    joint, other = chance.choices(["and", "or"], k=2)
    symbol, comparison = chance.choice("+-*/%"), chance.choice(["==", "!=", "<", "<=", ">", ">="])
    shapes = [f"{a} {joint} {b}", f"{a} {joint} {b} {other} {c}", f"not {a}", f"-{a}", f"{a} {symbol} {b}"]
    return f"({chance.choice([*shapes, f'{a} {comparison} {b}', f'{a} {comparison} {b} < {c}'])})"


def test_generated_expressions_have_the_values_that_python_gives_them():
    chance, values = random.Random(7), set()
    for source in (expression(chance, 3) for _ in range(400)):
        try:
            expected = eval(source, {}, dict(DATA))
        except (TypeError, ZeroDivisionError):
            with pytest.raises(Unfit):
                holds(source)
        else:
            assert holds(f"{source} == expected", expected=expected), source
            assert holds(source) is bool(expected), source
            values.add(expected)
    assert values > {None, 0, 1, 1.5, 2, 3}


@pytest.mark.parametrize("text", ["false", " No ", "OFF", "0"])
@pytest.mark.parametrize("source", ["flag", "not flag", "flag and n", "zero or flag"])
def test_text_that_reads_as_false_is_an_error_and_not_true(source, text):
    with pytest.raises(Unfit, match="would count as true"):
        holds(source, flag=text)
    assert holds("flag == text", flag=text, text=text)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("ordr", 'the run data has no "ordr". Did you mean "order"?'),
        ("order.topc", 'order has no "topc". Did you mean "topic"?'),
        ("xs[3]", 'xs has no "3".'),
        ("xs[-4]", 'xs has no "-4".'),
        ("xs.first", 'xs has no "first".'),
        ("text.__class__", 'text has no "__class__".'),
        ("text * 9", "arithmetic works only on numbers"),
        ("n / zero", "division by zero"),
        ("nothing > 1", "not supported between"),
        ("int(text)", "invalid literal"),
        ("n.lower()", "'int'"),
    ],
)
def test_a_condition_that_cannot_be_worked_out_is_an_error_and_not_false(source, message):
    with pytest.raises(Unfit) as refusal:
        holds(source)
    assert str(refusal.value).startswith(f'when "{source}": ')
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "source",
    ["open('x')", "text.format()", "max(xs, key=n)", "text.strip(chars='a')", "n ** 2", "+n", "xs[1:]", "b'x'", "xs()"],
)
def test_anything_else_in_python_is_refused_when_it_is_read(source):
    with pytest.raises(Unfit, match="is not allowed in a condition. Work it out in a pure action"):
        Condition(source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{n}} > 1", "Write names without braces"),
        ("n is 3", '"is" compares only with None, True or False'),
        ("n is not text", '"is" compares only with None, True or False'),
        ("  ", "it is empty"),
        ("n >", "Write a comparison such as"),
        ("n\0", "Write a comparison such as"),
        ("not " * 101 + "n", "limit of 100 levels"),
        ("n" * 2001, "limit of 2,000 characters"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_malformed_condition_is_refused_with_advice(source, message):
    with pytest.raises(Unfit, match=message):
        Condition(source)


def test_a_condition_may_reach_its_limits():
    assert holds("not " * 100 + "n")
    assert holds("n" * 2000, **{"n" * 2000: 1})


def test_spelling_does_not_change_the_canonical_form():
    assert Condition(' (a>1)  and b=="x" ').canonical == "a > 1 and b == 'x'"


def test_a_condition_lists_the_paths_that_it_reads():
    assert Condition("a.b > len(c) and true").paths == ["a", "a.b", "c"]


@pytest.mark.parametrize(
    "source", ["int(a or 0) == 0", '(b or "") == "no"', 'b.startswith(("x", "n"))', "not (False or len(rows) == 0)"]
)
def test_ordinary_values_pass_through_or_and_methods(source):
    assert Condition(source).holds(DATA | {"a": "0", "b": "no"})


def test_only_len_takes_a_dataframe():
    with pytest.raises(Unfit, match="max takes no DataFrame"):
        Condition("max(rows) == 1").holds(DATA)
