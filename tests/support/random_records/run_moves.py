"""What a person does with single runs."""

from __future__ import annotations

from collections.abc import Callable

import notebook_agent as na
from support.random_records.desk import BROKEN, Desk
from support.random_records.oracle import Account, Card
from support.random_records.results import interrupted_run

WORDS = ["approve", "approve", "edit", "adjust", "skip", "skip"]


class RunMoves:
    def __init__(self, desk: Desk) -> None:
        self.desk, self.chance, self.oracle = desk, desk.chance, desk.oracle

    def run(self, stepped: bool = False) -> na.Run | None:
        desk, ticket = self.desk, self.desk.table.pick()
        has_key = self.chance.random() < (0.6 if desk.definitions.once else 0.9)
        row, key, pipeline = desk.table.row(ticket), desk.table.key_of(ticket) if has_key else None, desk.pipeline
        begin = pipeline.start if stepped or self.chance.random() < 0.15 else pipeline.run
        run = desk.attempt(f"{begin.__name__}({row}, key={key!r})", lambda: begin(row, live=True, key=key))
        if isinstance(run, KeyboardInterrupt):
            run = desk.run(interrupted_run(desk.project, pipeline.name))
        if not isinstance(run, na.Run):
            return None
        desk.handles[run.id] = run
        self.oracle.counts["runs with no key"] += not has_key
        desk.began(run.id, ticket, record=None if has_key else f"run {len(desk.moves)}")
        self._look_at(run)
        return run

    def go_back_to(self, run: na.Run) -> None:
        """Take up an older run, or a fork of it, and approve what it asks."""
        if self.chance.random() < 0.5:
            self._fork(run)
        else:
            self._drive(run, "resume()", run.resume)
        self.approve_to_the_end()

    def fork(self) -> None:
        if run := self._pick():
            self._fork(run)

    def _fork(self, run: na.Run) -> None:
        desk, parent = self.desk, self.oracle.runs[run.id]
        at = self.chance.choice(desk.definitions.present).name
        fork = desk.attempt(f"fork {desk.label(run.id)} at {at}", lambda: run.fork(at))
        if not isinstance(fork, na.Run):
            return
        account = Account(parent.record, parent.ticket, parent.used, desk.definitions.unconditional_writes())
        if parent.record != parent.ticket:  # With no key it is a new record, which takes over the earlier results.
            account.record = f"fork {len(desk.moves)}"
            account.owes = desk.definitions.unconditional_writes(desk.definitions.places[at])
        desk.add(fork.id, account)
        self._look_at(fork)
        if self.chance.random() < 0.7:
            self._drive(fork, "resume()", fork.resume)

    def decide(self) -> None:
        if cards := self.desk.open_cards():
            self._answer(self.chance.choice(cards[-3:]), self.chance.choice(WORDS))
        else:
            self.run()

    def approve_to_the_end(self) -> None:
        """Approve the newest request, and those that follow it in its run."""
        newest = [card.run for card in self.desk.open_cards()][-1:]
        for run_id in newest * 3:
            if request := self.oracle.runs[run_id].waits_on:
                self._answer(self.desk.cards[request], "approve")

    def step_to_the_end(self) -> None:
        """Take a run through the definitions as they are now, and approve what it asks."""
        if run := self._pick("completed", "ready", "failed"):
            for _ in range(3):
                if not self.step_and_approve(run):
                    break

    def step_and_approve(self, run: na.Run) -> bool:
        """Step towards the last step. Returns whether there was a request on the way."""
        last = self.desk.definitions.present[-1].name
        self._drive(run, f"step({last})", lambda: run.step(last))
        if request := self.oracle.runs[run.id].waits_on:
            self._answer(self.desk.cards[request], "approve")
        return bool(request)

    def answer_a_stale_request(self) -> None:
        if cards := [card for card in self.desk.cards.values() if not self.oracle.is_current(card)]:
            self.oracle.counts["stale requests"] += 1
            self._answer(self.chance.choice(cards), self.chance.choice(WORDS))

    def step(self) -> None:
        again = self.chance.random() < 0.4
        if not (run := self._pick("completed", "failed") if again else self._pick()):
            return
        steps = self.desk.definitions.present
        step = self.chance.choice([*steps, steps[-1], steps[-1]])

        is_heard = run.status != "in_doubt"  # Until it is resolved, a run takes no step, and so is not rewound.

        def account_for_again(outcome: object) -> None:
            is_refused = isinstance(outcome, na.ProjectError | na.UsageError | na.DecisionError)
            is_about_the_parent = is_refused and str(outcome).startswith("That is recorded")
            if again and is_heard and (is_about_the_parent or not is_refused):
                self.oracle.said_again(run.id, step.writes)
                self.oracle.rewound(run.id, self.desk.definitions.places[step.name] - step.is_gate)

        self._drive(run, f"step({step.name}, again={again})", lambda: run.step(step.name, again), account_for_again)

    def resume(self) -> None:
        if run := self._pick("ready", *BROKEN):
            self._drive(run, "resume()", run.resume)

    def reopen(self) -> None:
        if run := self._pick("skipped"):
            self._drive(run, "reopen()", run.reopen)
            self.oracle.counts["requests after reopen"] += bool(self.oracle.runs[run.id].waits_on)

    def resume_again(self) -> None:
        if run := self._pick(*BROKEN):
            self.oracle.said_again(run.id, self.desk.writes_that_stopped(run.id))
            self._drive(run, "resume(again=True)", lambda: run.resume(again=True))

    def resolve(self) -> None:
        if not (run := self._pick(*BROKEN)):
            return
        done = self.chance.random() < 0.5

        def account_for_it(outcome: object) -> None:
            if not isinstance(outcome, na.DecisionError):
                self.oracle.counts["resolutions"] += 1
                self.oracle.resolved(run.id, done)

        self._drive(run, f"resolve(done={done})", lambda: run.resolve(done=done), account_for_it)

    def _answer(self, card: Card, word: str) -> None:
        run = self.desk.run(card.run)
        edit = {"reply": f"Edit {len(self.desk.moves)}."} if word == "edit" else None

        def answer() -> na.Run:
            if word in ("approve", "edit"):
                return run.approve(edit, request=card.id)
            return (run.adjust if word == "adjust" else run.skip)("Not like this.", request=card.id)

        def account_for_it(outcome: object) -> None:
            if isinstance(outcome, na.DecisionError):
                return
            self.oracle.counts[f"decisions to {word}"] += 1
            if word in ("approve", "edit"):
                self.oracle.approved(card, edit)
            else:
                self.oracle.declined(card, word)

        self._drive(run, word if self.oracle.is_current(card) else f"{word} a stale request", answer, account_for_it)

    def _drive(
        self, run: na.Run, move: str, action: Callable[[], object], account: Callable[[object], None] | None = None
    ) -> None:
        """The oracle hears what the person said, then the calls that followed, and then what the run shows."""
        outcome = self.desk.attempt(f"{self.desk.label(run.id)}: {move}", action)
        if account:
            account(outcome)
        self._look_at(run)

    def _look_at(self, run: na.Run) -> None:
        self.desk.judge_run(run.id, self.desk.world.take_calls())

    def _pick(self, *statuses: str) -> na.Run | None:
        """A recent run, with one of these statuses if there is any."""
        recent = [self.desk.run(run_id) for run_id in self.desk.run_ids[-5:]]
        fitting = [run for run in recent if statuses and run.status in statuses]
        return self.chance.choice(fitting or recent[-3:]) if recent else None
