"""`load` and `Project`: the way in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from notebook_agent.api.agent import Agent
from notebook_agent.api.chat import Chat
from notebook_agent.api.definition import options
from notebook_agent.api.display import Shown
from notebook_agent.api.pipeline import Pipeline
from notebook_agent.api.report import Report
from notebook_agent.api.run import Run
from notebook_agent.base.wording import printable, suggest
from notebook_agent.definitions.layout import Layout, PathLike, discover
from notebook_agent.errors import ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.views import html

if TYPE_CHECKING:
    import pandas as pd

    from notebook_agent.api.score import Score

_Definitions = Iterable[Mapping[str, Any]]


def load(
    path: PathLike = ".",
    *,
    client: Any = None,
    config: PathLike | None = None,
    skills: PathLike | None = None,
    fixtures: PathLike | None = None,
) -> Project:
    """The project in or above `path`. `client` is a ready SDK client. In IPython, the magics share this project."""
    if client is not None and (not hasattr(client, "messages") or type(client).__name__.startswith("Async")):
        raise UsageError(f"client takes a synchronous client of the anthropic SDK, not a {type(client).__name__}.")
    layout = discover(path, config, skills, fixtures)
    if (shell := environment.shell()) is None:
        return Project(Context(layout, client))
    known: dict[Layout, Project] = shell.meta.setdefault("notebook_agent_projects", {})
    if layout not in known:
        known[layout] = Project(Context(layout, client))
    elif client is not None:
        known[layout]._context.client = client
    return known[layout]


class Project(Shown):
    """Get one from `load`. Edits to its files take effect at the next call."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @property
    def root(self) -> Path:
        return self._context.layout.root

    def define(
        self,
        skills: _Definitions = (),
        pipelines: _Definitions = (),
        agents: _Definitions = (),
        functions: Iterable[Callable[..., Any]] = (),
    ) -> None:
        """Add definitions shaped as in the files, and marked functions that are in no module and no cell."""
        given = {"skill": skills, "pipeline": pipelines, "agent": agents}
        if wrong := next((kind for kind, items in given.items() if isinstance(items, Mapping | str)), None):
            raise UsageError(f"{wrong}s takes a list of dicts.", next_step="Put brackets around it.")
        workspace = self._context.workspace
        for function in functions:
            workspace.add_function(function)
        for note in workspace.define([(kind, item) for kind, items in given.items() for item in items], "define()"):
            environment.say(note)

    def pipeline(self, name: str) -> Pipeline:
        self._context.pipeline(name)
        return Pipeline(self._context, name)

    def skill(self, name: str) -> Pipeline:
        """The skill as a pipeline of one step."""
        workspace = self._context.workspace
        workspace.refresh()
        if name not in (known := workspace.all("skill")):
            raise ProjectError(
                f'skill "{name}" not found.', next_step=suggest(name, known) or " Define it with %%skill."
            )
        return self.pipeline(workspace.skill_subject(name))

    def agent(self, name: str) -> Agent:
        self._context.agent(name)
        return Agent(self._context, name)

    def test(self, *names: str, scenario: str | None = None, reject: bool = False, strict: bool = False) -> Report:
        """Test these pipelines and agents, or all of them. Raises CheckFailed unless every case passes."""
        return Report(self._context.suite.test(names, options(scenario, reject, strict)))._raise_unless_ok()

    def pin(self, *names: str) -> list[str]:
        """Write `_contract.json`, and the results of pure tools. Returns the paths."""
        from notebook_agent.api.pinning import pin

        return pin(self._context, names)

    def coverage(self, *names: str, fail_under: float | None = None) -> Score:
        """Which steps, branches, decisions, tools and refusals no case reaches."""
        from notebook_agent.api.score import measure_coverage

        return measure_coverage(self._context, names)._require(fail_under)

    def mutate(self, *names: str, fail_under: float | None = None) -> Score:
        """Which changes to the definitions and the fixtures no case notices."""
        from notebook_agent.api.score import mutate

        return mutate(self._context, names)._require(fail_under)

    def export(self, *names: str, overwrite: bool = False) -> list[str]:
        """Write what cells and `define` have defined into the project's files. Returns the paths."""
        from notebook_agent.recording.exporting import export

        return export(self._context, names, environment.boolean(overwrite, "overwrite"))

    def runs(self) -> pd.DataFrame:
        """The live runs and chats in the store, and the offline ones of this process."""
        from notebook_agent.api import history

        return history.runs(self._context)

    def approvals(self) -> pd.DataFrame:
        """Every decision: who made it, when, on what, and the hash of what they saw."""
        from notebook_agent.api import history

        return history.approvals(self._context)

    def open(self, run_id: str) -> Run | Chat:
        """A run or a chat by its id, or the latest of a pipeline or an agent by that name."""
        from notebook_agent.api import history

        return history.open_run(self._context, run_id)

    def _rows(self) -> list[tuple[str, str, str, str]]:
        workspace = self._context.workspace
        workspace.refresh()
        rows = []
        for kind in ("pipeline", "agent", "skill"):
            for name, item in workspace.all(kind).items():
                if kind == "pipeline":
                    what = " → ".join(step.name for step in item.steps)
                else:
                    what = ", ".join(item.tool_names) if kind == "agent" else item.description
                rows.append((kind, name, item.place.file, what))
        return rows

    def _text(self) -> str:
        rows = self._rows()
        width = max((len(name) for _, name, _, _ in rows), default=0)
        lines = [f"{kind:<8}  {name:<{width}}  {what}".rstrip() for kind, name, _, what in rows]
        return printable("\n".join(lines)) or _EMPTY

    def _html(self) -> str:
        rows = self._rows()
        return html.page(html.table(("kind", "name", "defined in", ""), rows) if rows else _EMPTY)


_EMPTY = "Nothing is defined yet. Start with `notebook-agent init`, or with %%skill and %%pipeline define."
