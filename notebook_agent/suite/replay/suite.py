"""Every case of a project, and the verdict on each."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from notebook_agent.base import files
from notebook_agent.base.wording import did_you_mean, suggest
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.project import families
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.engine import stream
from notebook_agent.errors import ProjectError
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.offline.cases import Case
from notebook_agent.runtime.offline.fixture_files import FOLDER as FILES_FOLDER
from notebook_agent.runtime.offline.folders import Folder, Shelf, is_note
from notebook_agent.runtime.offline.golden import Trace
from notebook_agent.runtime.offline.misses import RECORD, Miss
from notebook_agent.runtime.offline.survey import Entry, all_cases, survey
from notebook_agent.suite.replay import contract, drift, dry_run
from notebook_agent.suite.replay.replay import LoopChat, Surface, replay
from notebook_agent.suite.replay.staged_cases import staged
from notebook_agent.suite.replay.verdict import Verdict

CONTRACT_CASE = "_contract"
_ITEMS_CASE = "_items"
FILES_CASE = "_unread"  # The verdict on what a folder holds beside its cases.


class SuiteOptions(NamedTuple):
    scenario: str | None = None
    reject: bool = False
    strict: bool = False
    surface: Surface = LoopChat
    contract: bool = True


class Suite:
    def __init__(self, workspace: Workspace, shelf: Shelf | None = None) -> None:
        self.workspace, self.shelf = workspace, shelf or Shelf(workspace.layout)

    @classmethod
    def of(cls, context: Context) -> Suite:
        """A project's suite, which shares the files that the project has already read."""
        return cls(context.workspace, context.shelf)

    def names(self) -> list[str]:
        """Every pipeline and agent but the only children, and each skill or agent that has fixtures as a pipeline."""
        workspace = self.workspace
        workspace.refresh()
        alone = [
            *map(workspace.skill_subject, workspace.all("skill")),
            *(f"{it}.agent" for it in workspace.all("agent")),
        ]
        tested = [name for name in alone if (workspace.layout.fixtures / name).is_dir()]
        left_out = only_children(workspace)
        return [name for name in (*workspace.all("pipeline"), *workspace.all("agent"), *tested) if name not in left_out]

    def parents(self, child: str) -> list[str]:
        """The tested pipelines that run this one for their items, at any depth."""
        return [name for name in self.names() if child in families.below(self.workspace, [name])]

    def tested(self, names: Sequence[str]) -> list[str]:
        """The pipelines and agents whose cases test these, or all. An only child is tested by its parents."""
        self.workspace.refresh()
        return self._with_parents(names, only_children(self.workspace))

    def _with_parents(self, names: Sequence[str], left_out: list[str]) -> list[str]:
        parents = {parent: None for name in names if name in left_out for parent in self.parents(name)}
        return [*(name for name in names if name not in (*left_out, *parents)), *parents] or self.names()

    def orphans(self) -> dict[str, str]:
        """Each folder of fixtures that nothing would play, with a note on it."""
        layout, agents = self.workspace.layout, list(self.workspace.all("agent"))
        pipelines = [name for name in self.names() if name not in agents]
        notes, ours = {}, ("golden", FILES_FOLDER)
        for parent, kind, known in (
            (layout.fixtures, "pipeline", pipelines),
            (layout.fixtures / "golden", "agent", agents),
        ):
            for path in sorted(parent.iterdir()) if parent.is_dir() else ():
                label = layout.label(path)
                if path.is_dir() and path.name not in (*known, *ours) and not files.is_litter(path.name):
                    hint = did_you_mean(path.name, known) + " If a notebook defines it, run `%pipeline export` there."
                    notes[label] = f"{label} matches no {kind}, so nothing in it is tested.{hint}"
                elif _is_stray(path, kind):
                    notes[label] = f"{label} matches no {kind}, so it is not read. Move it into the folder of one."
        return notes

    def load(self, name: str) -> tuple[Pipeline | Agent, Folder, Sequence[Case | Trace]]:
        """Return the pipeline or agent of this name, its folder and its cases. Raises on the first broken file."""
        subject = self.workspace.subject(name)
        folder = self.shelf.folder(subject)
        self.entries(subject, folder)
        return subject, folder, all_cases(subject, folder)

    @staticmethod
    def entries(
        subject: Pipeline | Agent, folder: Folder, scenario: str | None = None, named: bool = True
    ) -> list[Entry]:
        """The cases of one scenario, or all. A pipeline that was `named` must have that scenario."""
        entries = survey(subject, folder)
        if not entries:
            cause = "".join(
                [
                    f'agent "{subject.name}" has no golden traces in {folder.label}.',
                    *map("\n{}.".format, folder.warnings),
                ]
            )
            raise ProjectError(cause, next_step="Record one with chat.save(name).")
        if scenario is None:
            return entries
        chosen = [entry for entry in entries if scenario in (entry.group, entry.name)]
        if named and not chosen:
            groups = {entry.group: None for entry in entries}
            raise ProjectError(f'"{subject.name}" has no scenario "{scenario}".', next_step=suggest(scenario, groups))
        return chosen + [entry for entry in entries if entry.name == CONTRACT_CASE and entry not in chosen]

    def test(self, names: Sequence[str], options: SuiteOptions) -> list[Verdict]:
        if names:
            self.workspace.refresh()
            left_out = only_children(self.workspace)
            tested = self._with_parents(names, left_out)
            verdicts = [verdict for name in tested for verdict in self.test_one(name, options, named=True)]
            return verdicts + _unplayed([name for name in left_out if name in names], verdicts, options)
        verdicts = [verdict for name in self.names() for verdict in self.test_one(name, options, named=False)]
        if not any(verdict.case not in (CONTRACT_CASE, FILES_CASE) for verdict in verdicts):
            why = "no pipeline or agent is defined. Start with `notebook-agent init`, or %%pipeline define"
            why += self.workspace.misnamed_config()
            if self.names():
                why = (
                    f'nothing has the scenario "{options.scenario}"'
                    if options.scenario is not None
                    else "no case reaches a gate"
                )
            verdicts.append(Verdict("project", "", [Miss(f"nothing was tested: {why}")]))
        verdicts += _unplayed(only_children(self.workspace), verdicts, options)
        if notes := self.orphans():
            verdicts.append(_harden(Verdict("project", "fixtures", [], warnings=list(notes.values())), options))
        return verdicts

    def test_one(self, name: str, options: SuiteOptions, named: bool = True) -> list[Verdict]:
        try:
            subject = self.workspace.subject(name)
            folder = self.shelf.reading(subject)
            entries = self.entries(subject, folder, options.scenario, named)
            verdicts = [verdict for entry in entries for verdict in self.judge_entry(subject, entry, options)]
            if options.reject and named and not verdicts:
                raise ProjectError(
                    f'"{name}" reaches no gate, so --reject has nothing to reject.', next_step="Add an approval step."
                )
        except ProjectError as error:
            return [Verdict(name, "", [Miss.of(error)])]
        if folder.contract and options.contract:
            verdicts.append(self.judge_contract(subject, folder))
        if folder.warnings:
            verdicts.append(_harden(Verdict(name, FILES_CASE, [], warnings=list(folder.warnings)), options))
        return verdicts

    @staticmethod
    def unplayable(subject: Pipeline | Agent, entry: Entry) -> Verdict:
        misses = [*_stray_misses(entry), *map(Miss.of, entry.errors)]
        place = entry.errors[0].place if entry.errors and entry.is_row else None
        return Verdict(subject.name, entry.name, misses, str(place or ""), is_row=entry.is_row)

    def judge_entry(self, subject: Pipeline | Agent, entry: Entry, options: SuiteOptions) -> list[Verdict]:
        verdicts = self.judge(subject, entry.case, options) if entry.case else []
        if not verdicts and (entry.errors or entry.strays):
            return [self.unplayable(subject, entry)]
        for verdict in verdicts if entry.strays else ():
            verdict.misses[:0] = _stray_misses(entry)
        return verdicts

    @staticmethod
    def judge(subject: Pipeline | Agent, case: Case | Trace, options: SuiteOptions) -> list[Verdict]:
        if isinstance(case, Trace):
            assert isinstance(subject, Agent)
            verdict = replay(subject, case, options.surface, options.reject)
            assert verdict.state is not None
            if (
                (talk := verdict.state.conversation)
                and talk.fault
                and talk.fault.cause == "test"
                and not staged(subject, case)
            ):
                verdict.misses = [replace(miss, remedy=miss.remedy or RECORD) for miss in verdict.misses]
            if any(tool.gates for tool in subject.tools.values()):
                played = zip(case.turns, stream.turns(verdict.state.current), strict=False)
                found = (
                    text for turn, record in played for text in dry_run.unrecorded_gates(subject, turn, record.events)
                )
                verdict.warnings += [f"{case.label}: {text}" for text in dict.fromkeys(found)]
            return [] if options.reject and verdict.ok and not verdict.state.requests else [_harden(verdict, options)]
        assert isinstance(subject, Pipeline)
        verdicts = dry_run.play_rejections(subject, case) if options.reject else [dry_run.play(subject, case)]
        return [_harden(verdict, options) for verdict in verdicts]

    def judge_contract(self, subject: Pipeline | Agent, folder: Folder) -> Verdict:
        assert folder.contract is not None
        known, settings = folder.derived.get("contract"), self.workspace.settings
        # A tool's gate can be set after linking, so an agent is compared each time.
        if (
            known is None
            or known[0] is not subject
            or isinstance(subject, Agent)
            or any(step.agent for each in subject.family() for step in each.steps)
        ):
            known = folder.derived["contract"] = subject, drift.misses(subject, settings, folder.contract)
        verdict = Verdict(subject.name, CONTRACT_CASE, list(known[1]), folder.contract.label, subject)
        if verdict.ok and folder.contract.value["format"] < contract.FORMAT:
            lacks = "the names in templates, most vars or the approval timeout"
            verdict.notes.append(f"It has format 1, which does not hold {lacks}. Run `pin {subject.name}` to add them")
        return verdict


def only_children(workspace: Workspace) -> list[str]:
    """The pipelines and agents that have no cases but the items of an `each` step.

    Each is below a pipeline that is tested itself, so pipelines that only run each other are not among them.
    """
    fixtures, pipelines = workspace.layout.fixtures, workspace.all("pipeline")
    if not (children := families.below(workspace, pipelines)):
        return []
    bare = [name for name in children if not (fixtures / name).is_dir() and not (fixtures / "golden" / name).is_dir()]
    reached = families.below(workspace, (name for name in pipelines if name not in bare))
    return [name for name in reached if name in bare and (name in pipelines or name in workspace.all("agent"))]


def judge_only_child(name: str, verdicts: Iterable[Verdict]) -> Verdict:
    """Fails unless one of these cases gives the child an item."""
    if any(played.name in (name, f"{name}.agent") for verdict in verdicts for played in verdict.family()):
        return Verdict(name, _ITEMS_CASE, [])
    cause = f'nothing tests "{name}": it has no cases of its own, and no case gives it an item'
    return Verdict(name, _ITEMS_CASE, [Miss(cause, next_step="Save a run that has items, or a run of it alone")])


def _unplayed(children: list[str], verdicts: list[Verdict], options: SuiteOptions) -> list[Verdict]:
    """Return a failing verdict for each only child that no case gave an item.

    There are none where cases fail or are passed over, since that may be why a child had no item.
    """
    if not children or options.scenario is not None or options.reject or not all(each.ok for each in verdicts):
        return []
    return [verdict for name in children if not (verdict := judge_only_child(name, verdicts)).ok]


def _is_stray(path: Path, kind: str) -> bool:
    """Whether a file in the top folder looks like a misplaced one of ours.

    Other files in the top folder may belong to other tests.
    """
    name = path.name.lower()
    is_ours = kind == "agent" or (name.startswith("_") and ".json" in name) or name.endswith((".jsonl", ".ndjson"))
    return is_ours and path.is_file() and not files.is_litter(name) and not is_note(name)


def _stray_misses(entry: Entry) -> list[Miss]:
    return [Miss(str(stray.error), topic=f"the fixture {stray.step} matches no step") for stray in entry.strays]


def _harden(verdict: Verdict, options: SuiteOptions) -> Verdict:
    if options.strict:
        verdict.misses += [Miss(f"--strict fails on a warning: {warning}", "strict") for warning in verdict.warnings]
    return verdict
