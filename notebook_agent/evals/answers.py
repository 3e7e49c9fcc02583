"""Finds the part of an output that the labels are about, and refuses labels that it could never equal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from notebook_agent.base.values import MISSING, Data, as_text, brief, dumps, lookup, untyped
from notebook_agent.base.wording import count, suggest
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.schemas.schema import Schema
from notebook_agent.definitions.steps import ModelStep, Pipeline, Step
from notebook_agent.errors import UsageError
from notebook_agent.tables import answer_types
from notebook_agent.tables.answer_types import UNTYPED, AnswerType

TOOLS = "tools"  # As a field, the names of the tools that were called.
_LABELS_NAMED = 5


class LabelRule(NamedTuple):
    """What a label of one output must fit."""

    schema: Schema
    kind: AnswerType

    def faults(self, label: Any) -> list[str]:
        return self.kind.faults(label, self.schema)


def field_of(subject: Pipeline | Agent, given: str | None, truth: str, labels: Sequence[Any]) -> str | None:
    """Return the output field that the labels are compared with, or None for the whole output.

    Raises unless the labels can be compared with it.
    """
    steps = [] if isinstance(subject, Agent) else subject.steps_of(ModelStep)
    rules = {name: rule for step in steps for name, rule in _fields(step).items()}
    field = _inferred(subject, rules, truth, labels) if given is None else given.removeprefix("ai_output.")
    if field is not None and field in rules:
        _refuse_unreachable(labels, rules[field], f'"{field}"')
    elif field is None and steps and (schema := steps[-1].known_schema):
        _refuse_unreachable(labels, LabelRule(answer_types.for_labels(schema), answer_types.of(subject)), "the reply")
    elif field is None and not rules and (steps or isinstance(subject, Agent)):
        _refuse_unreachable(labels, LabelRule(Schema({"type": "string"}), UNTYPED), "a reply with no schema")
    elif field and not _might_give(subject, field, rules):
        raise UsageError(f'field: "{subject.name}" has no output "{field}".', next_step=suggest(field, rules))
    return field


def _fields(step: Step) -> dict[str, LabelRule]:
    if step.known_schema is None:
        return {}
    schema, whole = answer_types.for_labels(step.known_schema), answer_types.of_step(step)
    return {name: LabelRule(schema.part(name), whole.field(name)) for name in schema.json.get("properties", {})}


def _inferred(subject: Pipeline | Agent, rules: dict[str, LabelRule], truth: str, labels: Sequence[Any]) -> str | None:
    if truth.removeprefix("ai_output.") in rules:
        return truth.removeprefix("ai_output.")
    if not rules or all(isinstance(label, dict) and label.keys() <= rules.keys() for label in labels):
        return None
    loose = {_loosely(label) for label in labels}
    for likely in (
        list(rules),
        [name for name, rule in rules.items() if loose & set(map(_loosely, rule.schema.choices))],
        [name for name, rule in rules.items() if not any(map(rule.faults, labels[:50]))],
    ):
        if len(likely) == 1:
            return likely[0]
    raise UsageError(
        f'it is not clear which output of "{subject.name}" the labels are about.',
        next_step=f"Name it with field=: {', '.join(rules)}.",
    )


def _might_give(subject: Pipeline | Agent, field: str, rules: dict[str, LabelRule]) -> bool:
    """Whether a run of the subject might give this field. What an action returns is not known until it has run."""
    if isinstance(subject, Agent):
        return field == TOOLS
    root = field.partition(".")[0]
    return root in rules or any(
        step.save_as == root
        or (step.child and step.name == root)
        or (step.agent and field == TOOLS)
        or step.effect in ("pure", "read")
        for step in subject.steps
    )


def _refuse_unreachable(labels: Sequence[Any], rule: LabelRule, what: str) -> None:
    rows, values = Counter(map(dumps, labels)), {dumps(label): label for label in labels}
    if not (unreachable := [text for text, label in values.items() if rule.faults(label)]):
        return
    listed = ", ".join(
        f"{brief(values[text], 40)} ({count(rows[text], 'row')})" for text in unreachable[:_LABELS_NAMED]
    )
    listed += f" and {len(unreachable) - _LABELS_NAMED:,} more" if len(unreachable) > _LABELS_NAMED else ""
    for label in (values[text] for text in unreachable):
        spellings = [*rule.schema.choices, *_other_types(label)]
        if near := [it for it in spellings if differs_only_in_form(it, label) and not rule.faults(it)]:
            raise UsageError(
                f"truth has labels that {what} can never be: {listed}. The label {brief(label, 40)} differs from "
                f"{brief(near[0], 40)} only by type, case or spaces.",
                next_step="Convert the labels to what the schema gives. Nothing was spent.",
            )
    raise UsageError(
        f"truth has labels that {what} can never be: {listed}.",
        next_step="Correct or empty those labels, or let the schema allow them. Nothing was spent.",
    )


def _other_types(label: Any) -> list[Any]:
    found: list[Any] = [True, False, as_text(untyped(label))]
    try:
        number = float(label)
    except (TypeError, ValueError):
        return found
    return [*found, int(number) if number.is_integer() else number]


def _loosely(value: Any) -> str:
    text = " ".join(as_text(untyped(value)).split()).casefold()
    return {"true": "1", "false": "0"}.get(text, text.removesuffix(".0"))


def differs_only_in_form(answer: Any, label: Any, kind: AnswerType = UNTYPED) -> bool:
    return answer is not None and not kind.is_right(answer, label) and _loosely(answer) == _loosely(label)


def answer_in(field: str | None, outputs: Sequence[Any], added: Data, tools: list[str]) -> Any:
    """Return a run's answer: the field's value, or with no field the last output.

    `outputs` are the model's, in order, and `added` is what all the steps have put into the run data.
    """
    if field is None:
        whole = outputs[-1] if outputs else None
        return whole.strip() if isinstance(whole, str) else whole
    places = (lookup(place, field) for place in (*reversed(outputs), added, {TOOLS: tools}))
    return next((found for found in places if found is not MISSING), None)
