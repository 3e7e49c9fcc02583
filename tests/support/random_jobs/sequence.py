"""One seed's sequence of moves, over a real store."""

from __future__ import annotations

import io
import os
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

from support.random_jobs.batch_moves import BatchMoves
from support.random_jobs.chat_moves import ChatMoves
from support.random_jobs.desk import Desk
from support.random_jobs.oracle import Violation
from support.random_jobs.run_moves import RunMoves

# On a disk, waiting for the store's commits would take longer than all the rest.
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


@dataclass(frozen=True)
class Outcome:
    seed: int
    moves: list[str]
    counts: Counter[str]
    failure: str | None

    def report(self) -> str:
        return "\n".join([f"Seed {self.seed}:", *self.moves, self.failure or "No failure."])


class Person:
    """Has a habit of runs, batches or chats, so that the moves of a short sequence meet each other's effects."""

    def __init__(self, desk: Desk) -> None:
        self.desk, self.chance = desk, desk.chance
        self.runs, self.batches, self.chats = RunMoves(desk), BatchMoves(desk), ChatMoves(desk)
        self.habit = self.chance.choices(["runs", "batches", "chats"], weights=[5, 2, 1.5])[0]
        self.begin = self.batches.map if self.habit == "batches" else self.runs.begin

    def work(self) -> None:
        runs, batches, chats = self.runs, self.batches, self.chats
        in_batches, in_chats = 3 if self.habit == "batches" else 0.05, 12 if self.habit == "chats" else 0.05
        weights: dict[Callable[[], None], float] = {
            self.begin: 2,
            runs.decide: 5,
            runs.approve_to_the_end: 2,
            runs.step: 3,
            runs.resume: 1,
            runs.resume_again: 2.5,
            runs.resolve: 1.5,
            runs.fork: 1.5,
            runs.answer_a_stale_request: 1,
            batches.decide: in_batches * 1.5,
            batches.resume: in_batches * 0.3,
            chats.send: in_chats,
            chats.answer: in_chats * 1.5,
            chats.resolve: in_chats * 0.5,
            self.edit: 4,
            self.get_round_the_gates: 1.5,
            self.edit_between_approval_and_write: 2,
            self.lend_a_key: 0.7,
            self.restart: 1,
        }
        self.chance.choice([self.begin, self.begin, self.get_round_the_gates])()
        for move in self.chance.choices(list(weights), list(weights.values()), k=self.chance.randint(10, 16)):
            move()
            if self.desk.writes.take_calls():
                raise Violation("a write ran in a move that gave back no run")

    def edit(self) -> None:
        self.change_a_thing_or_two()
        self.chance.choice([self.begin, self.do_a_job, self.runs.step_to_the_end, self.runs.resume])()

    def edit_between_approval_and_write(self) -> None:
        self.runs.begin(stepped=True)
        run = self.desk.run(self.desk.run_ids[-1])
        self.runs.step_and_approve(run)
        self.change_a_thing_or_two()
        self.runs.step_and_approve(run)

    def get_round_the_gates(self) -> None:
        """Leave a request open, and run the job again with no gate in its way."""
        definitions = self.desk.definitions
        self.begin()
        self.desk.moves += [definitions.disable_the_gates(), definitions.rename()]
        self.change_a_thing_or_two()
        self.do_a_job()
        self.desk.moves.append(definitions.restore_the_gates())
        definitions.define_pipeline(self.desk.project)

    def change_a_thing_or_two(self) -> None:
        definitions, table = self.desk.definitions, self.desk.table
        edits = {
            definitions.reword: 2,
            definitions.rename: 4,
            definitions.remove_or_add: 4,
            definitions.change_a_condition: 2,
            definitions.change_an_argument: 3,
            table.retype: 2,
            table.add_a_column: 1,
            table.reuse_a_key: 1,
        }
        for edit in self.chance.choices(list(edits), list(edits.values()), k=self.chance.randint(1, 2)):
            self.desk.moves.append(edit())
            if edit == definitions.reword:
                definitions.define_skill(self.desk.project)
        definitions.define_pipeline(self.desk.project)

    def do_a_job(self) -> None:
        self.begin()
        self.runs.approve_to_the_end()

    def lend_a_key(self) -> None:
        """Do another job under a key, and then go back to the job that had it."""
        before = replace(self.desk.table.tickets[0])
        self.desk.moves.append(self.desk.table.reuse_a_key())
        self.do_a_job()
        self.desk.table.tickets[0] = before
        self.desk.moves.append(f"go back to {self.desk.table.row(before)}")
        self.desk.moves.append(self.desk.table.add_a_column())
        self.do_a_job()

    def restart(self) -> None:
        self.desk.moves.append("load the project afresh")
        self.desk.oracle.counts["fresh loads"] += 1
        self.desk.load()
        self.batches.latest = None
        self.chats.reopen()

    def count_writes_not_made(self) -> None:
        for run_id in self.desk.run_ids:
            shown = repr(self.desk.run(run_id))
            self.desk.oracle.counts["deduplicated writes"] += shown.count("deduplicated")
            self.desk.oracle.counts["writes held back"] += "different arguments" in shown


def play(seed: int) -> Outcome:
    """Play a seed in a new folder. An exception that is no `na.Error` is a failure too."""
    unread, failure = io.StringIO(), None
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder, redirect_stdout(unread), redirect_stderr(unread):
        desk = Desk(seed, Path(folder))
        try:
            person = Person(desk)
            person.work()
            person.count_writes_not_made()
        except Violation as violation:
            failure = str(violation)
        except Exception:
            failure = traceback.format_exc()
    return Outcome(seed, desk.moves, desk.oracle.counts, failure)
