"""What a person does with `map` and `each`. Rows and items are runs, so the moves of single runs reach them too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import notebook_agent as na
from support.random_records.definitions import PARENT
from support.random_records.desk import Desk
from support.random_records.oracle import Violation
from support.random_records.results import Row, batch_of, interrupted_run, rows_of
from support.random_records.table import REGION, Ticket


@dataclass
class Mapped:
    """A batch, or the parent of one, with its tickets as they were."""

    source: na.Batch | na.Run
    tickets: list[Ticket]

    @property
    def batch(self) -> na.Batch | None:
        return self.source.children if isinstance(self.source, na.Run) else self.source


def adopt(desk: Desk, rows: Sequence[Row], tickets: Sequence[Ticket]) -> None:
    by_number = {ticket.number: ticket for ticket in tickets}
    for row in rows:
        if row.run:
            desk.began(row.run, by_number[row.ticket])


def look_at_rows(desk: Desk, rows: Sequence[Row], just_mapped: Sequence[Ticket] = ()) -> None:
    used = {ticket.number: ticket.used for ticket in just_mapped}
    for row in rows:
        desk.note(f"the row of {row.ticket} is {row.status} {row.error[:160]}")
        if row.run:
            desk.look_at(row.run)
        if row.run and row.status == "completed":
            desk.oracle.saw_completed(row.run)
        if used:
            desk.oracle.saw_row(row.ticket, used[row.ticket], row.run, row.status)
            desk.oracle.counts["held rows"] += row.status == "held"
            desk.oracle.counts["rows of erased runs"] += not row.run and row.status in ("completed", "skipped")


class BatchMoves:
    def __init__(self, desk: Desk) -> None:
        self.desk, self.chance, self.oracle = desk, desk.chance, desk.oracle
        self.latest: Mapped | None = None
        self._parents: set[str] = set()
        self._day = 0

    def map(self, tickets: list[Ticket] | None = None) -> bool:
        """Returns whether the rows were looked up."""
        desk, tickets = self.desk, tickets or self.desk.table.export()
        rows, key = list(map(desk.table.row, tickets)), list(desk.table.key_columns)
        redo, fresh = self.chance.choices([(False, False), (True, False), (False, True)], [7, 2, 1])[0]
        outcome = desk.attempt(
            f"map({rows}, key={key}, redo={redo}, fresh={fresh})",
            lambda: desk.pipeline.map(rows, live=True, key=key, concurrency=1, redo=redo, fresh=fresh),
        )
        if (batch := batch_of(outcome)) is None:
            return False
        self.oracle.counts["maps with redo" if redo else "maps with fresh" if fresh else "plain maps"] += 1
        return self._look_at(Mapped(batch, [replace(ticket) for ticket in tickets]), is_new=True)

    def each(self, tickets: list[Ticket] | None = None) -> bool:
        """Returns whether the items were looked up. A parent under yesterday's key may be found again instead."""
        self._day += bool(tickets) or self.chance.random() < 0.7
        desk, tickets, key = self.desk, tickets or self.desk.table.export(), f"day {self._day}"
        data = {"region": REGION, "rows": list(map(desk.table.row, tickets))}
        parent = desk.attempt(
            f"each({data['rows']}, key={desk.defined['pipelines'][-1]['steps'][0]['key']}) for {key}",
            lambda: desk.project.pipeline(PARENT).run(data, live=True, key=key),
        )
        if isinstance(parent, KeyboardInterrupt):
            parent = desk.run(interrupted_run(desk.project, PARENT))
        if not isinstance(parent, na.Run):
            return False
        is_new = parent.id not in self._parents
        self._parents.add(parent.id)
        self.oracle.counts["parents"] += is_new
        for card in desk.open_cards():  # A parent that is superseded closes its items.
            desk.look_at(card.run)
        return self._look_at(Mapped(parent, [replace(ticket) for ticket in tickets]), is_new)

    def map_with_no_key(self) -> None:
        desk = self.desk
        if desk.definitions.can_write:
            rows = list(map(desk.table.row, desk.table.export()))
            outcome = desk.attempt("map with no key", lambda: desk.pipeline.map(rows, live=True))
            if not isinstance(outcome, na.UsageError | na.ProjectError):
                raise Violation("not refused: a live map that can write, with no key")

    def trial(self) -> None:
        desk, ticket = self.desk, self.desk.table.pick()
        row, pipeline = desk.table.row(ticket), desk.pipeline
        if self.chance.random() < 0.5:
            key = self.chance.choice([list(desk.table.key_columns), None])
            desk.attempt(f"map([{row}], key={key}, trial=True)", lambda: pipeline.map([row], True, key, trial=True))
        else:
            value = desk.table.key_of(ticket)
            desk.attempt(f"run({row}, key={value!r}, trial=True)", lambda: pipeline.run(row, True, value, trial=True))
        desk.judge_calls({})
        for card in desk.open_cards():
            if desk.run(card.run).status != "waiting":
                raise Violation(f"lost: a trial has closed the request of {desk.label(card.run)}")

    def decide_a_batch(self) -> None:
        if not (mapped := self.latest) or (batch := mapped.batch) is None or (answers := batch.pending).empty:
            return
        for row in zip(*(answers[name].tolist() for name in ("run_id", "request", "step", "writes")), strict=True):
            self.desk.see(*row)
        words = [self.chance.choice(["approve"] * 6 + ["edit", "adjust", "skip", "skip", ""]) for _ in answers.index]
        edit = {"reply": f"Edit {len(self.desk.moves)}."}
        answers["decision"] = ["approve" if word == "edit" else word or None for word in words]
        answers["note"] = ["Not like this." if word in ("adjust", "skip") else None for word in words]
        if "edit" in words:
            answers.loc[[word == "edit" for word in words], "ai_output.reply"] = edit["reply"]
        outcome = self.desk.attempt(f"decide the batch: {words}", lambda: batch.decide(answers))
        if not isinstance(outcome, na.DecisionError | na.UsageError):
            self.oracle.counts["batch decisions"] += 1
            for request, word in zip(answers["request"], words, strict=True):
                if word in ("approve", "edit"):
                    self.oracle.approved(self.desk.cards[request], edit if word == "edit" else None)
                elif word:
                    self.oracle.declined(self.desk.cards[request], word)
        self._look_at(mapped)

    def resume_a_batch(self) -> None:
        """On a parent, `again` is said of each item that has stopped."""
        if not (mapped := self.latest):
            return
        again = isinstance(mapped.source, na.Run) and self.chance.random() < 0.5
        for run_id in [row.run for row in rows_of(mapped.batch) if row.run] if again else []:
            self.oracle.said_again(run_id, self.desk.writes_that_stopped(run_id))
        self.desk.attempt(f"resume the batch, again={again}", lambda: mapped.source.resume(again=again))
        self._look_at(mapped)

    def _look_at(self, mapped: Mapped, is_new: bool = False) -> bool:
        self.latest, rows = mapped, rows_of(mapped.batch)
        adopt(self.desk, rows, mapped.tickets)
        if isinstance(mapped.source, na.Run):
            self.desk.items.update(row.run for row in rows if row.run)
        self.desk.judge_calls({row.ticket: row.run for row in rows})
        look_at_rows(self.desk, rows, mapped.tickets if is_new else ())
        return bool(rows)
