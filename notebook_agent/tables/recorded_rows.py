"""Finds the saved line that answers a row of an offline batch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from notebook_agent.base.values import digest
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.steps import GateStep, ModelStep
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.errors import ProjectError
from notebook_agent.runtime.offline.cases import Case, row_cases
from notebook_agent.runtime.offline.matching import fingerprint, narrowed
from notebook_agent.runtime.run_setup import RunSetup
from notebook_agent.tables.columns import is_spending
from notebook_agent.tables.rows import Row


class _Line(NamedTuple):
    case: Case
    columns: tuple[str, ...] | None  # Those in which a row must equal it. None for all.


class RecordedRows:
    """The saved lines of a pipeline, found by the columns that they have, as those were before any redaction."""

    def __init__(self, setup: RunSetup, scenario: str | None, rows: Sequence[Row], verb: str = "map") -> None:
        pipeline, self._verb = setup.pipeline, verb.capitalize()
        self._usable = [row for row in rows if not row.error]
        folder = setup.context.shelf.folder(pipeline)
        cases = row_cases(pipeline, folder)
        files = dict.fromkeys(case.group for case in cases)
        if scenario is not None and scenario not in files:
            raise ProjectError(f"there is no {folder.label}/{scenario}.jsonl.", next_step=suggest(scenario, files))
        self._label, self._gates = folder.label, {step.name for step in pipeline.steps_of(GateStep)}
        self._needs_none = all(
            not isinstance(step, ModelStep) and step.effect in (None, "pure")
            for each in pipeline.family()
            for step in each.steps
        )
        if not cases and not self._needs_none:
            raise ProjectError(
                f"{folder.label} has no recorded rows to answer from.",
                file=folder.label,
                next_step=f"{self._verb} with live=True, then batch.save(name).",
            )
        cases = [case for case in cases if scenario in (None, case.group)]
        self._found = _lines_for(rows, (_Line(case, case.match.columns) for case in cases))
        if lost := [row for row in rows if row not in self._found and "run_id" in row.data]:
            # An earlier batch's run ids and costs are others offline.
            ignored = {name for name in lost[0].data if is_spending(name)} - used_columns(pipeline, lost[0].data)
            whole = (case for case in cases if not case.match.originals)
            self._found |= _lines_for(lost, [_Line(case, tuple(sorted(case.input.keys() - ignored))) for case in whole])

    def beyond(self, sample: Sequence[Row]) -> set[Row]:
        """Return the rows that a live `agree` asked about besides its sample, because they had labels.

        Those were saved in the sample's file. If that has every row, a plain map made it, and only its labels tell.
        """
        files = set.intersection(*(set(self._found.get(row, ())) for row in sample))
        saved = {row for row, lines in self._found.items() if files <= lines.keys()}
        if files and not saved.issuperset(self._usable):
            return saved
        return {row for row, lines in self._found.items() if any(case.match.label for case in lines.values())}

    def case_for(self, row: Row) -> Case | None:
        found = list(self._found.get(row, {}).values())
        if not found:
            if self._needs_none:
                return Case(row.key, "", self._label, row.data, {}, {}, True)
            advice = f"{self._verb} it with live=True, then batch.save(name)."
            row.error = f"this row is not recorded in {self._label}. {advice}"
            return None
        if len(found) == 1:
            return found[0]
        answers = {
            digest({step: it.entries for step, it in case.fixtures.items() if step not in self._gates})
            for case in found
        }
        if len(answers) > 1:
            places = " and ".join(case.label for case in found)
            row.error = f"this row is recorded differently in {places}. Choose one with scenario=."
            return None
        return found[0]


def _lines_for(rows: Sequence[Row], saved_lines: Iterable[_Line]) -> dict[Row, dict[str, Case]]:
    """For each row, its line in each file. Rows that are equal in the saved columns take their lines in order."""
    saved: dict[tuple[str, ...] | None, dict[str, dict[str, list[Case]]]] = {}  # By columns, input and file.
    for case, columns in saved_lines:
        given = case.input if columns is None else narrowed(case.input, columns)
        for content in case.match.originals or [fingerprint(given)]:  # A stand-in may be another row's value.
            saved.setdefault(columns, {}).setdefault(content, {}).setdefault(case.group, []).append(case)
    found: dict[Row, dict[str, Case]] = {}
    for columns, by_content in saved.items():
        seen: dict[str, int] = {}
        for row in rows:
            content = row.content if columns is None else fingerprint(narrowed(row.data, columns))
            earlier = seen.get(content, 0)
            for file, lines in by_content.get(content, {}).items():
                found.setdefault(row, {}).setdefault(file, lines[min(earlier, len(lines) - 1)])
            seen[content] = earlier + 1
    return found
