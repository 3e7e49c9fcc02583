"""Which pipelines reach which through `each`, by name, so that one which does not link hides no other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.definitions.steps import EachStep
from notebook_agent.errors import ProjectError

_OF_AN_AGENT = ".agent"


class Descent(NamedTuple):
    steps: tuple[str, ...]  # The `each` steps that lead to the child, from the outermost.
    child: str


def descents(workspace: Workspace, name: str, parents: tuple[str, ...] = ()) -> Iterator[Descent]:
    pipeline = workspace.all("pipeline").get(name)
    for step in pipeline.steps_of(EachStep) if pipeline else ():
        with suppress(ProjectError):
            if (child := workspace.child_name(step)) not in (*parents, name):
                yield Descent((step.name,), child)
                for steps, below in descents(workspace, child, (*parents, name)):
                    yield Descent((step.name, *steps), below)


def below(workspace: Workspace, names: Iterable[str]) -> list[str]:
    """What these pipelines run for items. An agent is named both as its pipeline of one step and as itself."""
    children = [descent.child for name in names for descent in descents(workspace, name)]
    agents = [child.removesuffix(_OF_AN_AGENT) for child in children if child not in workspace.all("pipeline")]
    return list(dict.fromkeys([*children, *agents]))
