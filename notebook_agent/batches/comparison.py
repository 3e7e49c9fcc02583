"""The steps of two runs, or the rows of two batches, that differ."""

from __future__ import annotations

from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, as_text, clean, same
from notebook_agent.base.wording import count, suggest
from notebook_agent.batches import result_frame
from notebook_agent.batches.cells import listed
from notebook_agent.batches.mapper import Mapper
from notebook_agent.batches.result_frame import OUTPUT, Outcome
from notebook_agent.batches.rows import content_keys
from notebook_agent.engine.state import State
from notebook_agent.errors import UsageError
from notebook_agent.views import frames, trace


class Comparison(NamedTuple):
    frame: pd.DataFrame
    title: str
    accuracy: dict[str, float] | None = None
    inputs: int = 0  # How many of the frame's columns are the input's.


def _last_attempts(state: State) -> dict[str, Data]:
    found = {}
    for step in state.definitions:
        rows = trace.rows([event for event in state.current if event.step == step.name], {step.name: step.type})
        last = rows[-1] if rows else trace.TraceRow("not run")
        status = "completed" if last.status == "reused" else last.status
        found[step.name] = {"status": status, "input": last.input, "output": last.output, "error": last.error}
    return found


def of_runs(a: State, b: State) -> Comparison:
    left, right = _last_attempts(a), _last_attempts(b)
    steps = [step for step in left | right if not same(left.get(step), right.get(step))]
    records = [_paired(left.get(step, {"status": "absent"}), right.get(step, {"status": "absent"})) for step in steps]
    columns = {f"{side}.{key}": "object" for key in ("status", "input", "output", "error") for side in "ab"}
    table = frames.from_records(records, columns)
    table.index = pd.Index(steps, name="step")
    return Comparison(table, f"{len(steps)} of {count(len(left | right), 'step')} differ.")


def _paired(left: Data, right: Data) -> Data:
    return {f"{side}.{key}": value for side, cells in (("a", left), ("b", right)) for key, value in cells.items()}


def _keys(mapper: Mapper) -> list[str]:
    return [row.key for row in mapper.rows]


def _contents(mapper: Mapper) -> list[str]:
    return content_keys(mapper.rows, mapper.earlier.spent)


def _aligned(a: Mapper, b: Mapper) -> list[int]:
    """For each row of `a`, the position of the same row in `b`."""
    for identities in (_keys, _contents):
        left, places = identities(a), {identity: at for at, identity in enumerate(identities(b))}
        if places.keys() == set(left):
            return [places[identity] for identity in left]
    raise UsageError(
        "the two batches do not have the same rows.", next_step="Map both over the same table, or with the same key=."
    )


def _cells(outcome: Outcome) -> Data:
    """The model's own values: a person's correction is no credit to the prompt."""
    cells = {"status": outcome.status}
    for name, value in result_frame.flat(outcome.model_output, OUTPUT).items():
        short = name.removeprefix(f"{OUTPUT}.")
        cells[name if short == "status" else short] = value
    return cells


def of_batches(a: Mapper, b: Mapper, truth: Any, field: str | None) -> Comparison:
    table = a.table
    left = [_cells(result_frame.outcome(row)) for row in a.rows]
    right = [_cells(result_frame.outcome(b.rows[at])) for at in _aligned(a, b)]
    fields = list({name: None for cells in left + right for name in cells if name != "status"})
    if left and not fields and (error := result_frame.outcome(a.rows[0]).error):
        raise UsageError(f"no row of either batch has an output to compare. The first failed with: {error}")
    if field is not None:
        field = (
            f"{OUTPUT}.status" if field == "status" else field if field in fields else field.removeprefix(f"{OUTPUT}.")
        )
        if field not in fields:
            raise UsageError(f'the output has no field "{field}".', next_step=suggest(field, fields))
    compared = [field] if field else fields

    def seen(cells: Data) -> list[Any]:
        return [cells["status"] == "failed", *(cells.get(name) for name in compared)]

    differing = [at for at, (x, y) in enumerate(zip(left, right, strict=True)) if not same(seen(x), seen(y))]
    records, accuracy = [_paired(left[at], right[at]) for at in differing], None
    columns = {f"{side}.{name}": "object" for name in (*compared, "status") for side in "ab"}
    if truth is not None:
        labels = _labels(table, truth)
        scored = field or _labelled_field(fields, getattr(truth, "name", truth), labels, left + right)
        accuracy = {"a": _accuracy(left, scored, labels), "b": _accuracy(right, scored, labels)}
        if not pd.api.types.is_scalar(truth):
            records, columns = (
                [r | {"truth": labels[at]} for r, at in zip(records, differing, strict=True)],
                columns | {"truth": "object"},
            )
    joined = result_frame.beside(table.iloc[differing], records, columns)
    return Comparison(joined, f"{len(differing):,} of {count(len(left), 'row')} differ.", accuracy, table.shape[1])


def _labels(table: pd.DataFrame, truth: Any) -> list[Any]:
    if pd.api.types.is_scalar(truth):
        if truth not in table.columns:
            raise UsageError(
                f'truth: the input has no column "{truth}".', next_step=suggest(truth, map(str, table.columns))
            )
        truth = table[truth]
    if isinstance(truth, pd.Series) and not truth.index.equals(table.index):
        if not (truth.index.is_unique and table.index.isin(truth.index).all()):
            raise UsageError(
                "truth must have a label for each label of the input's index.", next_step="Align it with the input."
            )
        truth = truth.reindex(table.index)
    try:
        labels: list[Any] = clean(list(truth if isinstance(truth, pd.Series) else listed(truth)), "truth")
    except (Unfit, TypeError) as error:
        raise UsageError(f"truth takes the name of a column, or one label for each row: {error}.") from None
    if len(labels) != len(table) or all(label is None for label in labels):
        raise UsageError(
            f"truth has {sum(label is not None for label in labels)} labels for {count(len(table), 'row')}."
        )
    return labels


def _matches(value: Any, label: Any) -> bool:
    return value is not None and (same(value, label) or as_text(value).strip() == as_text(label).strip())


def _labelled_field(fields: list[str], name: Any, labels: list[Any], outputs: list[Data]) -> str:
    if isinstance(name, str) and name in fields:
        return name
    known = {as_text(label) for label in labels if label is not None}
    likely = (
        fields if len(fields) == 1 else [f for f in fields if any(as_text(cells.get(f)) in known for cells in outputs)]
    )
    if len(likely) != 1:
        raise UsageError(f"say which output truth labels, with field=. The outputs are: {', '.join(fields) or 'none'}.")
    return likely[0]


def _accuracy(side: list[Data], field: str, labels: list[Any]) -> float:
    pairs = [(cells, label) for cells, label in zip(side, labels, strict=True) if label is not None]
    return sum(cells["status"] != "failed" and _matches(cells.get(field), label) for cells, label in pairs) / len(pairs)
