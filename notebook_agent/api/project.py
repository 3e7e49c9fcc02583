"""`Project`: the definitions, tests and runs of one folder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from notebook_agent.api import testing
from notebook_agent.api.agent import Agent
from notebook_agent.api.chat import Chat
from notebook_agent.api.definition import overview
from notebook_agent.api.display import Shown
from notebook_agent.api.pipeline import Pipeline
from notebook_agent.api.report import Report
from notebook_agent.api.run import Run, adopt
from notebook_agent.base.wording import printable, suggest
from notebook_agent.errors import CheckFailed, ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.views import html

if TYPE_CHECKING:
    import pandas as pd

    from notebook_agent.api.erasure import Erasure
    from notebook_agent.api.score import Score

_Definitions = Iterable[Mapping[str, Any]]


class Project(Shown):
    """The pipelines, skills, agents and fixtures of one folder. Get one from `load`.

    Edits to its files and cells take effect at the next call. Display it to see what it defines.

    Example:
        >>> na.load().pipeline("tickets").test()
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    @property
    def root(self) -> Path:
        """The project's folder.

        Example:
            >>> (project.root / "config.yaml").read_text()
        """
        return self._context.layout.root

    def define(
        self,
        skills: _Definitions = (),
        pipelines: _Definitions = (),
        agents: _Definitions = (),
        functions: Iterable[Callable[..., Any]] = (),
    ) -> None:
        """Add definitions from Python, as the cell magics do. They shadow those of the same name in files.

        Args:
            skills: Dicts shaped as the files in `skills/`. An `output_schema` may be a pydantic model.
            pipelines: Dicts shaped as the items of `pipelines:` in the config.
            agents: Dicts shaped as the items of `agents:` in the config.
            functions: Actions and tools that are neither in a module of the project nor at the notebook's top level.

        Raises:
            ProjectError: A definition is broken, or its name is taken. None of them is added.
            UsageError: A function has neither `@na.action` nor `@na.tool`.

        Example:
            >>> project.define(skills=[{"name": "greet", "prompt": "Greet {{name}}."}])
        """
        given = {"skill": skills, "pipeline": pipelines, "agent": agents}
        if wrong := next((kind for kind, items in given.items() if isinstance(items, Mapping | str)), None):
            raise UsageError(f"{wrong}s takes a list of dicts.", next_step="Put brackets around it.")
        workspace = self._context.workspace
        workspace.add_functions(functions)
        for note in workspace.define([(kind, item) for kind, items in given.items() for item in items], "define()"):
            environment.say(note)

    def pipeline(self, name: str) -> Pipeline:
        """Get a pipeline, to run, map or test.

        Args:
            name: Its name, in a file or a cell.

        Returns:
            The `Pipeline`.

        Raises:
            ProjectError: There is no such pipeline, or its definition is broken.

        Example:
            >>> project.pipeline("tickets")
        """
        self._context.pipeline(name)
        return Pipeline(self._context, name)

    def skill(self, name: str) -> Pipeline:
        """Get a skill as a pipeline of one step, to run, map or test.

        Args:
            name: Its name, in a file or a cell.

        Returns:
            The `Pipeline`.

        Raises:
            ProjectError: There is no such skill, or its definition is broken.

        Example:
            >>> project.skill("triage")
        """
        workspace = self._context.workspace
        workspace.refresh()
        if name not in (known := workspace.all("skill")):
            raise ProjectError(
                f'skill "{name}" not found.', next_step=suggest(name, known) or " Define it with %%skill."
            )
        return self.pipeline(workspace.skill_subject(name))

    def agent(self, name: str) -> Agent:
        """Get an agent, to chat with or test.

        Args:
            name: Its name, in a file or a cell.

        Returns:
            The `Agent`.

        Raises:
            ProjectError: There is no such agent, or its definition is broken.

        Example:
            >>> project.agent("support")
        """
        self._context.agent(name)
        return Agent(self._context, name)

    def test(
        self,
        *names: str,
        scenario: str | None = None,
        reject: bool = False,
        strict: bool = False,
        update: bool = False,
        accept_failures: bool = False,
    ) -> Report:
        """Replay fixtures and golden traces, and compare the definitions with their contracts. This needs no key.

        Args:
            *names: Pipelines and agents. With none, everything is tested.
            scenario: Only this scenario, saved batch or golden trace.
            reject: Skip at each gate in turn, and reject each proposal, whatever the fixtures say.
            strict: Fail on a warning too.
            update: First rewrite the expectations and the contract from the replays, and print what changes.
            accept_failures: With `update`, let a case that passed become an expected failure.

        Returns:
            A `Report`, in which every case has passed.

        Raises:
            CheckFailed: A case failed, a file is broken, or nothing was tested. Its `report` has every result.

        Example:
            >>> project.test("tickets", strict=True)
        """
        options = testing.options(scenario, reject, strict)
        return Report(testing.verdicts(self._context, names, options, update, accept_failures))._raise_unless_ok()

    def check_evals(self, *names: str) -> Report:
        """Check that each scorecard under `evals/` is of the project as it is now, and high enough. This needs no key.

        Args:
            *names: Folders under `evals/`. With none, all of them.

        Returns:
            A `Report`, in which every scorecard has passed. Each of its `results` also has `scores` and `at_least`.

        Raises:
            CheckFailed: There is no scorecard, or one is stale, broken or too low. Its `report` has every result.

        Example:
            >>> ev.save("triage", variant="plain")
            >>> project.check_evals("triage")
        """
        from notebook_agent.api import eval_report

        return eval_report.EvalReport(eval_report.check(self._context, names))._raise_unless_ok()

    def pin(self, *names: str) -> list[str]:
        """Accept the definitions as they are: write `_contract.json`, and what pure tools and gates now return.

        Args:
            *names: Pipelines and agents. With none, all of them.

        Returns:
            The paths of the files, from the project's root.

        Raises:
            CheckFailed: A case fails for another reason. Nothing is written.

        Example:
            >>> project.pin("tickets")
        """
        from notebook_agent.suite import pinning

        try:
            return pinning.pin(self._context, names)
        except pinning.CasesFail as failing:
            report = Report(failing.verdicts)
        raise CheckFailed(f"nothing was pinned, because a case fails for another reason:\n{report._text()}", report)

    @overload
    def rename(self, pipeline: str, new: str, /) -> list[str]: ...
    @overload
    def rename(self, pipeline: str, old: str, new: str) -> list[str]: ...
    def rename(self, pipeline: str, old: str, new: str | None = None) -> list[str]:
        """Rename a step, or with two names a pipeline, in the config and in every case, all or nothing.

        A write or a pipeline also gets `was`, so nothing is sent twice. It may already have its new name in the config.

        Args:
            pipeline: The pipeline's name.
            old: The step's name until now. With no `new`, the pipeline's new name.
            new: The step's new name.

        Returns:
            The paths of the files that changed.

        Example:
            >>> paths = project.rename("tickets", "review", "sign_off")
        """
        from notebook_agent.suite.rename import renaming, renaming_pipelines

        if new is None:
            return renaming_pipelines.rename(self._context, pipeline, old)
        return renaming.rename(self._context, pipeline, old, new)

    def coverage(self, *names: str, fail_under: float | None = None) -> Score:
        """Find the steps, branches, decisions, tools and refusals that no case reaches.

        Args:
            *names: Pipelines and agents. With none, all of them.
            fail_under: The lowest percentage that passes, from 0 to 100.

        Returns:
            A `Score`, with `percent` and `frame`.

        Raises:
            CheckFailed: The suite does not pass, or the score is under `fail_under`.

        Example:
            >>> project.coverage("tickets", fail_under=50)
        """
        from notebook_agent.api.score import measure_coverage

        return measure_coverage(self._context, names)._require(fail_under)

    def mutate(self, *names: str, fail_under: float | None = None) -> Score:
        """Change the definitions and fixtures in memory, one thing at a time, and find what no case notices.

        Args:
            *names: Pipelines and agents. With none, all of them.
            fail_under: The lowest percentage that passes, from 0 to 100.

        Returns:
            A `Score`, with `percent` and `frame`.

        Raises:
            CheckFailed: The suite does not pass, or the score is under `fail_under`.

        Example:
            >>> project.mutate("tickets", fail_under=50)
        """
        from notebook_agent.api.score import mutate

        return mutate(self._context, names)._require(fail_under)

    def export(self, *names: str, overwrite: bool = False) -> list[str]:
        """Write what cells and `define` have defined into `config.yaml`, `skills/` and a module. Comments are kept.

        Args:
            *names: Pipelines, agents, skills, actions and tools, with what they use. With none, all of them.
            overwrite: Replace definitions that differ.

        Returns:
            The paths of the files, from the project's root.

        Raises:
            ProjectError: A definition differs and `overwrite` is not set, or a function uses something that
                cannot be written to a module.
            UsageError: No cell defines one of the names.

        Example:
            >>> project.define(skills=[{"name": "greet", "prompt": "Greet {{name}}."}])
            >>> project.export("greet")
        """
        from notebook_agent.suite.export.exporting import export

        return export(self._context, names, environment.boolean(overwrite, "overwrite"))

    def runs(self, status: str | None = None, name: str | None = None) -> pd.DataFrame:
        """List the live runs and chats in the store, and the offline ones of this process.

        Args:
            status: Only those with this status, such as "waiting".
            name: Only those of this pipeline or agent.

        Returns:
            A DataFrame, oldest first, with run_id, name, kind, live, key, status, step, created, updated,
            input_tokens, output_tokens, cost and input. `input` is a short line, which leads with the fields that
            differ between runs.

        Raises:
            StoreError: The state store cannot be read.

        Example:
            >>> project.runs(status="waiting")
        """
        from notebook_agent.api import listings

        return listings.runs(self._context, status, name)

    def approvals(self) -> pd.DataFrame:
        """List every decision: who made it, when, and what they saw.

        Returns:
            A DataFrame, oldest first, with run_id, name, step, decision, who, via, when, text, draft, writes, edit,
            request and hash.

        Raises:
            StoreError: The state store cannot be read.

        Example:
            >>> project.approvals()[["who", "decision", "draft"]]
        """
        from notebook_agent.api import listings

        return listings.approvals(self._context)

    def labels(self, name: str) -> pd.DataFrame:
        """List the latest label of each record: what people confirmed, corrected or approved in live runs.

        Args:
            name: A pipeline or a skill.

        Returns:
            A DataFrame that `truth=` takes, oldest first: the input, the label as `ai_output.FIELD`, the model's own
            `model_output.FIELD`, reviewed, note, who, when, key, keyed_by and run_id.

        Example:
            >>> project.labels("tickets")
        """
        from notebook_agent.tables import label_frames

        return label_frames.build(self._context, name)

    def forget(self, *, key: str | int | None = None, containing: str | None = None, yes: bool = False) -> Erasure:
        """Erase ended runs, with their replies, files and labels. Running their keys again sends nothing twice.

        Args:
            key: The runs, rows and items with this key.
            containing: Or those that hold this name, address or number, as whole words, however a mail spells them.
            yes: Erase them. Otherwise it only says what it would erase.

        Returns:
            An `Erasure`, which also lists the fixtures that still hold the text.

        Raises:
            CheckFailed: With `yes`, a run must be spared, or a scan cannot be searched. See its `report` for what went.
            UsageError: Neither `key` nor `containing` is given, or both are.

        Example:
            >>> project.forget(containing="orders@cafe.example")
        """
        from notebook_agent.api import erasure

        return erasure.forget(self._context, key, containing, environment.boolean(yes, "yes"))

    def prune(self, older_than: str | timedelta, *, yes: bool = False) -> Erasure:
        """Erase the runs that ended long ago, as `forget` does. Their labels stay.

        Args:
            older_than: A duration such as "30d".
            yes: Erase them. Otherwise it only says what it would erase.

        Returns:
            An `Erasure`.

        Raises:
            UsageError: `older_than` is no duration.

        Example:
            >>> project.prune("30d", yes=True)
        """
        from notebook_agent.api import erasure

        return erasure.prune(self._context, older_than, environment.boolean(yes, "yes"))

    def open(self, run_id: str) -> Run | Chat:
        """Find a run or a chat again. A live one can be opened from any process, on any later day.

        Args:
            run_id: Its id, the id of one of its requests, or the name of a pipeline or an agent for its latest.

        Returns:
            The `Run` or the `Chat`. The magics now mean this one.

        Raises:
            UsageError: There is no such run.
            StoreError: The state store cannot be read.

        Example:
            >>> project.open(run.id).status
        """
        from notebook_agent.runtime import lookup

        if isinstance(session := lookup.find(self._context, run_id), RunSession):
            return adopt(session)
        assert isinstance(session, ChatSession)
        self._context.make_current(session, chat := Chat(session))
        return chat

    def _text(self) -> str:
        rows = overview(self._context)
        width = max((len(name) for _, name, _, _ in rows), default=0)
        lines = [f"{kind:<8}  {name:<{width}}  {what}".rstrip() for kind, name, _, what in rows]
        return printable("\n".join(lines)) or _EMPTY

    def _html(self) -> str:
        rows = overview(self._context)
        return html.page(html.table(("kind", "name", "defined in", ""), rows) if rows else _EMPTY)


_EMPTY = "Nothing is defined yet. Start with `notebook-agent init`, or with %%skill and %%pipeline define."
