"""The commands for a team: the inbox and its reviewers, the store, and erasure."""

from __future__ import annotations

import re
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from notebook_agent.api.internals import context_of
from notebook_agent.base import extras
from notebook_agent.base.wording import suggest
from notebook_agent.errors import CheckFailed, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.store import identity, moving, opening
from notebook_agent.store import reviewers as people
from notebook_agent.store.location import FOLDER
from notebook_agent.ui.cli import parser
from notebook_agent.ui.cli.invocation import Exit, Invocation

_NAME = re.compile(r"\w[\w .@+-]{0,63}")


def _link(context: Context) -> str | None:
    context.workspace.refresh()
    return notices.link if (notices := context.workspace.settings.notices) else None


def inbox(call: Invocation) -> Any:
    context, given = context_of(call.project), call.options
    extras.require("http", "the inbox")
    from notebook_agent.ui.http.inbox import app, guards
    from notebook_agent.ui.http.server import Server

    names = [given.host, urlsplit(_link(context) or "").hostname or "", *given.allow_host.split(",")]
    server = Server(app.create_app(context, guards.Hosts(names, given.host)), given.port, given.host)
    call.print(f"The inbox is at {server.url}")
    if not guards.is_loopback(given.host):
        call.print("Other machines can reach it, with no encryption. Put it behind a proxy that speaks TLS.")
    if not people.listed(context.database):
        call.print("Nobody can sign in yet. Add a person with: notebook-agent reviewers add NAME")
    if not call.is_magic:
        return server.run()
    server.run_in_background()
    call.print("It runs until the kernel stops.")


def store(call: Invocation) -> Any:
    context, verb = context_of(call.project), call.options.verb
    context.workspace.refresh()
    if call.options.source and verb != "move":
        raise UsageError("--from goes with `store move`.")
    if verb == "move":
        _move(call, context)
    elif verb is None:
        holdings = opening.holdings(context.database)
        call.print(f"The store is {opening.where(context.store_address)}.\nIt holds {holdings}.")
    elif identity.add(context.database):
        call.print(f"This store may now write. It knows nothing that another store has sent. Commit {identity.LIST}.")
    else:
        call.print(f"This store is in {identity.LIST} already.")


def _move(call: Invocation, context: Context) -> None:
    address = context.store_address
    source = Path(call.options.source).expanduser() if call.options.source else address.root / FOLDER
    target = moving.move(source, address, environment.say)
    call.print(f"The store is now {opening.where(address)}.\nIt holds {opening.holdings(target)}.")
    call.print(f"Commit the config and {identity.LIST}.")
    call.print(f"The old store in {source} is retired and empty, so back up the new one.")


def reviewers(call: Invocation) -> Any:
    context, verb, name = context_of(call.project), call.options.verb, (call.options.person or "").strip()
    known = people.listed(context.database)
    if bool(name) == (verb == "list"):
        raise UsageError("say `reviewers add NAME`, `reviewers remove NAME` or `reviewers list`.")
    if verb == "list":
        lines = [f"{it.name}  added {time.strftime('%Y-%m-%d', time.gmtime(it.added))}" for it in known]
        call.print("\n".join(lines) or "There are no reviewers.")
    elif verb == "remove":
        if not people.remove(context.database, name):
            raise UsageError(f'there is no reviewer "{name}".', next_step=suggest(name, [it.name for it in known]))
        call.print(f"Removed {name}. Their link no longer works.")
        call.print("Approvals that they have given still count, and gates still name them under `approvers`.")
    else:
        _add(call, context, next((it.name for it in known if it.name.casefold() == name.casefold()), None), name)


def _add(call: Invocation, context: Context, earlier: str | None, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError(f'"{name}" cannot be a name.', next_step="Use up to 64 letters, digits, spaces and . @ + - _")
    address = _link(context) or f"http://127.0.0.1:{parser.ARGUMENTS['--port:inbox']['default']}"
    token = people.add(context.database, earlier or name)
    call.print(f"Send this link to {earlier or name} alone. It is shown only now.")
    if earlier:
        call.print("Their earlier link no longer works.")
    if call.is_magic:
        call.print("Clear this output before you save the notebook.")
    call.print(f"{address.rstrip('/')}/#token={token}")


def forget(call: Invocation) -> Any:
    given, has_failed = call.options, False
    try:
        erasure = call.project.forget(key=given.key, containing=given.containing, yes=given.yes)
    except CheckFailed as failure:
        if call.is_magic:
            raise
        erasure, has_failed = failure.report, True
    call.show(erasure)
    if (has_failed or erasure.spared) and not call.is_magic:
        raise Exit(1)
    return erasure


def prune(call: Invocation) -> Any:
    return call.show(call.project.prune(call.options.older_than, yes=call.options.yes))
