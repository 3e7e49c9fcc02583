"""The pipelines and agents that have no cases but the items of an `each` step."""

from __future__ import annotations

from collections.abc import Iterable

from notebook_agent.definitions.project import families
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.runtime.offline.misses import Miss
from notebook_agent.suite.replay.verdict import Verdict

_CASE = "_items"


def names(workspace: Workspace) -> list[str]:
    """Each is below a pipeline that is tested itself, so pipelines that only run each other are not among them."""
    fixtures, pipelines = workspace.layout.fixtures, workspace.all("pipeline")
    children = families.below(workspace, pipelines)
    bare = [name for name in children if not (fixtures / name).is_dir() and not (fixtures / "golden" / name).is_dir()]
    reached = families.below(workspace, (name for name in pipelines if name not in bare))
    return [name for name in reached if name in bare and (name in pipelines or name in workspace.all("agent"))]


def judge(name: str, verdicts: Iterable[Verdict]) -> Verdict:
    """Fails unless one of these cases gives the child an item."""
    if any(played.name in (name, f"{name}.agent") for verdict in verdicts for played in verdict.family()):
        return Verdict(name, _CASE, [])
    cause = f'nothing tests "{name}": it has no cases of its own, and no case gives it an item'
    return Verdict(name, _CASE, [Miss(cause, next_step="Save a run that has items, or a run of it alone")])
