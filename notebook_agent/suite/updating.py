"""`test --update`: accepts what the replays now do. It asks no model, and runs only pure functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from notebook_agent.base.values import Data, alike
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.engine import stream
from notebook_agent.errors import ProjectError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.offline import as_fixtures, cases
from notebook_agent.runtime.offline.cases import Case
from notebook_agent.runtime.offline.folders import DEFAULT, Folder, Raw, RawCase
from notebook_agent.runtime.offline.golden import Trace
from notebook_agent.runtime.offline.misses import RECORD, Miss
from notebook_agent.runtime.offline.survey import Entry, survey
from notebook_agent.suite.case_writing import baselines, case_files, renewed_files
from notebook_agent.suite.case_writing.baselines import WantedFile
from notebook_agent.suite.case_writing.contracts import wanted_contract
from notebook_agent.suite.replay import contract, drift, dry_run, expectations
from notebook_agent.suite.replay.suite import CONTRACT_CASE, Suite, SuiteOptions
from notebook_agent.suite.replay.verdict import Verdict

_NEW_FAILURE = "Mend that, or add --accept-failures (accept_failures=True) to expect this failure from now on"


@dataclass
class Update:
    """What would be written. Finding it and applying it are separate steps."""

    files: list[WantedFile] = field(default_factory=list)
    removals: list[Path] = field(default_factory=list)
    accepted: list[Verdict] = field(default_factory=list)  # Each miss is a change that the files accept.
    refused: list[Verdict] = field(default_factory=list)  # Each miss is a reason to write nothing.


def plan(context: Context, names: Sequence[str], scenario: str | None, accept_failures: bool) -> Update:
    update, suite = Update(), Suite.of(context)
    for name in suite.tested(names):
        try:
            subject = context.workspace.subject(name)
            folder = suite.shelf.reading(subject)
            entries = suite.entries(subject, folder, scenario, named=bool(names))
            if entries:
                _Planner(context, subject, folder, update, accept_failures).plan(entries)
        except ProjectError as error:
            update.refused.append(Verdict(name, "", [Miss.of(error)]))
    return update


def apply(context: Context, update: Update) -> None:
    baselines.carry_out(baselines.plan(context.layout, update.files, True, unwanted=update.removals), quiet=True)


class _Planner:
    def __init__(
        self, context: Context, subject: Pipeline | Agent, folder: Folder, update: Update, accept_failures: bool
    ) -> None:
        self.context, self.subject, self.folder = context, subject, folder
        self.update, self.accept_failures = update, accept_failures
        self.removed: list[str] = []
        self.rewritten: dict[str, Data] = {}  # The files of each case, by its name.

    def plan(self, entries: list[Entry]) -> None:
        subject, folder, suite = self.subject, self.folder, Suite.of(self.context)
        if broken := [entry for entry in survey(subject, folder) if entry.errors]:
            self.update.refused += [suite.unplayable(subject, entry) for entry in broken]
            return
        if folder.contract and not contract.unreadable(folder.contract.value):
            if renamed := drift.renamed_steps(folder.contract.value, subject):
                # Its fixtures would be dropped, and a write would forget what it has sent.
                misses = [Miss(f"step {it.old} seems to have become {it.new}", remedy=it.remedy) for it in renamed]
                self.update.refused.append(Verdict(subject.name, CONTRACT_CASE, misses))
                return
            self.removed = drift.removed_steps(folder.contract.value, subject)
        # Only the contract tells a removed step's fixture from a misspelt one, and the other cases still need that.
        if not self.removed or len(entries) == len(survey(subject, folder)):
            self.update.files.append(wanted_contract(self.context, subject, not environment.is_forced_offline()))
            self.update.accepted += [suite.judge_contract(subject, folder)] if folder.contract else []
        for entry in entries:
            if isinstance(entry.case, Trace):
                self._trace(entry.case)
            elif isinstance(subject, Pipeline):
                self._case(subject, entry)
        wanted, unwanted = case_files.rewritten(self.context.layout, folder, self.rewritten)
        self.update.files += wanted
        self.update.removals += unwanted

    def _trace(self, trace: Trace) -> None:
        (verdict,) = Suite.of(self.context).judge(self.subject, trace, SuiteOptions())
        assert verdict.state is not None
        if any(miss.kind != "result" for miss in verdict.misses):
            self.update.refused.append(verdict)
            return
        turns = [turn.events for turn in stream.turns(verdict.state.current)]
        path = self.context.layout.root / trace.label
        self.update.files.append(baselines.as_json(path, as_fixtures.with_results(trace.raw, turns)))
        self.update.accepted.append(verdict)

    def _case(self, pipeline: Pipeline, entry: Entry) -> None:
        raw = self.folder.cases[entry.name]
        given = renewed_files.without_steps({name: file.value for name, file in raw.files.items()}, self.removed)
        case = self._bound(pipeline, entry.name, given)
        played = dry_run.play(pipeline, cases.without_answers(pipeline, case))
        obstacles = [Miss.of(stray.error) for stray in entry.strays if stray.step not in self.removed]
        if obstacles := obstacles + self._failure(pipeline, played, case):
            self.update.refused.append(played.failing(obstacles))
            return
        new = renewed_files.of_case(given, case, played)
        if not (proof := dry_run.play(pipeline, self._bound(pipeline, entry.name, new))).ok:
            self.update.refused.append(proof)
            return
        self.rewritten[entry.name] = new
        self.update.accepted.append(played.failing(_changes(raw, new, case, played)))

    def _failure(self, pipeline: Pipeline, played: Verdict, case: Case, is_excused: bool = False) -> list[Miss]:
        """Return the misses for a failure of the run that an update may not accept.

        `is_excused` is for an item that expects nothing, and whose parent expects the step to fail.
        """
        assert played.state is not None
        if (failure := played.state.failure) is None:
            return []
        was_foreseen = expectations.foresees_failure(case.expect)
        is_known = is_excused or (was_foreseen and case.expect.get("stopped_at", failure.step) == failure.step)
        if found := self._failures_of_items(failure.step, played, case, is_known):
            return found
        miss = dry_run.failure_miss(pipeline, case, failure)
        if failure.fault.cause == "test":
            return [each for each in played.misses if each.remedy == RECORD and failure.step in played.children] or [
                miss
            ]
        return [] if is_known or self.accept_failures else [Miss(miss.cause, "error", _NEW_FAILURE, remedy=miss.remedy)]

    def _failures_of_items(self, step: str, played: Verdict, case: Case, is_known: bool) -> list[Miss]:
        """Return the misses for those failures of the step's items that an update may not accept.

        An item that passed may not start to fail behind another whose failure is expected.
        """
        judged = []
        for item in played.children.get(step, ()):
            assert isinstance(item.subject, Pipeline)
            own = (
                case._replace(fixtures={}, expect={})
                if item.line is None
                else case.fixtures[step].items[item.line].case
            )
            judged.append(item.failing(self._failure(item.subject, item, own, is_known and not own.expect)))
        return list(dry_run.by_cause(step, judged))

    def _bound(self, pipeline: Pipeline, name: str, given: Data) -> Case:
        """The case with these files, on top of the default case as it will be."""
        raw, base = self.folder.cases[name], None
        if name != DEFAULT and not raw.is_row:
            present = {step: file.value for step, file in self.folder.cases[DEFAULT].files.items()}
            base = self._bound(pipeline, DEFAULT, self.rewritten.get(DEFAULT, present))
        labels = {step: file.label for step, file in raw.files.items()}
        files = {step: Raw(labels.get(step, f"{raw.label}/{step}.json"), value) for step, value in given.items()}
        return cases.bind(pipeline, name, raw._replace(files=files), base)


def _changes(raw: RawCase, new: Data, case: Case, played: Verdict) -> list[Miss]:
    assert played.state is not None
    found = expectations.misses(case.expect, played.state)
    if played.children:
        assert isinstance(played.subject, Pipeline)
        found += [miss for miss in dry_run.play(played.subject, case).misses if miss not in found]
    for name in {**raw.files, **new}:
        if name not in new:
            found.append(Miss(f"the fixture of {name} is removed"))
        elif not (name in raw.files and alike(raw.files[name].value, new[name])) and not (name == "_expect" and found):
            what = "the expectation gains what is new" if name == "_expect" else f"the fixture of {name} is rewritten"
            found.append(Miss(what))
    return found
