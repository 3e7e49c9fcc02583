"""The rules of a record, judged from what a person saw and decided, and from the calls that the writes got.

1. A record makes each write once, unless a person says `again`. A write with `once` does so for each ticket.
2. A write that a request of the record has stood before needs a current approval of exactly that write.
3. No write is lost: what reports "completed" has made its writes, and a row stands for the values that it has now.

This module imports nothing from the product. It knows a record by its ticket, and a write by what it does, so no key,
cell or name that changes can mislead it as it might the product.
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

    @property
    def ticket(self) -> int:
        return int(float(self.args["ticket"]))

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
class Account:
    """What is known of one run, or of one message in a chat."""

    record: Hashable
    ticket: int
    used: Hashable = None  # The values of its input that the pipeline uses.
    owes: set[str] = field(default_factory=set)  # The unconditional writes that its pipeline has had all along.
    chat: str | None = None
    waits_on: str | None = None
    approvals: list[Approval] = field(default_factory=list)
    may_repeat: set[str] = field(default_factory=set)
    endings: set[str] = field(default_factory=set)  # "completed", and "skipped" if a person did that.


@dataclass(eq=False)
class Attempt:
    """A call of a write. One that did not return may have happened, until a person says which."""

    by: Account
    name: str
    is_settled: bool


class Oracle:
    def __init__(self, once: Iterable[str] = ()) -> None:
        self.runs: dict[str, Account] = {}
        self.guarded: defaultdict[Hashable, set[str]] = defaultdict(set)  # By record.
        self.counts: Counter[str] = Counter()
        self._once = set(once)
        self._attempts: list[Attempt] = []

    # The rules.

    def called(self, run: str | None, call: Call) -> None:
        if run is None:
            raise Violation(f"written by a trial, or by no run that was driven: {call.write}")
        account = self.runs[run]
        self._require_first_time(account, call.write)
        self._require_approval(account, call.write)
        self._attempts.append(Attempt(account, call.write.name, call.returned))
        self.counts["writes"] += 1
        self.counts["writes that did not return"] += not call.returned
        self.counts["writes with once"] += call.write.name in self._once

    def _require_first_time(self, account: Account, write: Write) -> None:
        in_chat = [each for each in self._attempts if account.chat and each.by.chat == account.chat]
        raised = [each for each in in_chat if each.name == write.name and not each.is_settled]
        if raised or self._tries(account, write.name):
            if write.name not in account.may_repeat:
                raise Violation(f"written twice: {write}, in the record {account.record}")
            self.counts["repeats that a person asked for"] += 1
        account.may_repeat.discard(write.name)

    def _require_approval(self, account: Account, write: Write) -> None:
        if write.action != NEEDS_CONFIRMATION and write.name not in self.guarded[account.record]:
            self.counts["writes that no request stood before"] += 1
            return
        approved = [each.write for each in account.approvals]
        if not any(each.covers(write) for each in approved):
            raise Violation(f"unapproved: {write}. The run's current approvals are {approved}")
        self.counts["confirmed tool calls" if write.action == NEEDS_CONFIRMATION else "approved writes"] += 1

    def saw_completed(self, run: str) -> None:
        account = self.runs[run]
        if "completed" in account.endings:
            return
        for name in sorted(account.owes):
            if not any(each.is_settled for each in self._tries(account, name)):
                raise Violation(f"lost: a run has completed, and the record {account.record} has not made {name}")
        account.endings.add("completed")
        self.counts["completed runs"] += 1

    def saw_row(self, record: Hashable, used: Hashable, run: str | None, status: str) -> None:
        """A row that has just been mapped. It names no run if that is erased. An expiry is no ending."""
        runs = [self.runs[run]] if run else [each for each in self.runs.values() if each.record == record]
        alike = [each for each in runs if (each.record, each.used) == (record, used)]
        if status == "waiting" and not alike:
            raise Violation(f"lost: the row of {record} has {used}, and waits with other values")
        if status in ("completed", "skipped") and not any(status in each.endings for each in alike):
            raise Violation(f"lost: the row of {record} is {status}, but no run with {used} was, or nobody said so")

    def _tries(self, account: Account, name: str) -> list[Attempt]:
        def is_shared(other: Account) -> bool:
            return other.record == account.record or (name in self._once and other.ticket == account.ticket)

        return [each for each in self._attempts if each.name == name and is_shared(each.by)]

    # What a person saw.

    def saw(self, card: Card, unshown: Iterable[str] = ()) -> None:
        """`unshown` are the writes past the next gate, which the request stands before too."""
        account = self.runs[card.run]
        account.waits_on = card.id
        self.guarded[account.record].update(unshown, (write.name for write in card.writes))

    def saw_no_request(self, run: str) -> None:
        self.runs[run].waits_on = None

    def is_current(self, card: Card) -> bool:
        return self.runs[card.run].waits_on == card.id

    def unsettled(self, run: str) -> list[Attempt]:
        return [each for each in self._attempts if each.by is self.runs[run] and not each.is_settled]

    # What a person did.

    def redefined(self, writes: Iterable[str]) -> None:
        for account in self.runs.values():
            account.owes.intersection_update(writes)

    def let_requests_expire(self) -> None:
        for run in self.runs:
            self.saw_no_request(run)

    def approved(self, card: Card, edit: Json | None = None) -> None:
        account = self._answered(card)
        if edit:
            account.approvals.clear()
        for write in card.writes:
            edited = {"ai_output": edit} if edit and "ai_output" in write.args else {}
            account.approvals.append(Approval(card.place, Write(write.action, write.args | edited)))

    def declined(self, card: Card, word: str) -> None:
        """After "skip" or "adjust", no write on the card is approved any longer."""
        account, names = self._answered(card), {write.name for write in card.writes}
        account.approvals = [each for each in account.approvals if each.write.name not in names]
        if word == "skip":
            account.endings.add("skipped")

    def rewound(self, run: str, place: int) -> None:
        """Going back to a step drops the decisions that came after it."""
        account = self.runs[run]
        account.approvals = [each for each in account.approvals if each.place <= place]

    def said_again(self, run: str, names: Iterable[str]) -> None:
        self.runs[run].may_repeat.update(names)

    def resolved(self, run: str, done: bool) -> None:
        """The person has said whether the run's last write that did not return has happened, at any of its tries."""
        unsettled = self.unsettled(run)
        is_action = unsettled and unsettled[-1].name not in (NEEDS_CONFIRMATION, MODEL_GIVES_ARGUMENTS)
        for attempt in [each for each in unsettled if each.name == unsettled[-1].name] if is_action else unsettled[-1:]:
            attempt.is_settled = True
            if not done:
                self._attempts.remove(attempt)
                self.said_again(run, [attempt.name])

    def _answered(self, card: Card) -> Account:
        if not self.is_current(card):
            raise Violation(f"unapproved: a decision was taken for a request that no longer waits: {card}")
        self.saw_no_request(card.run)
        return self.runs[card.run]
