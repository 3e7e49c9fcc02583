"""`pin`: accepts the definitions and the pure tools' results as they are now."""

from __future__ import annotations

from collections.abc import Sequence

from notebook_agent.api.report import Report
from notebook_agent.base.values import Data
from notebook_agent.checks.suite import Options
from notebook_agent.checks.verdict import Drift
from notebook_agent.engine import stream
from notebook_agent.engine.events import Event
from notebook_agent.errors import CheckFailed, ProjectError
from notebook_agent.offline import recording
from notebook_agent.offline.golden import Trace
from notebook_agent.recording import baselines, saving
from notebook_agent.recording.baselines import Wanted
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context


def pin(context: Context, names: Sequence[str]) -> list[str]:
    suite = context.suite
    wanted: dict[object, Wanted] = {}
    accepted: list[str] = []
    if not (names := names or suite.names()):
        raise ProjectError("no pipeline or agent is defined, so there is nothing to pin.")
    for name in names:
        subject, folder, cases = suite.load(name)
        verdicts = [verdict for case in cases for verdict in suite.judge(subject, case, Options())]
        if broken := [v for v in verdicts if not all(isinstance(error, Drift) for error in v.errors)]:
            report = Report(broken)
            raise CheckFailed(f"nothing was pinned, because a case fails for another reason:\n{report._text()}", report)
        found = [saving.wanted_contract(context, subject)]
        for case, verdict in zip(cases, verdicts, strict=True):
            assert verdict.state is not None
            turns = stream.turns(verdict.state.current)
            if isinstance(case, Trace):
                found.append(_updated(context, case.label, case.raw, turns))
            elif case.is_row and verdict.errors:
                raise CheckFailed(
                    f"nothing was pinned, because {case.label} has drifted.", next_step="Save that batch again."
                )
            elif not case.is_row:
                for events in turns:
                    own = case.fixtures[events[0].step]
                    raws = (
                        raw for each in folder.cases.values() for raw in each.files.values() if raw.label == own.label
                    )
                    found.append(
                        _updated(
                            context, own.label, next(raws).value, [[e for e in events if e.step == events[0].step]]
                        )
                    )
        wanted |= {each.path: each for each in found}
        drifts = suite.judge_contract(subject, folder).errors[:-1] if folder.contract else []
        accepted += [f"{name}: {line.removeprefix('[contract] FAIL ')}" for line in drifts]
        accepted += [error.partition(". If that is intended")[0] for verdict in verdicts for error in verdict.errors]
    paths = baselines.write_all(context.layout, list(wanted.values()), overwrite=True, quiet=True)
    for line in accepted:
        environment.say(f"accepted {line}")
    return paths


def _updated(context: Context, label: str, raw: Data, turns: list[list[Event]]) -> Wanted:
    def with_results(turn: Data, events: list[Event]) -> Data:
        ran = [event.body for event in events if event.kind == "called" and event.body["meter"]["source"] == "code"]
        results = (turn.get("results") or {}) | {body["id"]: recording.result(body) for body in ran}
        return turn | {"results": results} if results else turn

    value = (
        raw | {"turns": list(map(with_results, raw["turns"], turns))} if "turns" in raw else with_results(raw, turns[0])
    )
    return baselines.as_json(context.layout.root / label, value)
