"""The contract file that `save`, `pin` and `test --update` want."""

from __future__ import annotations

from notebook_agent.base import jsondoc
from notebook_agent.base.secrets import masked_like
from notebook_agent.base.values import alike, dumps
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.errors import ProjectError
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.offline.folders import CONTRACT, folder_of
from notebook_agent.suite.case_writing.baselines import WantedFile
from notebook_agent.suite.replay import contract, drift


def wanted_contract(
    context: Context, subject: Pipeline | Agent, is_exact: bool = False, forgets: bool = False
) -> WantedFile:
    """Return the contract file as it should now be pinned.

    Unless `is_exact`, a contract of an older format may stay, and a secret default agrees with any value.

    `is_exact` so upgrades the format, and takes out a secret that release 1 has pinned. Only with `forgets` may a write
    lose a name that holds its `once` keys.
    """
    pinned, settings = context.shelf.folder(subject).contract, context.workspace.settings
    if pinned and (why := contract.unreadable(pinned.value)):
        raise ProjectError(f"{pinned.label} {why}.", file=pinned.label)
    if pinned and not forgets and (lines := drift.forgotten_names(pinned.value, subject)):
        raise ProjectError(
            f"{lines[0]}.", file=pinned.label, next_step=f"To forget those keys, run `pin {subject.name}`."
        )
    path, now = folder_of(context.layout, subject) / f"{CONTRACT}.json", contract.build(subject, settings)
    now = masked_like(now, pinned.value) if pinned else now  # It stays hidden where its variable is not set.

    def agrees(text: str) -> bool:
        old, new = jsondoc.load(text, path.name), now
        if not is_exact and not contract.unreadable(old):
            new = masked_like(contract.build(subject, settings, old["format"]), old)
            old = masked_like(old, new)
        return alike(contract.by_meaning(old), contract.by_meaning(new))

    return WantedFile(path, dumps(now, 2, sort_keys=True) + "\n", agrees)
