"""`load`: the way in."""

from __future__ import annotations

from functools import partial
from typing import Any

from notebook_agent.api.project import Project
from notebook_agent.definitions.project.layout import Layout, PathLike, discover
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.children import ChildRuns
from notebook_agent.runtime.context import Context
from notebook_agent.views import progress


def load(
    path: PathLike = ".",
    *,
    client: Any = None,
    config: PathLike | None = None,
    skills: PathLike | None = None,
    fixtures: PathLike | None = None,
) -> Project:
    """Open the project in or above a folder. In IPython, `na.load()` gives the project that the magics use.

    The project is the nearest folder with a `config.yaml` that has `pipelines:` or `agents:`, or with a
    `pyproject.toml` that has `[tool.notebook-agent]`. With neither, it is `path` itself, and cells define everything.

    Args:
        path: Where to start looking.
        client: A ready client of the anthropic or the openai SDK, for Bedrock, Vertex, Azure or a proxy.
        config: Another config file.
        skills: Another folder of skills.
        fixtures: Another folder of fixtures.

    Returns:
        The `Project`.

    Raises:
        ProjectError: A path does not exist, or the config or a skill is broken.
        UsageError: `client` is no synchronous client.

    Example:
        >>> project = na.load()
    """
    is_client, kind = hasattr(client, "messages") or hasattr(client, "chat"), type(client).__name__
    if client is not None and (not is_client or kind.startswith("Async")):
        raise UsageError(f"client takes a synchronous client of the anthropic or the openai SDK, not a {kind}.")
    layout = discover(path, config, skills, fixtures)
    if (shell := environment.shell()) is None:
        return _new_project(layout, client)
    known: dict[Layout, Project] = shell.meta.setdefault("notebook_agent_projects", {})
    if layout not in known:
        known[layout] = _new_project(layout, client)
    elif client is not None:
        known[layout]._context.client = client
    return known[layout]


def _new_project(layout: Layout, client: Any) -> Project:
    return Project(Context(layout, client, partial(ChildRuns, progress.bar)))
