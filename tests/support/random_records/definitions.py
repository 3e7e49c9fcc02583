"""A pipeline, a parent that runs it for each ticket, and the edits that a person makes to them."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass

from support.random_records.oracle import Json

PARENT, AGENT = "morning", "helper"


@dataclass
class Step:
    """`writes` has the oracle's names for what the step may write."""

    name: str
    fields: Json
    writes: tuple[str, ...] = ()
    is_present: bool = True
    was: tuple[str, ...] = ()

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
        self.name = "tickets"
        self.was: tuple[str, ...] = ()
        self.is_renamed_by_hand = False
        self.once = [step.writes[0] for step in self._actions if chance.random() < 0.25]
        self._names_its_parent = chance.random() < 0.5
        self._wording = self._footer = 0

    @property
    def present(self) -> list[Step]:
        return [step for step in self.steps if step.is_present]

    @property
    def can_write(self) -> bool:
        return any(step.writes for step in self.present)

    @property
    def _actions(self) -> list[Step]:
        return [step for step in self.present if "action" in step.fields]

    def unconditional_writes(self, from_place: int = 0) -> set[str]:
        return {step.writes[0] for step in self._actions if self.places[step.name] >= from_place}

    def step_named(self, name: str) -> Step:
        return self.steps[self.places[name]]

    def as_json(self, key_columns: Sequence[str]) -> Json:
        """The arguments of `Project.define`."""
        prompt = f"Answer {{{{ticket}}}} about {{{{topic}}}} and {{{{amount}}}}. Wording {self._wording}."
        skill = {"name": "reply", "prompt": prompt, "output_schema": {"reply": {"type": "string"}}}
        pipeline = {"name": self.name, "steps": [self._step_as_json(step) for step in self.present]}
        key = ["@root.region" if name == "region" and self._names_its_parent else name for name in key_columns]
        each = {"name": "all", "type": "each", "over": "rows", "pipeline": self.name, "key": key}
        return {"skills": [skill], "pipelines": [pipeline | _was(self.was), {"name": PARENT, "steps": [each]}]}

    def _step_as_json(self, step: Step) -> Json:
        fields = {"name": step.name} | step.fields | _was(step.was)
        if fields["type"] == "agent":
            fields["prompt"] = f"Help with {{{{ticket}}}}. Wording {self._wording}."
        if fields.get("action") in ("send", "mail"):
            fields["vars"] = fields["vars"] | {"footer": f"Footer {self._footer}."}
        if set(step.writes) & set(self.once):
            fields["once"] = "{{email}}"
        return fields

    def reword_the_prompts(self) -> str:
        self._wording = next(self._versions)
        return f"wording {self._wording}"

    def change_an_argument(self) -> str:
        self._footer = next(self._versions)
        return f"footer {self._footer}"

    def rename_a_step_by_hand(self) -> str:
        return self._rename(self._chance.choice([*self.present, *self._actions]))

    def rename_a_step_with_was(self) -> str:
        step = self._chance.choice([step for step in self.steps if step.writes])
        step.was += (step.name,)
        return self._rename(step)

    def _rename(self, step: Step) -> str:
        old, step.name = step.name, self._new_name(step.name)
        self.places[step.name] = self.places[old]
        return f"{old} to {step.name}"

    def rename_the_pipeline_by_hand(self) -> str:
        self.name, self.was, self.is_renamed_by_hand = self._new_name(self.name), (), True
        return self.name

    def rename_the_pipeline_with_was(self) -> str:
        self.name, self.was = self._new_name(self.name), (*self.was, self.name)
        return self.name

    def _new_name(self, old: str) -> str:
        return f"{old.partition('_')[0]}_{next(self._versions)}"

    def remove_or_add_a_step(self) -> str:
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
        return "remove them" if removes else "give them a false condition"

    def restore_the_gates(self) -> str:
        for gate in (step for step in self.steps if step.is_gate):
            gate.is_present = True
            gate.fields.pop("when", None)
        return "with no condition"


def _was(names: Sequence[str]) -> Json:
    return {"was": list(names)} if names else {}
