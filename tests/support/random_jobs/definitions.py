"""A pipeline and its table of tickets, and the edits that a person makes to them."""

from __future__ import annotations

import itertools
import random
from collections.abc import Hashable
from dataclasses import dataclass

import notebook_agent as na
from support.random_jobs.oracle import Json

PIPELINE, AGENT = "tickets", "helper"
SPELLINGS: dict[float, list[object]] = {12.5: [12.5, "12.50", "12.5"], 7: [7, 7.0, "7"]}


@dataclass
class Step:
    """`writes` has the oracle's names for what the step may write."""

    name: str
    fields: Json
    writes: tuple[str, ...] = ()
    is_present: bool = True

    @property
    def is_gate(self) -> bool:
        return bool(self.fields["type"] == "approval")


def _gate(name: str) -> Step:
    return Step(name, {"type": "approval"})


def _action(name: str, action: str, to: str = "") -> Step:
    fields = {"type": "deterministic", "action": action, "vars": {"to": to} if to else {}}
    return Step(name, fields, (f"{action} to {to}" if to else action,))


def _steps(shape: str) -> list[Step]:
    agent = Step("assist", {"type": "agent", "agent": AGENT}, ("log", "refund"))
    rest = {
        "two gates": [_action("bill", "charge"), _gate("second"), _action("answer", "send")],
        "shared action": [_action("tell", "mail", to="customer"), _action("copy", "mail", to="manager")],
        "agent step": [agent, _action("bill", "charge")],
    }
    return [Step("draft", {"type": "ai", "skill": "reply"}), _gate("review"), *rest[shape]]


class Definitions:
    """Steps keep their order and never swap names, so any name that a step has had gives its place."""

    def __init__(self, chance: random.Random) -> None:
        self._chance, self._versions = chance, itertools.count(1)
        self.shape = chance.choice(["two gates", "shared action", "agent step"])
        self.steps = _steps(self.shape)
        self.places = {step.name: place for place, step in enumerate(self.steps)}
        self._wording = self._footer = 0

    @property
    def present(self) -> list[Step]:
        return [step for step in self.steps if step.is_present]

    def step_named(self, name: str) -> Step:
        return self.steps[self.places[name]]

    def define_skill(self, project: na.Project) -> None:
        prompt = f"Answer {{{{ticket}}}} about {{{{topic}}}}. Wording {self._wording}."
        project.define(skills=[{"name": "reply", "prompt": prompt, "output_schema": {"reply": {"type": "string"}}}])

    def define_pipeline(self, project: na.Project) -> None:
        project.define(pipelines=[{"name": PIPELINE, "steps": [self._as_json(step) for step in self.present]}])

    def reword(self) -> str:
        self._wording = next(self._versions)
        return "reword the prompts"

    def change_an_argument(self) -> str:
        self._footer = next(self._versions)
        return "change the footer"

    def rename(self) -> str:
        step = self._chance.choice(self.present)
        old, step.name = step.name, f"{step.name.partition('_')[0]}_{next(self._versions)}"
        self.places[step.name] = self.places[old]
        return f"rename {old} to {step.name}"

    def remove_or_add(self) -> str:
        step = self._chance.choice([*self.steps[1:], *(step for step in self.steps if not step.is_present)])
        step.is_present = not step.is_present
        return f"{'add' if step.is_present else 'remove'} {step.name}"

    def change_a_condition(self) -> str:
        gate = self._chance.choice([step for step in self.steps if step.is_gate])
        gate.fields["when"] = self._chance.choice(["topic == 'none'", "topic == 'billing'", "topic != 'none'"])
        return f"ask at {gate.name} when {gate.fields['when']}"

    def disable_the_gates(self) -> str:
        removes = self._chance.random() < 0.5
        for gate in (step for step in self.steps if step.is_gate):
            if removes:
                gate.is_present = False
            else:
                gate.fields["when"] = "topic == 'none'"
        return "remove the gates" if removes else "give the gates a false condition"

    def restore_the_gates(self) -> str:
        for gate in (step for step in self.steps if step.is_gate):
            gate.is_present = True
            gate.fields.pop("when", None)
        return "put the gates back, with no condition"

    def _as_json(self, step: Step) -> Json:
        fields = {"name": step.name} | step.fields
        if fields["type"] == "agent":
            fields["prompt"] = f"Help with {{{{ticket}}}}. Wording {self._wording}."
        if fields.get("action") in ("send", "mail"):
            fields["vars"] = fields["vars"] | {"footer": f"Footer {self._footer}."}
        return fields


@dataclass
class Ticket:
    """A row. `amount` is its value, and `cell` is how the table now spells that."""

    key: str
    topic: str = "billing"
    amount: float = 12.5
    cell: object = 12.5

    def job(self, key: str) -> Hashable:
        return (key, self.topic, self.amount)


class Table:
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self.tickets = [Ticket("T-1"), Ticket("T-2", "login", 7, 7)]
        self._added: Json = {}

    def pick(self) -> Ticket:
        return self._chance.choices(self.tickets, weights=[4, 1])[0]

    def row(self, ticket: Ticket) -> Json:
        return {"ticket": ticket.key, "topic": ticket.topic, "amount": ticket.cell} | self._added

    def retype(self) -> str:
        for ticket in self.tickets:
            ticket.cell = self._chance.choice(SPELLINGS[ticket.amount])
        return f"retype the amounts as {[ticket.cell for ticket in self.tickets]}"

    def add_a_column(self) -> str:
        self._added[f"column_{len(self._added)}"] = "more"
        return "add a column"

    def reuse_a_key(self) -> str:
        ticket = self.tickets[0]
        if self._chance.random() < 0.3:
            ticket.topic = "login" if ticket.topic == "billing" else "billing"
        else:
            ticket.cell = ticket.amount = 7 if ticket.amount == 12.5 else 12.5
        return f"reuse a key for {self.row(ticket)}"
