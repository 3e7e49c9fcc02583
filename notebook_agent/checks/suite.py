"""Every case of a project, and the verdict on each."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from notebook_agent.base import files
from notebook_agent.base.wording import did_you_mean, suggest
from notebook_agent.checks import contract, dry_run
from notebook_agent.checks.replay import LoopChat, Surface, replay
from notebook_agent.checks.verdict import Miss, Verdict
from notebook_agent.definitions.parts import Agent, Pipeline
from notebook_agent.definitions.workspace import Workspace
from notebook_agent.errors import ProjectError
from notebook_agent.offline.cases import Case, all_cases
from notebook_agent.offline.folders import Folder, Shelf
from notebook_agent.offline.golden import Trace

CONTRACT_CASE = "_contract"


class Options(NamedTuple):
    scenario: str | None = None
    reject: bool = False
    strict: bool = False
    surface: Surface = LoopChat
    contract: bool = True


class Suite:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.shelf = workspace, Shelf(workspace.layout)

    def names(self) -> list[str]:
        """Every pipeline and agent, and each skill that has fixtures of its own."""
        workspace = self.workspace
        workspace.refresh()
        skills = map(workspace.skill_subject, workspace.all("skill"))
        tested = [name for name in skills if (workspace.layout.fixtures / name).is_dir()]
        return [*workspace.all("pipeline"), *workspace.all("agent"), *tested]

    def orphans(self) -> dict[str, str]:
        """Each folder of fixtures that nothing would play, with a note on it."""
        layout, agents = self.workspace.layout, list(self.workspace.all("agent"))
        pipelines = [name for name in self.names() if name not in agents]
        notes = {}
        for parent, kind, known in (
            (layout.fixtures, "pipeline", pipelines),
            (layout.fixtures / "golden", "agent", agents),
        ):
            for path in sorted(parent.iterdir()) if parent.is_dir() else ():
                label = layout.label(path)
                if path.is_dir() and path.name not in (*known, "golden") and not files.is_litter(path.name):
                    hint = did_you_mean(path.name, known) + " If a notebook defines it, run `%pipeline export` there."
                    notes[label] = f"{label} matches no {kind}, so nothing in it is tested.{hint}"
                elif _is_stray(path, kind):
                    notes[label] = f"{label} matches no {kind}, so it is not read. Move it into the folder of one."
        return notes

    def load(self, name: str) -> tuple[Pipeline | Agent, Folder, Sequence[Case | Trace]]:
        subject = self.workspace.subject(name)
        folder = self.shelf.folder(subject)
        if isinstance(subject, Pipeline):
            return subject, folder, all_cases(subject, folder)
        if not folder.traces:
            raise ProjectError(
                f'agent "{name}" has no golden traces in {folder.label}.', next_step="Record one with chat.save(name)."
            )
        return subject, folder, folder.traces

    def test(self, names: Sequence[str], options: Options) -> list[Verdict]:
        if names:
            return [verdict for name in names for verdict in self.test_one(name, options, named=True)]
        verdicts = [verdict for name in self.names() for verdict in self.test_one(name, options, named=False)]
        if not any(verdict.case != CONTRACT_CASE for verdict in verdicts):
            why = "no pipeline or agent is defined. Start with `notebook-agent init`, or %%pipeline define"
            why += self.workspace.misnamed_config()
            if self.names():
                why = (
                    f'nothing has the scenario "{options.scenario}"'
                    if options.scenario is not None
                    else "no case reaches a gate"
                )
            verdicts.append(Verdict("project", "", [Miss(f"nothing was tested: {why}")]))
        if notes := self.orphans():
            verdicts.append(verdict := Verdict("project", "fixtures", []))
            verdict.warnings = list(notes.values())
            _harden(verdict, options)
        return verdicts

    def test_one(self, name: str, options: Options, named: bool = True) -> list[Verdict]:
        try:
            subject, folder, cases = self.load(name)
            if options.scenario is not None:
                cases = _chosen(name, cases, options.scenario, named)
            verdicts = [verdict for case in cases for verdict in self.judge(subject, case, options)]
            if options.reject and named and not verdicts:
                raise ProjectError(
                    f'"{name}" reaches no gate, so --reject has nothing to reject.', next_step="Add an approval step."
                )
            if folder.contract and options.contract:
                verdicts.append(self.judge_contract(subject, folder))
        except ProjectError as error:
            return [Verdict(name, "", [Miss.of(error)])]
        return verdicts

    @staticmethod
    def judge(subject: Pipeline | Agent, case: Case | Trace, options: Options) -> list[Verdict]:
        if isinstance(case, Trace):
            assert isinstance(subject, Agent)
            verdict = replay(subject, case, options.surface, options.reject)
            assert verdict.state is not None
            return [] if options.reject and verdict.ok and not verdict.state.requests else [verdict]
        assert isinstance(subject, Pipeline)
        verdicts = dry_run.play_rejections(subject, case) if options.reject else [dry_run.play(subject, case)]
        for verdict in verdicts:
            _harden(verdict, options)
        return verdicts

    def judge_contract(self, subject: Pipeline | Agent, folder: Folder) -> Verdict:
        assert folder.contract is not None
        known, settings = folder.derived.get("contract"), self.workspace.settings
        # A tool's gate can be set after linking, so an agent is compared each time.
        if (
            known is None
            or known[0] is not subject
            or isinstance(subject, Agent)
            or any(s.agent for s in subject.steps)
        ):
            known = folder.derived["contract"] = subject, contract.misses(subject, settings, folder.contract)
        return Verdict(subject.name, CONTRACT_CASE, list(known[1]), folder.contract.label, subject)


def _is_stray(path: Path, kind: str) -> bool:
    """Other JSON in the top folder may belong to other tests."""
    is_ours = path.suffix.lower() == ".json" and (kind == "agent" or path.name.startswith("_"))
    return not files.is_litter(path.name) and (is_ours or path.suffix.lower() == ".jsonl")


def _harden(verdict: Verdict, options: Options) -> None:
    if options.strict:
        verdict.misses += [Miss(f"--strict fails on a warning: {warning}") for warning in verdict.warnings]


def _chosen(name: str, cases: Sequence[Case | Trace], scenario: str, named: bool) -> list[Case | Trace]:
    groups = [case.group if isinstance(case, Case) else case.name for case in cases]
    chosen = [case for case, group in zip(cases, groups, strict=True) if scenario in (group, case.name)]
    if named and not chosen:
        raise ProjectError(
            f'"{name}" has no scenario "{scenario}".', next_step=suggest(scenario, dict.fromkeys(groups))
        )
    return chosen
