"""What a person does with batches. Their rows are runs, so the moves of single runs reach them too."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import pandas as pd

import notebook_agent as na
from support.random_jobs.definitions import PIPELINE
from support.random_jobs.desk import Desk
from support.random_jobs.run_moves import RowJob


@dataclass
class Mapped:
    """A batch, the job of each ticket in it, and its `pending` as it was when the person last looked."""

    batch: na.Batch
    jobs: dict[str, Hashable]
    pending: pd.DataFrame


class BatchMoves:
    def __init__(self, desk: Desk) -> None:
        self.desk, self.chance, self.oracle = desk, desk.chance, desk.oracle
        self.latest: Mapped | None = None

    def map(self) -> None:
        desk, key = self.desk, "ticket" if self.chance.random() < 0.7 else None
        rows = [desk.table.row(ticket) for ticket in desk.table.tickets]
        jobs = {
            ticket.key: ticket.job(ticket.key) if key else RowJob(repr(row))
            for ticket, row in zip(desk.table.tickets, rows, strict=True)
        }
        frame, pipeline = pd.DataFrame(rows, dtype=object), desk.project.pipeline(PIPELINE)
        fresh = self.chance.random() < 0.2
        outcome = desk.attempt(
            f"map({rows}, key={key}, fresh={fresh})",
            lambda: pipeline.map(frame, live=True, key=key, concurrency=1, fresh=fresh),
        )
        batch = outcome.run if isinstance(outcome, na.RunFailed) else outcome
        if isinstance(batch, na.Batch):
            self.oracle.counts["batches with a key" if key else "batches with no key"] += 1
            self._look_at(batch, jobs)

    def decide(self) -> None:
        if (mapped := self.latest) is None or mapped.pending.empty:
            return self.map()
        answers = mapped.pending.copy()
        words = [self.chance.choice(["approve"] * 6 + ["edit", "adjust", "skip", ""]) for _ in answers.index]
        edit = {"reply": f"Edit {len(self.desk.moves)}."}
        answers["decision"] = ["approve" if word == "edit" else word or None for word in words]
        answers["note"] = ["Not like this." if word in ("adjust", "skip") else None for word in words]
        answers.loc[[word == "edit" for word in words], "ai_output.reply"] = edit["reply"]
        outcome = self.desk.attempt(f"decide the batch: {words}", lambda: mapped.batch.decide(answers))
        if not isinstance(outcome, na.DecisionError | na.UsageError):
            self.oracle.counts["batch decisions"] += 1
            for request, word in zip(answers["request"], words, strict=True):
                if word in ("approve", "edit"):
                    self.oracle.approved(self.desk.cards[request], edit if word == "edit" else None)
                elif word:
                    self.oracle.declined(self.desk.cards[request])
        self._look_at(mapped.batch, mapped.jobs)

    def resume(self) -> None:
        if mapped := self.latest:
            self.desk.attempt("resume the batch", mapped.batch.resume)
            self._look_at(mapped.batch, mapped.jobs)

    def _look_at(self, batch: na.Batch, jobs: dict[str, Hashable]) -> None:
        run_ids = zip(jobs, batch.frame["run_id"], strict=True)
        runs = {ticket: run_id for ticket, run_id in run_ids if isinstance(run_id, str)}
        for ticket, run_id in runs.items():
            self.desk.began(run_id, jobs[ticket])
        self.desk.judge_calls(lambda write: runs[write.args["ticket"]])
        self.latest = Mapped(batch, jobs, batch.pending)
        for run_id in runs.values():
            self.oracle.saw_no_request(run_id)
        for row in self.latest.pending.to_dict("records"):
            self.desk.see(row["run_id"], row["request"], row["step"], row["writes"])
