"""Runs, batches and chats become fixtures, which are proved to replay before they are written."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from notebook_agent.base import jsondoc
from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data, dumps, same
from notebook_agent.base.wording import suggest
from notebook_agent.checks import dry_run
from notebook_agent.checks.replay import replay
from notebook_agent.definitions.parts import Pipeline, Step
from notebook_agent.engine import stream
from notebook_agent.engine.events import Closed, of_type
from notebook_agent.engine.state import State
from notebook_agent.errors import CheckFailed, UsageError
from notebook_agent.offline import as_fixtures, cases, entries, golden
from notebook_agent.offline.folders import DEFAULT, Raw, RawCase, folder_of
from notebook_agent.recording import baselines
from notebook_agent.recording.baselines import Wanted
from notebook_agent.recording.contracts import wanted_contract
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.run_session import RunSession


def _turn_meaning(turn: golden.Turn) -> list[Any]:
    """A turn without when and by what it was recorded."""
    return [turn.history, [[each.text, each.blocks] for each in turn.script], turn.results, turn.decisions]


def _meaning(step: Step, value: Any) -> list[Any]:
    found = entries.for_step(step, value, step.name)
    return [_turn_meaning(turn) for turn in found] if step.type == "agent" else found


def _wanted_fixture(folder: Path, step: Step, value: Any) -> Wanted:
    return baselines.as_json(folder / f"{step.name}.json", value, lambda given: _meaning(step, given))


def _scenario_folder(context: Context, pipeline: Pipeline, scenario: str) -> Path:
    folder = folder_of(context.layout, pipeline)
    return folder if scenario == DEFAULT else folder / baselines.file_name(scenario, "scenario")


def _recorded(pipeline: Pipeline, state: State, existing: Iterable[str]) -> Data:
    pure_too = {step.name for step in pipeline.steps if step.effect in ("read", "write")} | set(existing)
    return {step: value for step, value in as_fixtures.fixtures(state, pure_too).items() if step in pipeline.index}


def _prove(pipeline: Pipeline, name: str, raw: RawCase, base: cases.Case | None, what: str) -> None:
    if errors := dry_run.play(pipeline, cases.bind(pipeline, name, raw, base)).errors:
        advice = 'Run it again if the definitions have changed. An action whose result varies needs effect="read".'
        raise CheckFailed("\n".join([f"{what} would not replay as it ran, so nothing was saved:", *errors, advice]))


def save_run(session: RunSession, scenario: str | None, overwrite: bool) -> list[str]:
    context, state = session.context, session.state
    pipeline, played = context.pipeline(session.name), state.start.scenario or DEFAULT
    scenario = played if scenario is None else scenario
    path, folder = _scenario_folder(context, pipeline, scenario), context.suite.shelf.folder(pipeline)
    label = context.layout.label(path)
    present = folder.cases[scenario].files if scenario in folder.cases else {}
    fixtures = _recorded(pipeline, state, [*present, *folder.cases[DEFAULT].files])
    given: Data = {"_input": state.start.data, "_expect": as_fixtures.expectation(state)}
    files = present | {name: Raw(f"{label}/{name}.json", value) for name, value in (fixtures | given).items()}
    base = None if scenario == DEFAULT else cases.one_case(pipeline, folder, None)
    _prove(pipeline, scenario, RawCase(label, files, [], scenario), base, "this run")
    wanted = [_wanted_fixture(path, pipeline.steps[pipeline.index[step]], value) for step, value in fixtures.items()]
    if given["_input"] or "_input" in present or base:
        wanted.insert(0, baselines.as_json(path / "_input.json", given["_input"]))
    wanted += [baselines.as_json(path / "_expect.json", given["_expect"]), wanted_contract(context, pipeline)]
    try:
        return baselines.write_all(context.layout, wanted, overwrite)
    except CheckFailed as failure:
        if played == scenario:
            raise
        hint = f'This run played "{played}". To play this scenario, begin the run with --scenario {scenario}.'
        raise CheckFailed(f"{failure}\n{hint}") from None


def save_rows(context: Context, name: str, file: str, rows: list[tuple[str, State]], overwrite: bool) -> list[str]:
    pipeline = context.pipeline(name)
    path = folder_of(context.layout, pipeline) / f"{baselines.file_name(file, 'batch').removesuffix('.jsonl')}.jsonl"
    lines = []
    for key, state in rows:
        fixtures, expect = _recorded(pipeline, state, ()), as_fixtures.expectation(state)
        files = {
            step: Raw(step, value)
            for step, value in (fixtures | {"_input": state.start.data, "_expect": expect}).items()
        }
        _prove(
            pipeline,
            key,
            RawCase(f"row {key}", files, [], file, is_row=True),
            None,
            f"the row {dumps(state.start.data)[:120]}",
        )
        lines.append({"key": key, "input": state.start.data, "fixtures": fixtures, "expect": expect})

    def meaning(line: Any) -> Any:
        if not isinstance(line, dict) or not isinstance(recorded := line.get("fixtures"), dict):
            return line
        known = {step.name: _meaning(step, recorded[step.name]) for step in pipeline.steps if step.name in recorded}
        return line | {"fixtures": recorded | known}

    def agrees(text: str) -> bool:
        old = [jsondoc.load(line, path.name) for line in text.split("\n") if line.strip()]
        return same(list(map(meaning, old)), list(map(meaning, lines)))

    wanted = Wanted(path, "".join(f"{dumps(line)}\n" for line in lines), agrees)
    return baselines.write_all(context.layout, [wanted, wanted_contract(context, pipeline)], overwrite)


def save_chat(context: Context, state: State, name: str, overwrite: bool) -> list[str]:
    agent = context.agent(state.start.name)
    path = folder_of(context.layout, agent) / f"{baselines.file_name(name, 'trace').removesuffix('.json')}.json"
    turns: list[Data] = []
    failed: list[str] = []
    for n, record in enumerate(stream.turns(state.events), 1):
        fault = next((end.fault for end in of_type(Closed, record.events)), Fault("it has not ended"))
        if fault and fault.cause != "cap":
            failed.append(f"turn {n} cannot be replayed: {fault.message}.")
        else:
            turns.append(as_fixtures.turn(record, state.events, [] if turns else state.start.history or []))
    if failed and not turns:
        raise UsageError(f"nothing was saved, because {failed[-1]}", next_step="Send another message first.")
    if not turns:
        raise UsageError("this chat has no turns to save.", next_step="Send a message first.")
    label, value = context.layout.label(path), turns[0] if len(turns) == 1 else {"turns": turns}
    wanted = baselines.as_json(
        path, value, lambda given: [[t.message, *_turn_meaning(t)] for t in golden.parse(given, label)]
    )
    verdict = replay(agent, golden.Trace(name, label, golden.parse(value, label), value))
    saved = baselines.write_all(context.layout, [wanted, wanted_contract(context, agent)], overwrite)
    for why in failed:
        environment.say(f"{label} leaves a turn out, because {why}")
    if not verdict.ok:  # A conversation that shows a fault is worth keeping as a red test.
        environment.say("\n".join([f"{label} is saved, but `test {agent.name}` fails on it:", *verdict.errors]))
    return saved


def save_fixture(
    context: Context, name: str, step_name: str, body: str, scenario: str, visit: int | None, overwrite: bool
) -> str:
    """A cell's body becomes a step's fixture, or the entry for one visit to it."""
    pipeline = context.pipeline(name)
    folder, source = _scenario_folder(context, pipeline, scenario), "the cell"
    if step_name in ("_input", "_expect") and visit is None:
        value = jsondoc.load(body, source)
        cases.bind(pipeline, scenario, RawCase(source, {step_name: Raw(source, value)}, [], scenario), None)
        wanted = baselines.as_json(folder / f"{step_name}.json", value)
    elif step_name in pipeline.index:
        step = pipeline.steps[pipeline.index[step_name]]
        value = {"text": body.strip("\n")} if step.type == "ai" else jsondoc.load(body, source)
        entries.for_step(step, value, f"in {source}")
        case = context.suite.shelf.folder(pipeline).cases.get(scenario)
        present = case.files[step_name].value if case and step_name in case.files else []
        listed = present if isinstance(present, list) else [present]
        is_whole = isinstance(value, list) or step.type == "agent"
        at = (visit or 1) - 1
        if not 0 <= at <= (0 if is_whole else len(listed)):
            raise UsageError(
                f'"{step_name}" has {len(listed)} recorded, so --attempt {visit} leaves a gap.',
                next_step="Write them in order.",
            )
        merged = value if is_whole else [*listed[:at], value, *listed[at + 1 :]]
        wanted = _wanted_fixture(folder, step, merged[0] if not is_whole and len(merged) == 1 else merged)
        wanted = wanted._replace(is_addition=at == len(listed))
    else:
        raise UsageError(
            f'"{name}" has no step "{step_name}".', next_step=suggest(step_name, [*pipeline.index, "_input", "_expect"])
        )
    return baselines.write_all(context.layout, [wanted], overwrite, is_baseline=False)[0]
