"""What all the moves of one sequence share: the project, the oracle, and the list of what was done."""

from __future__ import annotations

import random
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

import notebook_agent as na
from support.random_jobs.definitions import AGENT, Definitions, Table
from support.random_jobs.oracle import Card, Json, Oracle, Violation, Write
from support.random_jobs.world import Model, Writes

CONFIG = """\
pipelines: []
models:
  only: {model: example, max_tokens: 100, cost_per_1k_input: 0.001, cost_per_1k_output: 0.005}
"""


class Desk:
    def __init__(self, seed: int, folder: Path) -> None:
        self.chance = random.Random(seed)
        self.definitions, self.table = Definitions(self.chance), Table(self.chance)
        self.writes, self.oracle = Writes(self.chance), Oracle()
        self.moves = [f"define a pipeline of the shape {self.definitions.shape!r}"]
        self.run_ids: list[str] = []
        self.cards: dict[str, Card] = {}
        self._folder, self._model = folder, Model(self.chance)
        (folder / "config.yaml").write_text(CONFIG)
        self.load()

    def load(self) -> None:
        self.project = na.load(self._folder, client=self._model.client)
        self.project.define(functions=self.writes.functions(), agents=[{"name": AGENT, "tools": ["log", "refund"]}])
        self.definitions.define_skill(self.project)
        self.definitions.define_pipeline(self.project)
        self.handles: dict[str, na.Run] = {}

    def run(self, run_id: str) -> na.Run:
        if run_id not in self.handles:
            opened = self.project.open(run_id)
            assert isinstance(opened, na.Run)
            self.handles[run_id] = opened
        return self.handles[run_id]

    def label(self, run_id: str) -> str:
        return f"run {self.run_ids.index(run_id)}"

    def note(self, outcome: str) -> None:
        self.moves.append(f"    {outcome}")

    def attempt(self, move: str, action: Callable[[], object]) -> object:
        """Make a move. Returns its result, or else the product's error or the interrupt that ended it."""
        self.moves.append(move)
        try:
            return action()
        except (na.Error, KeyboardInterrupt) as error:
            if isinstance(error, KeyboardInterrupt) and not self.writes.has_interrupted():
                raise
            self.note(f"{type(error).__name__}: {str(error)[:100]!r}")
            return error

    def began(self, run_id: str, job: Hashable, supersedes: bool = True) -> None:
        if run_id in self.run_ids:
            self.oracle.counts["reopened runs"] += 1
            return
        for older in self.oracle.waiting_runs(job) if supersedes else []:
            if self.run(older).status != "skipped":
                raise Violation(f"{self.label(older)} is {self.run(older).status} after a new run of its job")
            self.oracle.saw_no_request(older)
            self.oracle.counts["supersessions"] += 1
        self.run_ids.append(run_id)
        self.oracle.began(run_id, job)

    def judge_calls(self, run_of: Callable[[Write], str]) -> None:
        for call in self.writes.take_calls():
            self.note(f"CALL {call.write.action}({call.write.args}){'' if call.returned else ' did not return'}")
            self.oracle.called(run_of(call.write), call)

    def look_at(self, run_id: str) -> None:
        run = self.run(run_id)
        if request := run.pending:
            self.see(run_id, request.id, request.step, request.writes)
        else:
            self.oracle.saw_no_request(run_id)
            self.note(f"{self.label(run_id)} is {run.status} {(run.error or '')[:100]}")

    def see(self, run_id: str, request_id: str, step: str, writes: Iterable[Json]) -> None:
        shown = tuple(Write(write["action"], write["args"]) for write in writes)
        card = Card(run_id, request_id, self.definitions.places[step], shown)
        if request_id not in self.cards:
            self.oracle.counts["re-asks"] += self.oracle.has_approved_any(card)
            self.oracle.counts["requests of a removed gate"] += not self.definitions.step_named(step).is_present
        self.cards[request_id] = card
        self.oracle.saw(card)
        self.note(f"{self.label(run_id)} asks at {step} about {[write.name for write in shown]}")
