"""The rows of a batch that failed, grouped by cause, and whether they show that the rest would fail too."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from notebook_agent.base.faults import Fault
from notebook_agent.base.file_value import File
from notebook_agent.base.wording import count, shorten
from notebook_agent.tables.rows import Row

_MOST_CAUSES, _MOST_CHARS = 5, 1000
ENOUGH_ALIKE = 10
_QUOTED = re.compile(r"""(?<!\w)(?:"[^"\n]*"|'[^'\n]*')(?!\w)""")
_NUMBER_OR_ID = re.compile(r"(?<![\w-])[\w-]*\d[\w.,-]*")
_HTTP_STATUS = re.compile(r"\b[45]\d\d\b")
_FROM_THE_SERVICE = ("provider", "request", "setup")


class _Failure(NamedTuple):
    label: object
    row: Row
    error: str


def lines(errors: Iterable[tuple[object, Row, str | None]]) -> list[str]:
    """Return a line for each of the commonest causes of failure, and one for the rest.

    `errors` has each row's label, the row, and its error if it has one.
    """
    causes = _grouped([_Failure(label, row, error) for label, row, error in errors if error])
    found = [_line(cause) for cause in causes[:_MOST_CAUSES]]
    if rest := causes[_MOST_CAUSES:]:
        rows = count(sum(map(len, rest)), "row")
        found.append(f"and {count(len(rest), 'more cause')}, in {rows}. Each row's error is in the table.")
    return found


def common_fault(rows: Sequence[Row]) -> Fault | None:
    """Return the fault with which the model's service failed all of these rows, or None if it did not."""
    faults = [row.session.state.failure.fault for row in rows if row.session and row.session.state.failure]
    if len(faults) < len(rows) or any(fault.cause not in _FROM_THE_SERVICE for fault in faults):
        return None
    causes = _grouped([_Failure(row.key, row, fault.message) for row, fault in zip(rows, faults, strict=True)])
    return faults[0] if len(causes) == 1 else None


def _line(cause: list[_Failure]) -> str:
    first = cause[0]
    example = "" if all(other.error == first.error for other in cause) else f", such as row {first.label}"
    return f"{count(len(cause), 'row')}{example}: {shorten(first.error, _MOST_CHARS)}"


def _grouped(failures: list[_Failure]) -> list[list[_Failure]]:
    """Group the failures by cause, the commonest first."""
    quoted = Counter(text for failure in failures for text in set(_QUOTED.findall(failure.error)))

    def general(error: str) -> str:
        """Return the error without its numbers, its ids and the row's own quoted text.

        What only one row quotes is taken for its own. What several quote may be the name of a field.
        """
        error = _QUOTED.sub(lambda match: match[0] if quoted[match[0]] > 1 else "…", error)
        return re.sub("""["']…["']""", "…", _NUMBER_OR_ID.sub("…", error))

    # A value may also be an ordinary word of the message, so a row goes with whichever reading more rows share.
    readings = [
        [(_origin(each.row), general(text)) for text in (each.error, _without_values(each))] for each in failures
    ]
    shared = Counter(reading for both in readings for reading in set(both))
    causes: dict[object, list[_Failure]] = defaultdict(list)
    for failure, both in zip(failures, readings, strict=True):
        causes[max(reversed(both), key=shared.__getitem__)].append(failure)
    return sorted(causes.values(), key=len, reverse=True)


def _origin(row: Row) -> tuple[str, ...]:
    """What sets causes apart although it is quoted or a number: the step, the line of code, the service's status."""
    if not (row.session and (failure := row.session.state.failure)):
        return ()
    fault = failure.fault
    status = _HTTP_STATUS.findall(fault.message)[:1] if fault.cause in _FROM_THE_SERVICE else []
    return failure.step, fault.place, *status


def _without_values(failure: _Failure) -> str:
    row, error = failure.row, failure.error
    bad_files = (name for cell in row.odd.values() for name in _QUOTED.findall(cell.file_error or ""))
    values = {row.key, *_texts(row.data), *bad_files}
    if row.session:
        values |= {row.session.id, *_texts(row.session.state.data)}
    for value in sorted((value for value in values if value.strip() and value in error), key=len, reverse=True):
        error = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "…", error)
    return error


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | File):
        yield value if isinstance(value, str) else value.name
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
