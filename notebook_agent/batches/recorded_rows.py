"""Finds the saved line that answers a row of an offline batch."""

from __future__ import annotations

from notebook_agent.base.values import digest
from notebook_agent.base.wording import suggest
from notebook_agent.batches.rows import Row
from notebook_agent.engine import jobs
from notebook_agent.errors import ProjectError
from notebook_agent.offline.cases import Case, row_cases
from notebook_agent.runtime.run_setup import RunSetup


class RecordedRows:
    """The saved lines of a pipeline, found by their input."""

    def __init__(self, setup: RunSetup, scenario: str | None) -> None:
        pipeline = setup.pipeline
        folder = setup.context.suite.shelf.folder(pipeline)
        cases = row_cases(pipeline, folder)
        files = dict.fromkeys(case.group for case in cases)
        if scenario is not None and scenario not in files:
            raise ProjectError(f"there is no {folder.label}/{scenario}.jsonl.", next_step=suggest(scenario, files))
        self._label, self._gates = folder.label, {step.name for step in pipeline.steps if step.type == "approval"}
        self._needs_none = all(
            step.type != "ai" and not step.agent and step.effect in (None, "pure") for step in pipeline.steps
        )
        if not cases and not self._needs_none:
            raise ProjectError(
                f"{folder.label} has no recorded rows to answer from.",
                file=folder.label,
                next_step="Map with live=True, then batch.save(name).",
            )
        self._lines: dict[str, list[Case]] = {}
        for case in cases:
            if scenario in (None, case.group):
                self._lines.setdefault(jobs.content_key(case.input), []).append(case)

    def case_for(self, row: Row) -> Case | None:
        lines = self._lines.get(row.content)
        if not lines:
            if self._needs_none:
                return Case(row.key, "", self._label, row.data, {}, {}, True)
            row.error = f"this row is not recorded in {self._label}. Map it with live=True, then batch.save(name)."
            return None
        if len(lines) == 1:
            return lines[0]
        by_file: dict[str, list[Case]] = {}
        for case in lines:
            by_file.setdefault(case.group, []).append(case)
        found = [cases[min(row.occurrence, len(cases) - 1)] for cases in by_file.values()]
        answers = {
            digest({step: it.entries for step, it in case.fixtures.items() if step not in self._gates})
            for case in found
        }
        if len(answers) > 1:
            places = " and ".join(case.label for case in found)
            row.error = f"this row is recorded differently in {places}. Choose one with scenario=."
            return None
        return found[0]
