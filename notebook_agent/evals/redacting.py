"""Puts stand-ins for the values of some fields into an evaluation's rows and its scorecard."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from notebook_agent.errors import UsageError
from notebook_agent.evals import folder
from notebook_agent.evals.results import Attempt, Example, Measured, ids_of
from notebook_agent.evals.task import Task
from notebook_agent.suite.redact import redaction
from notebook_agent.suite.redact.redaction import Redactor

_WHAT = "this evaluation"


def refuse_unknown(task: Task, measured: Measured, fields: tuple[str, ...]) -> None:
    if fields and task.traces:
        raise UsageError(
            "nothing was saved, because the rows are golden traces, which stay as they are.",
            next_step="Save each chat with redact, and evaluate again.",
        )
    redaction.refuse_unknown(fields, [*folder.rows_as_data(task), *_results(measured)], _WHAT)


def redacted(task: Task, measured: Measured, fields: tuple[str, ...]) -> tuple[Task, Measured]:
    """Return the rows and the result as they are to be saved. Raises if a value would be left in them."""
    if not fields:
        return task, measured
    rows = folder.rows_as_data(task)
    redaction.refuse_files(rows, _WHAT)
    redactor = Redactor(fields, [rows, _results(measured)])
    for example, row in zip(task.examples, rows, strict=True):
        outputs = [[each.output, [call.arguments for call in each.calls]] for each in measured.attempts[example.id]]
        redactor.refuse_ambiguous([row, outputs], example.name)
    data = [redactor.input(example.data) for example in task.examples]
    examples = [
        Example(row, redactor.text(example.name), given, redactor.value(example.truth, (task.truth or "",)))
        for row, given, example in zip(ids_of(data, task.key), data, task.examples, strict=True)
    ]
    if len({example.id for example in examples}) < len(examples):
        raise UsageError("nothing was saved, because two keys have one stand-in.", next_step="Use another key.")
    pairs = list(zip(task.examples, examples, strict=True))
    fingerprint = measured.fingerprint._replace(
        rows={new.id: new.digest for new in examples}, originals={new.id: old.digest for old, new in pairs}
    )
    attempts = {new.id: tuple(_attempt(each, redactor) for each in measured.attempts[old.id]) for old, new in pairs}
    task, measured = replace(task, examples=examples), replace(measured, fingerprint=fingerprint, attempts=attempts)
    redactor.refuse_left([folder.rows_as_data(task), _results(measured)], _WHAT)
    return task, measured


def outputs_redacted(measured: Measured, fields: tuple[str, ...]) -> Measured:
    """Return the result of rows that hold stand-ins already, without the values that its functions have looked up."""
    redactor = Redactor(fields, _results(measured))
    attempts = {row: tuple(_attempt(each, redactor) for each in tries) for row, tries in measured.attempts.items()}
    return replace(measured, attempts=attempts) if fields else measured


def _results(measured: Measured) -> list[Any]:
    tries = (each for tries in measured.attempts.values() for each in tries)
    return [[each.data, each.output, each.answer, each.error, [it.arguments for it in each.calls]] for each in tries]


def _attempt(attempt: Attempt, redactor: Redactor) -> Attempt:
    return replace(
        attempt,
        error=redactor.text(attempt.error),
        output=redactor.value(attempt.output),
        answer=redactor.value(attempt.answer),
        calls=tuple(call._replace(arguments=redactor.input(call.arguments)) for call in attempt.calls),
        data={},
        judgements={name: it._replace(reason=redactor.text(it.reason)) for name, it in attempt.judgements.items()},
    )
