"""The single changes that `mutate` makes to definitions and fixtures, in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import wraps
from itertools import chain, islice
from typing import Any, NamedTuple

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import MISSING, Data, brief, clean, dumps, thaw
from notebook_agent.definitions.code.functions import Function
from notebook_agent.definitions.code.user_code import invoke
from notebook_agent.definitions.expressions.condition import Condition
from notebook_agent.definitions.expressions.template import Template
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import ActionStep, AgentStep, AiStep, EachStep, GateStep, Pipeline, Step
from notebook_agent.runtime.offline.cases import Case, Fixture
from notebook_agent.runtime.offline.golden import Trace
from notebook_agent.suite.coverage import made_up
from notebook_agent.suite.coverage.coverage import can_refuse
from notebook_agent.suite.replay import children

MOST_VALUES, MOST_ROWS = 20, 20


class Mutant(NamedTuple):
    kind: str
    change: str
    subject: Pipeline | Agent
    cases: Sequence[Case | Trace]
    advice: str = ""  # What would catch it, where no case shows any difference. Empty if it then changes nothing.
    steps: tuple[Step, ...] = ()
    cut_from: tuple[Trace, int] | None = None  # The chat and the place in it, if its case is one turn of that.
    child: str = ""  # The pipeline or agent that is changed, if an `each` step of the subject runs it.

    @property
    def name(self) -> str:
        return self.child or self.subject.name


def of_pipeline(pipeline: Pipeline, cases: list[Case]) -> Iterator[Mutant]:
    """The changes to a pipeline and to its children. A child's are tried through the pipeline, on its items."""
    for level in children.levels(children.Level(pipeline, cases)):
        found = _of_steps(level.pipeline, level.cases)
        for mutant in chain(found, _of_agent_child(level.pipeline)) if level.above else found:
            for parent, step in level.above:
                mutant = _in_parent(mutant, parent, step)
            yield mutant


def _of_agent_child(child: Pipeline) -> Iterator[Mutant]:
    """The changes to an agent that an `each` step runs, as changes to its pipeline of one step."""
    if agent := child.steps[0].agent if child.name.endswith(".agent") else None:
        for mutant in of_agent(agent, []):
            assert isinstance(mutant.subject, Agent)
            subject = replace(child, steps=(replace(child.steps_of(AgentStep)[0], agent=mutant.subject),))
            yield mutant._replace(subject=subject, child=agent.name)


def _in_parent(mutant: Mutant, parent: children.Level, step: Step) -> Mutant:
    """A change to the child of this step, as a change to the parent."""
    assert isinstance(mutant.subject, Pipeline) and isinstance(step, EachStep)
    steps = (replace(step, child=mutant.subject) if each is step else each for each in parent.pipeline.steps)
    subject = replace(parent.pipeline, steps=tuple(steps))
    return mutant._replace(subject=subject, cases=_holding(mutant, step.name, parent.cases), child=mutant.name)


def _holding(mutant: Mutant, step: str, parents: list[Case]) -> list[Case]:
    """The parent's cases, with the mutant's items in the place of their own."""
    changed = {case.label: case for case in mutant.cases if isinstance(case, Case)}
    is_in_fixture, found = mutant.kind == "value" and bool(changed), []
    for parent in parents:
        fixture = parent.fixtures.get(step)
        if fixture and any(line.case.label in changed for line in fixture.items):
            items = tuple(line._replace(case=changed.get(line.case.label, line.case)) for line in fixture.items)
            found.append(parent._replace(fixtures=parent.fixtures | {step: fixture._replace(items=items)}))
        elif not is_in_fixture:
            found.append(parent)
    return found


def _of_steps(pipeline: Pipeline, cases: list[Case]) -> Iterator[Mutant]:
    steps = pipeline.steps
    for at, step in enumerate(steps):
        before, after = steps[:at], steps[at + 1 :]
        unreached = f"add a scenario that reaches {step.name}"
        if isinstance(step, GateStep):
            without = replace(pipeline, steps=before + after)
            yield Mutant(
                "gate", f"drop the gate {step.name}", without, [_ungated(c, step, before) for c in cases], unreached
            )
        if step.when:
            flipped = replace(step, when=Condition(f"not ({step.when.canonical})"))
            changed = replace(pipeline, steps=(*before, flipped, *after))
            yield Mutant("condition", f"flip the condition of {step.name}", changed, cases, unreached)
        if isinstance(step, AiStep):
            for name, unchecked, advice in _dropped_checks(step):
                changed = replace(pipeline, steps=(*before, unchecked, *after))
                yield Mutant("check", f"drop the check {name} from {step.name}", changed, cases, advice)
        if isinstance(step, EachStep) and step.key:
            changed = replace(pipeline, steps=(*before, replace(step, key=()), *after))
            yield Mutant("key", f"drop the key of {step.name}", changed, cases)
        for what, lacking in _dropped_names(step):
            changed = replace(pipeline, steps=(*before, lacking, *after))
            yield Mutant("name", f"drop {what} of {step.name}", changed, cases)
        if after:
            swapped = replace(pipeline, steps=(*before, after[0], step, *after[1:]))
            advice = f"add a scenario that reaches {step.name} and {after[0].name}"
            yield Mutant("order", f"swap {step.name} and {after[0].name}", swapped, cases, advice, (step, after[0]))
    for case in [c for c in cases if not c.is_row] + [c for c in cases if c.is_row][:MOST_ROWS]:
        for step in steps:
            if (fixture := case.fixtures.get(step.name)) and fixture.own:
                yield from _of_fixture(pipeline, step, fixture, [case] if case.is_row else cases)


def _dropped_checks(step: AiStep) -> Iterator[tuple[str, Step, str]]:
    """Each check's name, the step without it, and advice on a scenario that would miss it."""
    expected = '"refused_by"' if step.reviews_refusals else '"outcome": "failed"'
    ending = ", and then a good one" if step.retries else f", and which expects {expected}"
    for name in step.checks:
        unchecked = replace(step, checks={other: it for other, it in step.checks.items() if other != name})
        advice = f"add a scenario whose {step.name}.json has a reply that {name} refuses{ending}. `coverage` gives one"
        yield name, unchecked, advice


def _dropped_names(step: Step) -> Iterator[tuple[str, Step]]:
    for part, whole in step.filled_templates.items():
        for name, template in _lacking(whole):
            changes: Data = {part: template}
            yield f"{name} from the {'once key' if part == 'once' else part}", replace(step, **changes)


def _lacking(template: Template | None) -> Iterator[tuple[str, Template]]:
    """The template without each of its names and sections in turn."""
    if template:
        for use in template.uses():
            yield " > ".join(f"{{{{{name}}}}}" for name in use.split(" > ")), template.without(use)


def _ungated(case: Case, gate: Step, earlier: tuple[Step, ...]) -> Case:
    """The case as it would be edited with the gate: no decisions, and no rewrites left over to give it away."""
    fixtures = {name: fixture for name, fixture in case.fixtures.items() if name != gate.name}
    for step in earlier:
        if step.name in fixtures:
            fixtures[step.name] = fixtures[step.name]._replace(own=False)
    return case._replace(fixtures=fixtures)


def _of_fixture(pipeline: Pipeline, step: Step, fixture: Fixture, cases: list[Case]) -> Iterator[Mutant]:
    sharing = [case for case in cases if (its := case.fixtures.get(step.name)) and its.label == fixture.label]
    for what, entry in islice(_entries(step, fixture.entries[-1]), MOST_VALUES):
        entries = [*fixture.entries[:-1], entry]
        changed = [
            case._replace(fixtures=case.fixtures | {step.name: case.fixtures[step.name]._replace(entries=entries)})
            for case in sharing
        ]
        yield Mutant("value", f"in {fixture.label}, change {what}", pipeline, changed)


def _entries(step: Step, entry: Any) -> Iterator[tuple[str, Data]]:
    if isinstance(step, AgentStep | EachStep) or "error" in entry:
        return
    if isinstance(step, GateStep):
        other = "skip" if entry["action"] == "approve" else "approve"
        yield f"{entry['action']} to {other}", {"action": other, "text": "", "edit": None}
    elif isinstance(step, ActionStep):
        yield from ((what, {"data": value}) for what, value in _variants(entry["data"], lambda _: True, {}))
    elif (schema := step.known_schema) is None:
        yield "the reply", {"text": f"(changed) {entry['text'][::-1]}"}
    else:
        try:
            output = schema.value_in(entry["text"])
        except Unfit:
            return
        # A reply that breaks its schema would fail whatever the suite expects, and so prove nothing.
        # Of the values that a run's data gives an `enum_from`, only those in this reply are known to fit.
        schema = schema.with_enums(dict.fromkeys(schema.sources, _plain_values(output)))
        for what, value in _variants(output, lambda value: not schema.faults(value), schema.json):
            yield what, {"text": dumps(value)}


def _plain_values(value: Any) -> list[Any]:
    if not isinstance(value, dict | list):
        return [value]
    return [it for inner in (value.values() if isinstance(value, dict) else value) for it in _plain_values(inner)]


def _variants(whole: Any, fits: Callable[[Any], bool], schema: Data) -> Iterator[tuple[str, Any]]:
    choices = list(made_up.choices(schema))
    for path, old in made_up.leaves(whole):
        for new in (
            *made_up.others(old),
            *(choice for choice in choices if type(choice) is type(old) and choice != old),
        ):
            if fits(changed := made_up.changed(whole, path, new)):
                yield f"{'.'.join(map(str, path)) or 'the value'} from {brief(old, 40)} to {brief(new, 40)}", changed
                break


def of_agent(agent: Agent, traces: list[Trace]) -> Iterator[Mutant]:
    for name, tool in agent.tools.items():
        unreached = f"add a golden trace that calls {name}"
        renamed = {f"{key}_renamed" if key == name else key: each for key, each in agent.tools.items()}
        yield Mutant("tool", f"rename the tool {name}", replace(agent, tools=renamed), traces, unreached)
        changes = [
            ("argument", f"rename the argument {key} of {name}", _renamed(tool, key), f"{unreached} with {key}")
            for key in tool.hinted.schema.json.get("properties", {})
        ]
        if tool.confirm and not replace(agent, tools={name: replace(tool, confirm=False)}).always_asks(name):
            changes.append(("gate", f"drop confirm from {name}", replace(tool, confirm=False), unreached))
        if tool.ends_turn and agent.max_rounds > 1:  # In the last round allowed, a trace also fits the cap.
            advice = f"add a golden trace in which {name} ends the turn in its first round"
            changes.append(("ending", f"drop ends_turn from {name}", replace(tool, ends_turn=False), advice))
        for what, key in _lacking(tool.once):
            changes.append(("name", f"drop {what} from the once key of {name}", replace(tool, once=key), ""))
        if tool.gates:
            advice = f"add a golden trace in which {name} refuses" if can_refuse(tool) else ""
            changes.append(("gate", f"drop the gate of {name}", replace(tool, gates=()), advice))
        if tool.effect == "pure":
            changes.append(("value", f"change what {name} returns", replace(tool, call=_altered(tool.call)), unreached))
        for kind, change, other, advice in changes:
            yield Mutant(kind, change, replace(agent, tools=agent.tools | {name: other}), traces, advice)
    for trace in traces:
        for n, turn in enumerate(trace.turns):
            if len(turn.script) > 1:
                yield from _dropped_rounds(agent, trace, n)


def _dropped_rounds(agent: Agent, trace: Trace, n: int) -> Iterator[Mutant]:
    turn = trace.turns[n]
    for at in range(len(turn.script)):
        shorter = trace._replace(turns=[turn._replace(script=turn.script[:at] + turn.script[at + 1 :])])
        where = f"round {at + 1}" + (f" of turn {n + 1}" if len(trace.turns) > 1 else "")
        yield Mutant("round", f"in {trace.label}, drop {where}", agent, [shorter], cut_from=(trace, n))


def _renamed(tool: Function, key: str) -> Function:
    schema = tool.hinted.schema.json
    names = {name: f"{name}_renamed" if name == key else name for name in schema["properties"]}
    fields = {names[name]: rule for name, rule in schema["properties"].items()}
    required = [names.get(name, name) for name in schema.get("required", [])]
    other = replace(tool)
    changed = type(tool.hinted.schema)(schema | {"properties": fields, "required": required})
    other.__dict__["hinted"] = tool.hinted._replace(schema=changed)
    return other


def _altered(call: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(call)
    def altered(**args: Any) -> Any:
        value = clean(invoke(call, args))
        changed = next((each for _, each in _variants(value, lambda _: True, {})), MISSING)
        return ["changed"] if changed is MISSING else thaw(changed)

    return altered
