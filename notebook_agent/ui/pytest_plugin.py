"""Collects each case, golden trace and scorecard as a test, in a project that opts in."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from notebook_agent.errors import CheckFailed, Error

if TYPE_CHECKING:
    from notebook_agent.definitions.project.layout import Layout
    from notebook_agent.suite.replay.suite import Suite

_LAYOUT: pytest.StashKey[Layout] = pytest.StashKey()
_HELP = "collect the notebook_agent project's cases, golden traces and scorecards as tests"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--notebook-agent", action="store_true", help=_HELP)
    parser.addini("notebook_agent", _HELP, type="bool", default=False)


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    config = session.config
    if not (config.getoption("notebook_agent") or config.getini("notebook_agent")):
        return
    from notebook_agent.definitions.project.layout import discover

    try:
        layout = config.stash[_LAYOUT] = discover(config.rootpath)
    except Error as error:
        raise pytest.UsageError(str(error)) from None
    if not layout.config.is_file():
        raise pytest.UsageError(
            f"notebook_agent is switched on, but {layout.config} does not exist. See `notebook-agent init`."
        )
    roots = [(config.invocation_params.dir / path).resolve() for path in config.args]
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not any(map(layout.config.is_relative_to, roots)):
        config.args.append(str(layout.config))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    layout = parent.config.stash.get(_LAYOUT, None)
    if layout and file_path.name == layout.config.name and file_path.resolve() == layout.config:
        return ProjectFile.from_parent(parent, path=file_path)
    return None


class ProjectFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from notebook_agent.definitions.project.workspace import Workspace
        from notebook_agent.evals import folder as evals
        from notebook_agent.suite.replay.suite import CONTRACT_CASE, Suite, only_children

        try:
            suite = Suite(Workspace(self.config.stash[_LAYOUT], {}))
            if not (names := suite.names()):
                raise CheckFailed("no pipeline or agent is defined, so nothing would be tested.")
        except Error as error:
            raise self.CollectError(str(error)) from None
        for note in suite.orphans().values():
            self.warn(pytest.PytestCollectionWarning(note))
        for name in names:
            try:
                subject = suite.workspace.subject(name)
                folder = suite.shelf.reading(subject)
                listed: list[str | None] = [entry.name for entry in suite.entries(subject, folder)]
                listed += [CONTRACT_CASE] if folder.contract else []
                for note in folder.warnings:
                    self.warn(pytest.PytestCollectionWarning(note))
            except Error:
                listed = [None]  # Its one test fails with the reason.
            for case in listed:
                yield CaseItem.from_parent(self, name=f"{name}[{case or 'load'}]", suite=suite, subject=name, case=case)
        for name in only_children(suite.workspace):
            yield ChildItem.from_parent(self, name=f"{name}[_items]", suite=suite, subject=name, case=None)
        for name in evals.names(suite.workspace.layout):
            yield ScorecardItem.from_parent(self, name=f"eval[{name}]", suite=suite, subject=name, case=None)


class CaseItem(pytest.Item):
    def __init__(self, *, suite: Suite, subject: str, case: str | None, **more: Any) -> None:
        super().__init__(**more)
        self._suite, self._subject, self._case = suite, subject, case

    def runtest(self) -> None:
        from notebook_agent.suite.replay.suite import CONTRACT_CASE, SuiteOptions
        from notebook_agent.suite.reports.transcript import transcript

        suite = self._suite
        subject = suite.workspace.subject(self._subject)
        folder = suite.shelf.reading(subject)
        entries = suite.entries(subject, folder)
        if self._case == CONTRACT_CASE and folder.contract:
            verdicts = [suite.judge_contract(subject, folder)]
        elif entry := next((entry for entry in entries if entry.name == self._case), None):
            verdicts = suite.judge_entry(subject, entry, SuiteOptions())
        else:
            raise CheckFailed(f"{folder.label} changed while the tests ran.", next_step="Run them again.")
        for warning in (warning for verdict in verdicts for warning in verdict.warnings):
            self.warn(pytest.PytestWarning(warning))
        if not all(verdict.ok for verdict in verdicts):
            raise CheckFailed(transcript(verdicts))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if isinstance(excinfo.value, Error) else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name


class ChildItem(CaseItem):
    """Whether any item plays a pipeline that has no cases of its own. Its parents' tests judge those items."""

    def runtest(self) -> None:
        from notebook_agent.suite.replay.suite import SuiteOptions, judge_only_child

        suite, name = self._suite, self._subject
        played = (verdict for parent in suite.parents(name) for verdict in suite.test_one(parent, SuiteOptions()))
        if errors := judge_only_child(name, played).errors:
            raise CheckFailed(errors[0])


class ScorecardItem(CaseItem):
    def runtest(self) -> None:
        from notebook_agent.evals import checking
        from notebook_agent.evals import folder as evals

        checked = checking.check(self._suite, evals.EvalFolder(self._suite.workspace.layout, self._subject))
        if checked.errors:
            raise CheckFailed("\n".join(checked.lines()))
