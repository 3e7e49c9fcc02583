"""What a person does with single runs."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import notebook_agent as na
from support.random_jobs.definitions import PIPELINE
from support.random_jobs.desk import Desk
from support.random_jobs.oracle import Card

BROKEN = ("failed", "in_doubt")
WORDS = ["approve"] * 4 + ["edit", "adjust", "skip"]


@dataclass(frozen=True)
class OwnJob:
    """The job of a run that has no key."""

    run: str


@dataclass(frozen=True)
class RowJob:
    """The job of a batch's row that has no key."""

    row: str


class RunMoves:
    def __init__(self, desk: Desk) -> None:
        self.desk, self.chance, self.oracle = desk, desk.chance, desk.oracle

    def begin(self, stepped: bool = False) -> None:
        desk, ticket = self.desk, self.desk.table.pick()
        row, key = desk.table.row(ticket), ticket.key if self.chance.random() < 0.85 else None
        pipeline = desk.project.pipeline(PIPELINE)
        begin = pipeline.start if stepped or self.chance.random() < 0.15 else pipeline.run
        outcome = desk.attempt(f"{begin.__name__}({row}, key={key})", lambda: begin(row, live=True, key=key))
        if isinstance(outcome, KeyboardInterrupt):
            outcome = desk.run(self._interrupted_run())
        if isinstance(outcome, na.Run):
            self._adopt(outcome, ticket.job(key) if key else OwnJob(outcome.id), supersedes=True)

    def fork(self) -> None:
        if not (run := self._pick()):
            return
        at, job = self.chance.choice(self.desk.definitions.present).name, self.oracle.runs[run.id].job
        fork = self.desk.attempt(f"fork {self.desk.label(run.id)} at {at}", lambda: run.fork(at))
        if isinstance(fork, na.Run):
            self.oracle.counts["forks"] += 1
            self._adopt(fork, OwnJob(fork.id) if isinstance(job, OwnJob | RowJob) else job, supersedes=False)
            if self.chance.random() < 0.7:
                self._drive(fork, "resume()", fork.resume)

    def decide(self) -> None:
        if cards := [card for card in self.desk.cards.values() if self.oracle.is_current(card)]:
            self._answer(self.chance.choice(cards[-3:]), self.chance.choice(WORDS))
        else:
            self.begin()

    def approve_to_the_end(self) -> None:
        """Approve the newest request, and those that follow it in its run."""
        newest = [card.run for card in self.desk.cards.values() if self.oracle.is_current(card)][-1:]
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
            if again and is_heard and not isinstance(outcome, na.ProjectError | na.UsageError | na.DecisionError):
                self.oracle.said_again(run.id, step.writes)
                self.oracle.rewound(run.id, self.desk.definitions.places[step.name] - step.is_gate)

        self._drive(run, f"step({step.name}, again={again})", lambda: run.step(step.name, again), account_for_again)

    def resume(self) -> None:
        if run := self._pick("ready", *BROKEN):
            self._drive(run, "resume()", run.resume)

    def resume_again(self) -> None:
        if run := self._pick(*BROKEN):
            self.oracle.said_again(run.id, self._writes_that_stopped(run))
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
                self.oracle.declined(card)

        self._drive(run, word if self.oracle.is_current(card) else f"{word} a stale request", answer, account_for_it)

    def _drive(
        self, run: na.Run, move: str, action: Callable[[], object], account: Callable[[object], None] | None = None
    ) -> None:
        """The oracle hears what the person said, then the calls that followed, and then what the run shows."""
        outcome = self.desk.attempt(f"{self.desk.label(run.id)}: {move}", action)
        if account:
            account(outcome)
        self.desk.judge_calls(lambda _: run.id)
        self.desk.look_at(run.id)

    def _adopt(self, run: na.Run, job: Hashable, supersedes: bool) -> None:
        self.desk.handles[run.id] = run
        self.desk.began(run.id, job, supersedes)
        self.desk.judge_calls(lambda _: run.id)
        self.desk.look_at(run.id)

    def _pick(self, *statuses: str) -> na.Run | None:
        """A recent run, with one of these statuses if there is any."""
        recent = [self.desk.run(run_id) for run_id in self.desk.run_ids[-5:]]
        fitting = [run for run in recent if statuses and run.status in statuses]
        return self.chance.choice(fitting or recent[-3:]) if recent else None

    def _writes_that_stopped(self, run: na.Run) -> tuple[str, ...]:
        if run.status not in BROKEN:
            return ()
        definitions = self.desk.definitions
        stopped = [name for name in run.trace.query("status in @BROKEN")["step"] if name in definitions.places]
        return definitions.step_named(stopped[-1]).writes if stopped else ()

    def _interrupted_run(self) -> str:
        """An interrupted call returns no run, so find the one that has newly come into doubt."""
        in_doubt = self.desk.project.runs().query("kind == 'pipeline' and status == 'in_doubt'")
        return str(in_doubt.sort_values("updated", kind="stable")["run_id"].iloc[-1])
