"""Earlier runs are found again by their stored values, when a key is first given or its columns change."""

import pytest

from notebook_agent.engine import each
from notebook_agent.engine.safety.recognition import Unplaced, recognise
from notebook_agent.engine.safety.seals import seal

AL, BO = {"to": "al", "lines": [{"n": 1}]}, {"to": "bo", "lines": [{"n": 2}]}


@pytest.fixture(params=["whole", "erased"])
def stored(request):
    def run(name, values, old_key=None):
        if request.param == "erased":
            values = {column: seal(value, f"salt of {name}") for column, value in values.items()}
        return Unplaced(name, old_key or name, values)

    return run


def found(earlier, *rows, columns=("id",)):
    table = {",".join(str(row[name]) for name in columns): row for row in rows}
    matches = recognise(earlier, table, columns, lambda names: set(names) - {"id", "exported"}, lambda key: False)
    return {match.run: match.key for match in matches}


def test_a_run_that_has_the_keys_columns_belongs_to_their_key_whatever_else_has_changed(stored):
    earlier = [stored("r1", AL | {"id": 1.0, "month": "May"})]
    rows = AL | {"id": 1, "month": "June"}, BO | {"id": 1, "month": "May"}
    assert found(earlier, *rows, columns=("id", "month")) == {"r1": "1,May"}


def test_a_run_that_lacks_them_belongs_to_the_row_with_its_used_values(stored):
    earlier = [stored("r1", BO | {"exported": 1}), stored("r2", BO | {"lines": [{"n": 3}]})]
    retyped = BO | {"id": 2, "exported": 2, "lines": [{"n": "2.0"}], "added": 1}
    assert found(earlier, AL | {"id": 1}, retyped) == {"r1": "2"}


def test_equal_rows_are_paired_in_their_order_and_runs_of_one_old_key_stay_together(stored):
    earlier = [stored(f"r{n}", AL, old_key) for n, old_key in enumerate("abac", 1)]
    assert found(earlier, AL | {"id": 1}, AL | {"id": 2}) == {"r1": "1", "r2": "2", "r3": "1", "r4": "2"}


def test_a_run_that_shares_no_used_value_belongs_to_no_row(stored):
    assert found([stored("r1", {"exported": 1})], AL | {"id": 1, "exported": 1}) == {}


def test_an_items_parent_is_not_among_the_values_that_are_compared():
    earlier = [Unplaced("r1", "old", each.with_parent(AL, {}))]
    assert found(earlier, each.with_parent(AL | {"id": 1}, {"order": "A"})) == {"r1": "1"}
