"""`record`: asks the model again for saved cases, says what differs, and writes it if a person asks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from notebook_agent.base.values import Data
from notebook_agent.base.wording import as_sentence, count, suggest
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.project import label_examples
from notebook_agent.definitions.steps import ModelStep, Pipeline
from notebook_agent.engine.requests import ModelCall
from notebook_agent.errors import ProjectError, RunFailed
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.live import readiness
from notebook_agent.runtime.live.recording_model import INTERRUPTED, RecordingModel
from notebook_agent.runtime.offline import cases
from notebook_agent.runtime.offline.cases import Case
from notebook_agent.runtime.offline.folders import DEFAULT, Folder
from notebook_agent.runtime.offline.golden import Trace
from notebook_agent.store.recording_account import RecordingAccount
from notebook_agent.suite.case_writing import baselines, case_files
from notebook_agent.suite.case_writing.baselines import WantedFile
from notebook_agent.suite.case_writing.contracts import wanted_contract
from notebook_agent.suite.record import new_files, playing, record_summary
from notebook_agent.suite.record.new_files import Renewal
from notebook_agent.suite.replay import dry_run
from notebook_agent.suite.replay.replay import replay
from notebook_agent.suite.replay.staged_cases import staged
from notebook_agent.suite.replay.suite import Suite
from notebook_agent.views import progress

_CONCURRENCY = 8


class RecordOptions(NamedTuple):
    scenario: str | None
    overwrite: bool
    accept_failures: bool


class Recording(NamedTuple):
    summary: str
    paths: list[str]
    ok: bool


def record(context: Context, name: str, options: RecordOptions) -> Recording:
    subject, folder, everything = Suite.of(context).load(name)
    if isinstance(subject, Pipeline):
        subject = label_examples.for_live_runs(subject, context.workspace)
    chosen = _chosen(name, folder, everything, options.scenario)
    stages = {case.name: what for case in chosen if (what := staged(subject, case))}
    if not (to_ask := [case for case in chosen if case.name not in stages]):
        lines = [f"[record] {name}: there is no case to ask again.", *_left_alone(stages)]
        return Recording("\n".join(lines), [], True)
    _refuse_unready(context, subject)
    contract = wanted_contract(context, subject)
    account = RecordingAccount(context.database, context.new_id(live=True), f"record {name}")
    model = RecordingModel(context.workspace.settings, context.client, context.traffic, account, options.overwrite)
    recording = _Recording(subject, folder, model, options.accept_failures)
    with account.held():
        renewals = recording.renew_all(to_ask)
    if model.stopped:
        cause = as_sentence(replace(model.stopped, can_retry=False).text())
        raise RunFailed(f"record stopped, and nothing was written: {cause}\n{record_summary.spending(model.meters)}")

    recorded = {each.case.name for each in renewals if not each.failure}
    others = [case for case in everything if case.name not in recorded]
    copies = recording.old_fixtures_for(others, renewals[0])
    drifts = Suite.of(context).judge_contract(subject, folder).misses if folder.contract and recorded else []
    lines = [
        record_summary.headline(name, renewals, model.meters),
        *record_summary.by_field(renewals),
        *record_summary.drifts([miss.cause for miss in drifts if miss.kind == "contract"]),
        *_left_alone(stages),
    ]
    if copies:
        listed = record_summary.names([each.case.name for each in copies])
        lines.append(f"To keep passing, these get a copy of the old fixtures that they inherit: {listed}")
    unmended = stages.keys() - {each.case.name for each in copies}
    if red := [case.name for case in others if case.name in unmended and not recording.will_pass(case)]:
        lines.append(f"Left alone and failing `test`, so mend by hand: {record_summary.names(red)}")
    lines += record_summary.failures(renewals)

    paths: list[str] = []
    has_news = bool(drifts) or any(each.is_changed for each in renewals)
    if options.overwrite and recorded:
        paths = _write(context, folder, [*renewals, *copies], contract)
    if options.overwrite or not has_news:
        model.drop_replies(list(recorded))
    is_whole = len(recorded) == len(renewals)
    lines += _next_steps(folder, options.overwrite, has_news, is_whole)
    return Recording("\n".join(lines), paths, is_whole)


def _next_steps(folder: Folder, overwrite: bool, has_news: bool, is_whole: bool) -> Iterator[str]:
    if not has_news:
        yield "No case was changed."
    elif overwrite:
        yield f"Written to {folder.label}." + ("" if is_whole else " The cases that failed are as they were.")
    else:
        yield "Nothing was written. Add --overwrite (overwrite=True) to write these replies, with no new model call."
    if overwrite and not is_whole:
        yield "To get other replies for a case that failed, record it without --overwrite first."


def _chosen(name: str, folder: Folder, found: Sequence[Case | Trace], scenario: str | None) -> list[Case | Trace]:
    if not folder.traces and not any(raw.files for raw in folder.cases.values()):
        raise ProjectError(f'"{name}" has no saved case in {folder.label}.', next_step="Run it live, and save it.")
    groups = [case.group if isinstance(case, Case) else case.name for case in found]
    chosen = [case for case, group in zip(found, groups, strict=True) if scenario in (None, group, case.name)]
    if not chosen:
        raise ProjectError(
            f'"{name}" has no scenario "{scenario}".', next_step=suggest(scenario, dict.fromkeys(groups))
        )
    return chosen


def _refuse_unready(context: Context, subject: Pipeline | Agent) -> None:
    """Raise unless the subject may be recorded and its model is ready. No write runs, so none needs a function."""
    if isinstance(subject, Agent):
        readiness.refuse_unready(context.workspace, context.client, [subject])
    else:
        readiness.refuse_unsafe(subject)
        speakers = [step for each in subject.family() for step in each.steps_of(ModelStep)]
        readiness.refuse_unready(context.workspace, context.client, speakers)


def _left_alone(stages: dict[str, str]) -> Iterator[str]:
    for what in dict.fromkeys(stages.values()):
        listed = [case for case, found in stages.items() if found == what]
        yield f"Left alone, for staging {what} ({count(len(listed), 'case')}): {record_summary.names(listed)}"


class _Recording:
    def __init__(self, subject: Pipeline | Agent, folder: Folder, model: RecordingModel, accepts: bool) -> None:
        self._subject, self._folder, self._model, self._accepts = subject, folder, model, accepts
        self._base = cases.one_case(subject, folder, None) if isinstance(subject, Pipeline) else None
        self._inherited: dict[str, ModelCall] = {}

    def renew_all(self, chosen: list[Case | Trace]) -> list[Renewal]:
        """Record the chosen cases again, and return their renewals in order.

        Cases go one at a time until the model has been called, so that a bad key costs one call.

        That also puts the folder's own case, which comes first, before the scenarios that inherit from it.
        """
        done: dict[int, Renewal] = {}

        def renew(at: int) -> None:
            done[at] = self._renew(chosen[at])

        with progress.bar(len(chosen), "case") as update:
            while len(done) < len(chosen) and not self._model.meters:
                renew(len(done))
            rest = range(len(done), len(chosen))
            self._model.for_each(rest, renew, _CONCURRENCY, lambda _: update(len(done), ""))
        if self._model.stopped is INTERRUPTED:
            raise KeyboardInterrupt
        return [done[at] for at in sorted(done)]

    def _renew(self, case: Case | Trace) -> Renewal:
        subject, ask = self._subject, self._model.ask
        if isinstance(case, Trace):
            assert isinstance(subject, Agent)
            return new_files.of_trace(subject, case, playing.of_trace(subject, case, ask), self._accepts)
        assert isinstance(subject, Pipeline)
        raw, base = self._folder.cases[case.name], None if case.name == DEFAULT else self._base
        take = playing.of_case(subject, cases.bind(subject, case.name, raw, base), ask, self._inherited)
        renewal = new_files.of_case(subject, case, raw, base, take, self._accepts)
        if case.name == DEFAULT:
            self._base = cases.bind(subject, DEFAULT, new_files.with_files(raw, renewal.files), None)
            self._inherited = renewal.asked
        return renewal

    def will_pass(self, case: Case | Trace) -> bool:
        """Whether a case that is not recorded passes on what it will inherit."""
        if isinstance(case, Trace):
            assert isinstance(self._subject, Agent)
            return replay(self._subject, case).ok
        assert isinstance(self._subject, Pipeline)
        base = None if case.name == DEFAULT else self._base
        return dry_run.play(self._subject, cases.bind(self._subject, case.name, self._folder.cases[case.name], base)).ok

    def old_fixtures_for(self, others: list[Case | Trace], first: Renewal) -> list[Renewal]:
        """Return copies of the old fixtures for the scenarios that would fail on the new ones.

        A scenario that is not recorded must not turn red because the fixtures that it inherits are replaced.
        """
        subject, copies = self._subject, []
        if not isinstance(subject, Pipeline) or first.case.name != DEFAULT:
            return []
        old = self._folder.cases[DEFAULT].files
        for case in (case for case in others if isinstance(case, Case) and not case.is_row):
            raw = self._folder.cases[case.name]
            files = {name: old[name].value for name in first.files if name in case.fixtures and name not in raw.files}
            if files and dry_run.play(subject, case).ok and not self.will_pass(case):
                copies.append(Renewal(case, files))
        return copies


def _write(context: Context, folder: Folder, renewals: list[Renewal], contract: WantedFile) -> list[str]:
    """Write the renewed cases and the contract, all or nothing. Return the files that have changed."""
    if not folder.snapshot.unchanged():
        cause = f"{folder.label} changed while the model was asked, so nothing was written."
        raise ProjectError(cause, next_step="Run this again. The replies are kept.")
    traces: list[WantedFile] = []
    values: dict[str, Data] = {}
    for renewal in (each for each in renewals if each.is_changed):
        if isinstance(case := renewal.case, Trace):
            traces.append(baselines.as_json(context.layout.root / case.label, renewal.files[case.name]))
        else:
            old = folder.cases[case.name].files
            values[case.name] = {name: old[name].value for name in old if name not in renewal.dropped} | renewal.files
    wanted, unwanted = case_files.rewritten(context.layout, folder, values)
    changes = baselines.plan(context.layout, [*traces, *wanted, contract], overwrite=True, unwanted=unwanted)
    baselines.carry_out(changes, quiet=True)
    return [change.label for change in changes if not change.is_unused_copy]
