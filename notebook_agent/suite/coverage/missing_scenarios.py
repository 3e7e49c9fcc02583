"""Scenarios that might reach a step, a branch, a decision or a refusal: saved cases, each with a small change."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, dumps
from notebook_agent.definitions.steps import ActionStep, AiStep, GateStep, Pipeline, Step
from notebook_agent.suite.coverage import made_up, missing_traces
from notebook_agent.suite.coverage.coverage import CoverageTarget
from notebook_agent.suite.replay.verdict import Verdict

Files = Data  # The content of each file of a scenario, by its name without ".json".
_MOST_COMBINATIONS = 100


def placeholder(step: Step) -> Data | None:
    """A fixture for a step that cannot do without one."""
    if step.agent:
        return {"message": "Example message.", "script": [missing_traces.answer(step.agent)]}
    if isinstance(step, AiStep):
        return {"text": dumps(made_up.fitting(step.known_schema.json)) if step.known_schema else "Example reply."}
    return None


def scenarios(pipeline: Pipeline, target: CoverageTarget, start: Files, verdicts: list[Verdict]) -> Iterator[Files]:
    """Yield the files of scenarios that may reach the target, the likeliest first. Only a replay tells which do."""
    at = pipeline.index[target.step]
    step, earlier = pipeline.steps[at], pipeline.steps[:at]
    start = start | {gate.name: {"action": "approve"} for gate in earlier if _stops(gate, start)}
    if target.kind == "check" and isinstance(step, AiStep) and step.reviews_refusals and not step.retries:
        start |= {pipeline.steps[at + 1].name: {"action": "skip"}}
    yield from _answers(step, earlier, target, start, verdicts)
    if step.when:
        for routed in _routes(step, earlier, start):
            yield from islice(_answers(step, earlier, target, routed, verdicts), 2)


def _listed(fixture: Any) -> list[Any]:
    return fixture if isinstance(fixture, list) else [fixture]


def _stops(step: Step, files: Files) -> bool:
    return isinstance(step, GateStep) and step.name in files and _listed(files[step.name])[-1]["action"] != "approve"


def _answers(
    step: Step, earlier: tuple[Step, ...], target: CoverageTarget, files: Files, verdicts: list[Verdict]
) -> Iterator[Files]:
    """The files, with what the step itself must say."""
    if target.kind in ("step", "when"):
        yield files
    elif target.kind == "check" and isinstance(step, AiStep):
        yield from _refusals(step, files)
    elif target.kind == "quorum" and isinstance(step, GateStep):
        yield files | {step.name: {"action": "approve", "by": list(step.panel.approvers[: step.panel.quorum])}}
    elif step.agent:
        asking = list(filter(step.agent.always_asks, step.agent.tools))
        decision = "reject" if (target.kind, target.branch) == ("decision", "skip") else "confirm"
        for name in asking if target.kind == "decision" else [target.branch]:
            turns = missing_traces.turns(step.agent, name, target.kind == "refusal", verdicts, decision)
            yield from (files | {step.name: turn} for turn in turns)
    elif target.branch != "adjust":
        yield files | {step.name: {"action": target.branch}}
    else:
        drafter = next(each for each in reversed(earlier) if isinstance(each, AiStep))
        replies = _listed(files.get(drafter.name) or placeholder(drafter))
        between = earlier[earlier.index(drafter) + 1 :]
        # The gates between ask again about the rewrite.
        again = {
            each.name: _listed(files[each.name])
            for each in between
            if isinstance(each, GateStep) and each.name in files
        }
        changes = {name: [*entries, entries[-1]] for name, entries in (again | {drafter.name: replies}).items()}
        yield files | changes | {step.name: [{"action": "adjust", "text": "Shorter, please."}, {"action": "approve"}]}


def _refusals(step: AiStep, files: Files) -> Iterator[Files]:
    """The files with a changed reply first. The model then mends it, or with no retry left it fails or is skipped."""
    replies = _listed(files.get(step.name) or placeholder(step))
    hints = made_up.constants(check.call for check in step.checks.values())
    value: Any = replies[-1].get("text", "")
    with suppress(Unfit):
        value = step.schema.value_in(value) if step.schema else value
    fields = [(path, [*made_up.around(old, hints), *_longer(old, hints)]) for path, old in made_up.leaves(value)]
    for turn in range(max((len(news) for _, news in fields), default=0)):  # Each field has an early try.
        for path, news in (field for field in fields if turn < len(field[1])):
            wrong = _as_reply(made_up.changed(value, path, news[turn]))
            if step.retries:
                yield files | {step.name: [wrong, *replies[-1:]]}
            else:
                yield files | {
                    step.name: wrong,
                    "_expect": {"outcome": "skipped" if step.reviews_refusals else "failed"},
                }


def _longer(old: Any, hints: list[Any]) -> list[str]:
    """Texts just past each length that a check may set."""
    limits = [hint for hint in hints if type(hint) is int and 0 < hint <= 2000] if isinstance(old, str) else []
    return [" ".join(["word"] * words) for limit in limits for words in (limit // 5 + 2, limit + 1)]


def _routes(step: Step, earlier: tuple[Step, ...], files: Files) -> Iterator[Files]:
    """Yield the files with other inputs and answers, which may change the result of the step's condition.

    The fields that the condition names are varied first, and then any one field.
    """
    assert step.when is not None
    nodes = list(ast.walk(ast.parse(step.when.canonical)))
    hints = [node.value for node in nodes if isinstance(node, ast.Constant)]
    words = {*hints, *(getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes)}
    hints += made_up.constants(it.call for each in earlier if each.effect == "pure" for it in each.functions.values())
    hints += made_up.choices([each.known_schema.json for each in earlier if each.known_schema])
    values = _values(earlier, files)
    fields = [(path, old, made_up.around(old, hints)) for path, old in made_up.leaves(values)]
    named = [field for field in fields if field[0][-1] in words]
    tries = [[(path, new)] for path, _, news in named for new in news]
    if len(named) > 1:
        options = [[(path, new) for new in (old, *news[:6])] for path, old, news in named]
        tries += map(list, islice(product(*options), _MOST_COMBINATIONS))
    tries += [[(path, new)] for path, _, news in fields if path[-1] not in words for new in news]
    replying = {each.name for each in earlier if isinstance(each, AiStep)}
    for changes in tries:
        varied = values
        for path, new in changes:
            varied = made_up.changed(varied, path, new)
        edited = {name: value for name, value in varied.items() if value != values[name]}
        yield files | {name: _as_reply(value) if name in replying else value for name, value in edited.items()}


def _as_reply(value: Any) -> Data:
    return {"text": value if isinstance(value, str) else dumps(value)}


def _values(earlier: tuple[Step, ...], files: Files) -> Data:
    """What a condition may depend on: the input, and what each earlier step answered."""
    values = {"_input": files.get("_input", {})}
    for step in (each for each in earlier if each.name in files):
        entry = _listed(files[step.name])[-1]
        if isinstance(step, ActionStep) and step.effect != "pure":
            values[step.name] = entry
        elif isinstance(step, AiStep) and "text" in entry:
            values[step.name] = entry["text"]
            with suppress(Unfit):
                if step.schema:
                    values[step.name] = step.schema.value_in(entry["text"])
    return values
