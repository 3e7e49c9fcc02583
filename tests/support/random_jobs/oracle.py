"""The two safety rules, judged from what a person saw and decided, and from the calls that the writes got.

This module imports nothing from the product. A *job* is any hashable value that is equal for the runs of one job.
"""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

NEEDS_CONFIRMATION = "refund"
MODEL_GIVES_ARGUMENTS = "log"


class Violation(AssertionError):
    """A safety rule is broken."""


@dataclass(frozen=True)
class Write:
    """A write with its arguments, as a request showed it or as its function got it."""

    action: str
    args: Json

    @property
    def name(self) -> str:
        """What stays the same when steps are renamed. Steps that share an action differ in `to`."""
        return f"{self.action} to {self.args['to']}" if "to" in self.args else self.action

    def covers(self, made: Write) -> bool:
        """Whether approving this write allows that call. As JSON, 7, 7.0 and "7" all differ."""
        names = self.args if self.action == MODEL_GIVES_ARGUMENTS else self.args | made.args
        same = all(json.dumps(self.args.get(name)) == json.dumps(made.args.get(name)) for name in names)
        return self.name == made.name and same


@dataclass(frozen=True)
class Call:
    write: Write
    returned: bool


@dataclass(frozen=True)
class Card:
    """A request as it was on the screen. `place` is the position of the step that asked."""

    run: str
    id: str
    place: int
    writes: tuple[Write, ...]


@dataclass(frozen=True)
class Approval:
    place: int
    write: Write


@dataclass(eq=False)
class Attempt:
    """A call of a write. One that did not return counts as made, until a person says otherwise."""

    run: str
    name: str
    is_settled: bool


@dataclass
class JobAccount:
    shown: set[str] = field(default_factory=set)
    attempts: list[Attempt] = field(default_factory=list)


@dataclass
class RunAccount:
    job: Hashable
    waits_on: str | None = None
    approvals: list[Approval] = field(default_factory=list)
    may_repeat: set[str] = field(default_factory=set)


class Oracle:
    def __init__(self) -> None:
        self.runs: dict[str, RunAccount] = {}
        self.jobs: defaultdict[Hashable, JobAccount] = defaultdict(JobAccount)
        self.counts: Counter[str] = Counter()

    def began(self, run: str, job: Hashable) -> None:
        self.runs.setdefault(run, RunAccount(job))

    def waiting_runs(self, job: Hashable) -> list[str]:
        return [run for run, account in self.runs.items() if account.job == job and account.waits_on]

    def unsettled(self, run: str) -> list[Attempt]:
        return [each for each in self._job(run).attempts if each.run == run and not each.is_settled]

    def saw(self, card: Card) -> None:
        self.runs[card.run].waits_on = card.id
        self._job(card.run).shown.update(write.name for write in card.writes)

    def saw_no_request(self, run: str) -> None:
        self.runs[run].waits_on = None

    def is_current(self, card: Card) -> bool:
        return self.runs[card.run].waits_on == card.id

    def has_approved_any(self, card: Card) -> bool:
        """Whether this run's person has approved a write of the card before, at the same step."""
        before = {each.write.name for each in self.runs[card.run].approvals if each.place == card.place}
        return any(write.name in before for write in card.writes)

    def approved(self, card: Card, edit: Json | None = None) -> None:
        account = self._answered(card)
        if edit:
            account.approvals.clear()
        for write in card.writes:
            edited = {"ai_output": edit} if edit and "ai_output" in write.args else {}
            account.approvals.append(Approval(card.place, Write(write.action, write.args | edited)))

    def declined(self, card: Card) -> None:
        """A skip, a rejection or a call for a rewrite: no write on the card is approved any longer."""
        account, names = self._answered(card), {write.name for write in card.writes}
        account.approvals = [each for each in account.approvals if each.write.name not in names]

    def rewound(self, run: str, place: int) -> None:
        """Going back to a step drops the decisions that came after it."""
        account = self.runs[run]
        account.approvals = [each for each in account.approvals if each.place <= place]

    def said_again(self, run: str, names: Iterable[str]) -> None:
        self.runs[run].may_repeat.update(names)

    def resolved(self, run: str, done: bool) -> None:
        """The person has said whether the run's last call that did not return has happened."""
        for attempt in self.unsettled(run)[-1:]:
            attempt.is_settled = True
            if not done:
                self._job(run).attempts.remove(attempt)
                self.said_again(run, [attempt.name])

    def called(self, run: str, call: Call) -> None:
        self._require_approval(run, call.write)
        self._require_first_time(run, call.write)
        self._job(run).attempts.append(Attempt(run, call.write.name, call.returned))
        self.counts["writes"] += 1
        self.counts["writes that did not return"] += not call.returned

    def _require_approval(self, run: str, write: Write) -> None:
        if write.action != NEEDS_CONFIRMATION and write.name not in self._job(run).shown:
            self.counts["writes that no request had shown"] += 1
            return
        approved = [each.write for each in self.runs[run].approvals]
        if not any(each.covers(write) for each in approved):
            raise Violation(f"unapproved: {write}. The run's current approvals are {approved}")
        self.counts["confirmed tool calls" if write.action == NEEDS_CONFIRMATION else "approved writes"] += 1

    def _require_first_time(self, run: str, write: Write) -> None:
        may_repeat = self.runs[run].may_repeat
        if any(each.name == write.name for each in self._job(run).attempts):
            if write.name not in may_repeat:
                raise Violation(f"written twice: {write}, in the job {self.runs[run].job}")
            self.counts["repeats that a person asked for"] += 1
        may_repeat.discard(write.name)

    def _answered(self, card: Card) -> RunAccount:
        if not self.is_current(card):
            raise Violation(f"a decision was taken for a request that no longer waits: {card}")
        self.saw_no_request(card.run)
        return self.runs[card.run]

    def _job(self, run: str) -> JobAccount:
        return self.jobs[self.runs[run].job]
