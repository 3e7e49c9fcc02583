"""`Batch`: a pipeline mapped over the rows of a DataFrame."""

from __future__ import annotations

from collections import Counter
from typing import Any

import pandas as pd

from notebook_agent.api.display import Shown
from notebook_agent.base.wording import count, printable
from notebook_agent.batches import decisions, result_frame
from notebook_agent.batches.mapper import Mapper
from notebook_agent.batches.spending import Spending
from notebook_agent.errors import ApprovalPending, Busy, DecisionError, Error, RunFailed, UsageError
from notebook_agent.recording import saving
from notebook_agent.runtime import environment
from notebook_agent.views import frames, html


class Batch(Shown):
    """Get one from `Pipeline.map`."""

    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper

    @property
    def frame(self) -> pd.DataFrame:
        """The input, with each row's status, error, output, run id, and what this batch spent on it."""
        return result_frame.build(self._mapper)

    @property
    def pending(self) -> pd.DataFrame:
        """The rows that wait for a decision. Fill in `decision` and give the frame to `decide`."""
        return decisions.pending(self._mapper)

    def review(self) -> Shown:
        """A card that pages through the waiting rows. Leave it as the value of a cell."""
        return Review(self)

    def decide(self, frame: pd.DataFrame) -> Batch:
        """Answer the rows of a filled-in `pending`. A changed `ai_output` cell is an edit."""
        mapper, decided = self._mapper, []
        answers, setup = decisions.read(mapper, frame), mapper.setup()
        # All are recorded before any row goes on, so that none is lost if the batch then stops.
        for row, request, action, text, edit in answers:
            assert row.runner is not None
            try:
                row.runner.record_decision(request, action, text, edit, "code")
            except (Busy, DecisionError) as error:
                environment.say(f"The run {row.runner.id} was not decided: {error}")
            else:
                row.error = None
                decided.append(row)
        return self._finish(mapper.work(decided, lambda row: mapper.resume(row, setup)))

    def resume(self) -> Batch:
        """Go on with the rows that are unfinished or failed. Offline, with nobody there, fixtures answer the gates."""
        mapper = self._mapper
        setup, unattended = mapper.setup(), environment.fixtures_decide(mapper.live)
        chosen = [row for row in mapper.rows if row.runner and row.runner.state.status not in ("completed", "skipped")]
        fault = mapper.work(chosen, lambda row: mapper.resume(row, setup, unattended))
        return self._finish(fault if mapper.stopped else mapper.start())

    def save(self, name: str, rows: Any = None, overwrite: bool = False) -> list[str]:
        """Write rows as test cases. `rows` is a boolean mask, index labels, or some rows of `frame`."""
        mapper, states = self._mapper, []
        setup, unattended = mapper.setup(), environment.fixtures_decide(mapper.live)
        for at in self._positions(rows):
            row, label = mapper.rows[at], mapper.table.index[at]
            if unattended and row.runner and row.runner.state.pending:
                mapper.resume(row, setup, fixtures_decide=True)
            status, error, _, _ = result_frame.outcome(row)
            if status == "waiting":
                raise ApprovalPending(
                    f"the row {label} waits for a decision.",
                    self,
                    next_step="Review it first, or choose others with rows=.",
                )
            if row.runner is None or row.runner.state.ending is None:
                raise UsageError(
                    f"the row {label} has no finished run to save ({error or status}).",
                    next_step="Choose others with rows=.",
                )
            states.append((row.key, row.runner.state))
        if not states:
            raise UsageError("no row was chosen, so there is nothing to save.")
        return saving.save_rows(mapper.context, mapper.name, name, states, environment.boolean(overwrite, "overwrite"))

    def _positions(self, rows: Any) -> list[int]:
        table = self._mapper.table
        if rows is None:
            return list(range(len(table)))
        if isinstance(rows, pd.DataFrame) and (column := result_frame.column_name(table, "run_id")) in rows.columns:
            rows = self.frame[column].isin(rows[column].dropna()).tolist()
        try:
            places = pd.Series(range(len(table)), index=table.index)
            chosen = places.loc[
                rows.index if isinstance(rows, pd.DataFrame) else [rows] if pd.api.types.is_scalar(rows) else rows
            ]
        except (KeyError, IndexError, ValueError, TypeError, pd.errors.IndexingError) as error:
            raise UsageError(
                f"rows takes a boolean mask, labels of the index, or rows of batch.frame: {error}"
            ) from None
        return sorted(set(chosen.tolist()))

    def _finish(self, fault: BaseException | None) -> Batch:
        if isinstance(fault, Error):
            raise RunFailed(f"the batch stopped, because every row would fail: {fault}", self)
        if fault:
            raise fault
        if self._mapper.stopped:
            environment.say(f"The batch stopped early: {self._mapper.stopped}. Call map again to go on from here.")
        return self

    def _statuses(self) -> Counter[str]:
        return Counter(result_frame.outcome(row).status for row in self._mapper.rows)

    def _summary(self) -> str:
        mapper, spending = self._mapper, Spending()
        for row in mapper.rows:
            spending.add(row)
        parts = [count(len(mapper.rows), "row"), *(f"{n:,} {status}" for status, n in sorted(self._statuses().items()))]
        return f"{mapper.name}: {', '.join(parts)}. {spending}".strip()

    def _text(self) -> str:
        errors = Counter(error for row in self._mapper.rows if (error := result_frame.outcome(row).error))
        lines = [f"  {count(n, 'row')}: {error}" for error, n in errors.most_common(3)]
        return printable("\n".join([f"{self._summary()} {'LIVE' if self._mapper.live else 'From fixtures'}.", *lines]))

    def _html(self) -> str:
        mapper = self._mapper
        head = result_frame.build(mapper, range(min(len(mapper.rows), 10)))
        inputs = mapper.table.shape[1]
        results = head.iloc[:, inputs : -len(result_frame.SPENT)].dropna(axis=1, how="all")
        return html.page(
            html.heading(self._summary(), " ", html.mode(mapper.live)),
            frames.as_html(results, head.iloc[:, :inputs]),
            html.dim("The whole table is its .frame."),
        )


class Review(Shown):
    """Where there are no widgets, the review is a line that says how many rows wait."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def _text(self) -> str:
        waiting = len(decisions.waiting(self._batch._mapper))
        return f"{count(waiting, 'row')} waiting for a decision. Without widgets, use batch.decide(batch.pending)."

    def _html(self) -> str:
        return html.page(html.note(self._text()))
