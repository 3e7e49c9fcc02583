"""The contract file that `save`, `pin` and `test --update` want."""

from __future__ import annotations

from notebook_agent.base.secrets import masked_like
from notebook_agent.checks import contract
from notebook_agent.definitions.parts import Agent, Pipeline
from notebook_agent.errors import ProjectError
from notebook_agent.offline.folders import CONTRACT, folder_of
from notebook_agent.recording import baselines
from notebook_agent.recording.baselines import Wanted
from notebook_agent.runtime.context import Context


def wanted_contract(context: Context, subject: Pipeline | Agent, is_exact: bool = False) -> Wanted:
    """A secret default agrees with any value, unless `is_exact`: that takes one out which release 1 has pinned."""
    pinned = context.suite.shelf.folder(subject).contract
    if pinned and (why := contract.unreadable(pinned.value)):
        raise ProjectError(f"{pinned.label} {why}.", file=pinned.label)
    path, now = (
        folder_of(context.layout, subject) / f"{CONTRACT}.json",
        contract.build(subject, context.workspace.settings),
    )
    now = masked_like(now, pinned.value) if pinned else now  # It stays hidden where its variable is not set.
    return baselines.as_json(path, now, lambda value: value if is_exact else masked_like(value, now), sort=True)
