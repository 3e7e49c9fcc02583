"""Runs, batches and chats become fixtures, which are proved to replay before they are written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from notebook_agent.base import jsondoc
from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data, dumps, files_in, same
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import AgentStep, AiStep, EachStep, Pipeline, Step
from notebook_agent.engine import screening, stream
from notebook_agent.engine.conversation import tool_calls
from notebook_agent.engine.events import Called, Closed, Spoke, of_type
from notebook_agent.engine.safety import keys
from notebook_agent.engine.state import State
from notebook_agent.errors import CheckFailed, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.offline import as_fixtures, cases, entries, golden, item_lines, survey
from notebook_agent.runtime.offline.folders import DEFAULT, Folder, Raw, RawCase, folder_of
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.suite.case_writing import baselines
from notebook_agent.suite.case_writing.baselines import WantedFile
from notebook_agent.suite.case_writing.contracts import wanted_contract
from notebook_agent.suite.redact import redacted_traces, redaction
from notebook_agent.suite.replay.replay import replay
from notebook_agent.suite.save import save_guards
from notebook_agent.suite.save.saved_cases import CaseMaker, Ended, Slot, row_slot


class SaveOptions(NamedTuple):
    overwrite: bool = False
    redact: tuple[str, ...] = ()
    accept_failures: bool = False

    @classmethod
    def of(cls, overwrite: object, redact: object, accept_failures: object = False) -> SaveOptions:
        """Return the options from what a user passed, checked."""
        accepts = environment.boolean(accept_failures, "accept_failures")
        return cls(environment.boolean(overwrite, "overwrite"), redaction.field_names(redact), accepts)


def _turn_meaning(turn: golden.Turn) -> list[Any]:
    """A turn without when and by what it was recorded."""
    return [
        turn.history,
        list(turn.files),
        [[each.text, each.blocks] for each in turn.script],
        turn.results,
        turn.decisions,
        turn.cut_short,
        turn.denied,
    ]


def _meaning(step: Step, value: Any) -> list[Any]:
    if child := step.child:
        item_lines.rows(Raw(step.name, value))
        return [_line_meaning(child, line) for line in value["items"]]
    found = entries.for_step(step, value, step.name)
    return [_turn_meaning(turn) for turn in found] if isinstance(step, AgentStep) else found


def _line_meaning(pipeline: Pipeline, line: Any) -> Any:
    if not isinstance(line, dict) or not isinstance(recorded := line.get("fixtures"), dict):
        return line
    known = {step.name: _meaning(step, recorded[step.name]) for step in pipeline.steps if step.name in recorded}
    return line | {"fixtures": recorded | known}


def _wanted_fixture(folder: Path, step: Step, value: Any) -> WantedFile:
    return baselines.as_json(folder / f"{step.name}.json", value, lambda given: _meaning(step, given))


def _scenario_folder(context: Context, pipeline: Pipeline, scenario: str) -> Path:
    folder = folder_of(context.layout, pipeline)
    return folder if scenario == DEFAULT else folder / baselines.file_name(scenario, "scenario")


def save_run(session: RunSession, scenario: str | None, options: SaveOptions) -> list[str]:
    context, state = session.context, session.state
    if state.start.is_trial:
        raise UsageError("this run is a trial, so it met no gate and made no write.", next_step="Save a real one.")
    pipeline, played = context.pipeline(session.pipeline_name), state.start.scenario or DEFAULT
    scenario = played if scenario is None else scenario
    path, folder = _scenario_folder(context, pipeline, scenario), context.shelf.folder(pipeline)
    save_guards.refuse_taken_name(folder, scenario, is_batch=False)
    save_guards.refuse_strays(pipeline, folder, scenario)
    if not options.accept_failures:
        save_guards.refuse_failing_run(pipeline, folder, scenario, state)
    present = folder.cases[scenario].files if scenario in folder.cases else {}
    base = None if scenario == DEFAULT else cases.one_case(pipeline, folder, None)
    raw = RawCase(context.layout.label(path), present, [], scenario)
    slot = Slot(scenario, "this run", raw, base, [*present, *folder.cases[DEFAULT].files])
    run = Ended(state, state.start.data, _played_case(session, pipeline, folder))
    saved = CaseMaker(pipeline, [run], options.redact).make(run, slot)
    wanted = (
        [baselines.as_json(path / "_input.json", saved.input)] if saved.input or "_input" in present or base else []
    )
    wanted += [_wanted_fixture(path, pipeline.step(step), it) for step, it in saved.fixtures.items()]
    wanted += [baselines.as_json(path / "_expect.json", saved.expect)]
    wanted += [baselines.as_json(path / "_match.json", saved.match)] if saved.match else []
    wanted += [wanted_contract(context, pipeline)]
    try:
        unwanted = [] if saved.match else [path / "_match.json"]
        changes = baselines.plan(context.layout, wanted, options.overwrite, unwanted=unwanted)
    except CheckFailed as failure:
        if played == scenario:
            raise
        hint = f'This run played "{played}". To play this scenario, begin the run with --scenario {scenario}.'
        raise CheckFailed(f"{failure}\n{hint}") from None
    if changes and scenario == DEFAULT:
        save_guards.refuse_broken_heirs(pipeline, folder, slot.holding(saved.files()))
    baselines.carry_out(changes)
    return baselines.labels(context.layout, wanted)


def _played_case(session: RunSession, pipeline: Pipeline, folder: Folder) -> cases.Case | None:
    if session.live or session.row:
        return session.row
    played = session.state.start.scenario or DEFAULT
    return cases.one_case(pipeline, folder, played) if played in folder.cases else None


def _lines(file: str, rows: list[Ended], maker: CaseMaker) -> Iterator[Data]:
    seen: Counter[str] = Counter()
    for row in rows:
        saved = maker.make(row, row_slot(file, row.key or "of this batch", row.given))
        # With no key column, the key is made from what is saved, so nothing that is left out can change it.
        content = keys.content_key(saved.input if saved.match else row.given)
        occurrence = seen[content] if saved.match else row.occurrence
        seen[content] += 1
        key = maker.keys.row_key(row.key) if row.key else f"{content[: keys.CONTENT_KEY_CHARS]}-{occurrence}"
        line = {"key": key, "input": saved.input, "fixtures": saved.fixtures, "expect": saved.expect}
        match = saved.match | ({"verdicts": list(row.verdicts)} if row.verdicts else {})
        match |= {"label": saved.label._asdict()} if saved.label else {}
        yield line | ({"match": match} if match else {})


def save_rows(
    context: Context,
    name: str,
    file: str,
    rows: list[Ended],
    options: SaveOptions,
    columns: set[str] | None,
    unsaved: list[Data],
) -> list[str]:
    """Save a batch's rows as a file of cases, with the contract, and return the paths.

    `columns` are the ones to keep, or None for all.
    """
    pipeline, file = context.pipeline(name), baselines.file_name(file, "batch").removesuffix(".jsonl")
    path, folder = folder_of(context.layout, pipeline) / f"{file}.jsonl", context.shelf.folder(pipeline)
    save_guards.refuse_taken_name(folder, file, is_batch=True)
    save_guards.refuse_strays(pipeline, folder)
    maker = CaseMaker(pipeline, rows, options.redact, columns, unsaved)
    if not options.accept_failures and any(row.state.failure for row in rows):
        save_guards.refuse_failing_rows(folder, file, [(maker.input(row), row.state) for row in rows])
    lines = list(_lines(file, rows, maker))

    meaning = partial(_line_meaning, pipeline)

    def agrees(text: str) -> bool:
        old = [jsondoc.load(line, path.name) for line in text.split("\n") if line.strip()]
        return same(list(map(meaning, old)), list(map(meaning, lines)))

    wanted = WantedFile(path, "".join(f"{dumps(line)}\n" for line in lines), agrees, files=files_in(lines))
    return baselines.write_all(context.layout, [wanted, wanted_contract(context, pipeline)], options.overwrite)


def _turns_to_save(state: State) -> tuple[list[Data], list[str]]:
    """Return a chat's turns as a trace has them, and the reason for each one that is left out.

    Only a turn with no reply is left out. In any other the agent has done something, which the test must hold.
    """
    turns: list[Data] = []
    failed: list[str] = []
    for n, record in enumerate(stream.turns(state.events), 1):
        endings = of_type(Closed, stream.standing(record.events))
        fault = next((end.fault for end in endings), Fault("it has not ended"))
        replies = of_type(Spoke, record.events)
        if fault and not replies:
            failed.append(f"turn {n} cannot be replayed: {fault.message}.")
            continue
        if sum(len(tool_calls(reply.blocks)) for reply in replies) > len(of_type(Called, record.events)):
            raise UsageError(
                f"nothing was saved, because a call in turn {n} has no result.",
                next_step="Send a message to end that turn, or begin a new chat.",
            )
        turn = as_fixtures.turn(record, state.events, [] if turns else state.start.history or [])
        if fault and fault.cause != "cap":
            turn["denied" if any(map(screening.kept_from_model, endings)) else "cut_short"] = True
        turns.append(turn)
    return turns, failed


def trace_meaning(given: Any, label: str) -> list[Any]:
    """Return what two files must share to be the same golden trace."""
    return [[[turn.message, *_turn_meaning(turn)] for turn in golden.parse(given, label)], given.get("match")]


def write_traces(context: Context, agent: Agent, traces: dict[Path, golden.Trace], overwrite: bool) -> list[str]:
    """Write the traces and the agent's contract, all or none, and return the paths."""
    wanted = [baselines.as_json(path, it.raw, partial(trace_meaning, label=it.label)) for path, it in traces.items()]
    return baselines.write_all(context.layout, [*wanted, wanted_contract(context, agent)], overwrite)


def save_chat(session: ChatSession, name: str, options: SaveOptions) -> list[str]:
    context, state = session.context, session.state
    agent = context.agent(state.start.name)
    path = folder_of(context.layout, agent) / f"{baselines.file_name(name, 'trace').removesuffix('.json')}.json"
    turns, failed = _turns_to_save(state)
    if failed and not turns:
        raise UsageError(f"nothing was saved, because {failed[-1]}", next_step="Send another message first.")
    if not turns:
        raise UsageError("this chat has no turns to save.", next_step="Send a message first.")
    label, playback = context.layout.label(path), session.playback
    traces = context.shelf.folder(agent).traces
    played = next((trace for trace in traces if playback and trace.label == playback.label), None)
    trace = redacted_traces.redacted(agent, turns, label, options.redact, played)
    verdict = replay(agent, trace)
    saved = write_traces(context, agent, {path: trace}, options.overwrite)
    for why in failed:
        environment.say(f"{label} leaves a turn out, because {why}")
    if not verdict.ok:  # A conversation that shows a fault is worth keeping as a red test.
        environment.say("\n".join([f"{label} is saved, but `test {agent.name}` fails on it:", *verdict.errors]))
    return saved


def save_fixture(
    context: Context, name: str, step_name: str, body: str, scenario: str, visit: int | None, overwrite: bool
) -> str:
    """Save a cell's body as a step's fixture, or as the entry for one visit to it. Return the file's path."""
    pipeline = context.pipeline(name)
    folder, source = _scenario_folder(context, pipeline, scenario), "the cell"
    save_guards.refuse_taken_name(context.shelf.folder(pipeline), scenario, is_batch=False)
    if step_name in ("_input", "_expect") and visit is None:
        value = jsondoc.load(body, source)
        cases.bind(pipeline, scenario, RawCase(source, {step_name: Raw(source, value)}, [], scenario), None)
        wanted = baselines.as_json(folder / f"{step_name}.json", value)
    elif step_name in pipeline.index:
        step = pipeline.step(step_name)
        value = {"text": body.strip("\n")} if isinstance(step, AiStep) else jsondoc.load(body, source)
        cases.fixture_of(step, raw := Raw(f"in {source}", value))
        for stray in survey.strays_in(pipeline, RawCase(source, {step_name: raw}, [], scenario)):
            raise stray.error
        saved = context.shelf.folder(pipeline).cases
        case = saved.get(scenario) or (saved.get(DEFAULT) if (visit or 1) > 1 else None)  # A new scenario inherits.
        present = case.files[step_name].value if case and step_name in case.files else []
        listed = present if isinstance(present, list) else [present]
        is_whole = isinstance(value, list) or isinstance(step, AgentStep | EachStep)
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
