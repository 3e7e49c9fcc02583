"""`pin`: accepts the definitions and the pure tools' results as they are now."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from notebook_agent.base.values import Data
from notebook_agent.engine import stream
from notebook_agent.engine.events import Event
from notebook_agent.errors import CheckFailed, ProjectError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.offline import as_fixtures
from notebook_agent.runtime.offline.cases import Case
from notebook_agent.runtime.offline.folders import Folder
from notebook_agent.runtime.offline.golden import Trace
from notebook_agent.suite.case_writing import baselines
from notebook_agent.suite.case_writing.baselines import WantedFile
from notebook_agent.suite.case_writing.contracts import wanted_contract
from notebook_agent.suite.replay import children
from notebook_agent.suite.replay.suite import Suite, SuiteOptions
from notebook_agent.suite.replay.verdict import Verdict


class CasesFail(Exception):
    """Some cases fail for a reason that `pin` cannot accept."""

    def __init__(self, verdicts: list[Verdict]) -> None:
        self.verdicts = verdicts


def pin(context: Context, names: Sequence[str]) -> list[str]:
    suite = Suite.of(context)
    wanted: dict[object, WantedFile] = {}
    accepted: list[str] = []
    if not (names := suite.tested(names)):
        raise ProjectError("no pipeline or agent is defined, so there is nothing to pin.")
    for name in names:
        subject, folder, cases = suite.load(name)
        verdicts = [verdict for case in cases for verdict in suite.judge(subject, case, SuiteOptions())]
        if broken := [verdict for verdict in verdicts if any(miss.kind != "result" for miss in verdict.misses)]:
            raise CasesFail(broken)
        found = [wanted_contract(context, subject, is_exact=not environment.is_forced_offline(), forgets=True)]
        for case, verdict in zip(cases, verdicts, strict=True):
            found += _with_new_results(context, folder, case, verdict)
        wanted |= {each.path: each for each in found}
        drifts = suite.judge_contract(subject, folder).misses if folder.contract else []
        accepted += [f"{name}: {miss.cause}" for miss in drifts if miss.kind == "contract"]
        accepted += [miss.cause for verdict in verdicts for miss in verdict.misses]
    paths = baselines.write_all(context.layout, list(wanted.values()), overwrite=True, quiet=True)
    for line in accepted:
        environment.say(f"accepted {line}")
    return paths


def _with_new_results(context: Context, folder: Folder, case: Case | Trace, verdict: Verdict) -> Iterator[WantedFile]:
    assert verdict.state is not None
    turns = stream.turns(verdict.state.current)
    if isinstance(case, Trace):
        yield _updated(context, case.label, case.raw, [turn.events for turn in turns])
    elif case.is_row and verdict.misses:
        raise CheckFailed(
            f"nothing was pinned, because {case.label} has drifted.", next_step="Run `notebook-agent test --update`."
        )
    elif not case.is_row:
        for turn in turns:
            label = case.fixtures[turn.heard.step].label
            raw = next(raw for each in folder.cases.values() for raw in each.files.values() if raw.label == label)
            yield _updated(context, label, raw.value, [[e for e in turn.events if e.step == turn.heard.step]])
        for step in (step for step in verdict.children if step in case.fixtures):
            fixture = case.fixtures[step]
            renewed = _items_with_results(fixture.entries[0], verdict.children[step])
            if renewed != fixture.entries[0]:  # A scenario that inherits it may play fewer of its lines.
                yield baselines.as_json(context.layout.root / fixture.label, renewed)


def _items_with_results(fixture: Data, played: list[Verdict]) -> Data:
    return fixture | {"items": children.rewritten_lines(fixture["items"], played, _item_with_results)}


def _item_with_results(files: Data, verdict: Verdict) -> Data:
    assert verdict.state is not None
    for turn in stream.turns(verdict.state.current):
        step = turn.heard.step
        files[step] = as_fixtures.with_results(files[step], [[event for event in turn.events if event.step == step]])
    below = {step: _items_with_results(files[step], its) for step, its in verdict.children.items() if step in files}
    return files | below


def _updated(context: Context, label: str, raw: Data, turns: list[list[Event]]) -> WantedFile:
    return baselines.as_json(context.layout.root / label, as_fixtures.with_results(raw, turns))
