"""The commands that put an agent before a person: `chat` and `serve`."""

from __future__ import annotations

import os
import secrets
from typing import Any

from notebook_agent.api.chat import Chat, Turn
from notebook_agent.api.internals import context_of, session_of, with_model
from notebook_agent.base import extras
from notebook_agent.base.wording import printable
from notebook_agent.errors import Error, ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.ui.cli import prompting
from notebook_agent.ui.cli.invocation import Invocation

TOKEN = "NOTEBOOK_AGENT_TOKEN"


def chat(call: Invocation) -> Any:
    if not call.is_magic and not environment.at_terminal():
        raise UsageError("chat needs a terminal. A program can use `serve`, or agent.chat() in Python.")
    held = with_model(call.project.agent(call.options.name), call.options.model).chat(call.options.live)
    call.show(held)
    if not environment.at_terminal():
        return held
    print("Type a message, /save NAME to keep the conversation as a golden trace, or /quit.")
    while (line := prompting.ask("> ")) not in (None, "/quit"):
        try:
            _say(held, line or "")
        except Error as error:
            print(printable(str(error)))
    return None


def _say(held: Chat, line: str) -> None:
    if line.partition(" ")[0] == "/save":
        print("\n".join(f"saved {path}" for path in held.save(line.removeprefix("/save").strip())))
    elif line:
        _answer_proposals(held.send(line))


def _answer_proposals(turn: Turn) -> None:
    print(repr(turn))
    for n, proposal in enumerate(turn.proposals, 1):
        question = f"Proposal {n}, {proposal.tool}: confirm, reject or later? "
        while (word := prompting.ask(question)) not in (None, "later", "confirm", "reject"):
            pass
        if word == "confirm":
            session_of(turn).confirm(proposal.id, "terminal")
        elif word == "reject":
            session_of(turn).reject(proposal.id, prompting.ask("Why? ") or "", "terminal")
        print(proposal.status)


def import_traces(call: Invocation) -> None:
    given = call.options
    agent = call.project.agent(given.name)
    saved = agent.import_traces(given.transcripts, redact=given.redact, overwrite=given.overwrite)
    call.print("\n".join(f"saved {path}" for path in saved))


def serve(call: Invocation) -> Any:
    context, given = context_of(call.project), call.options
    context.workspace.refresh()
    if not (names := given.names or list(context.workspace.all("agent"))):
        raise ProjectError(
            "no agent is defined, so there is nothing to serve.", next_step="Add one under agents: in the config."
        )
    live = environment.goes_live(given.live)
    for name in names:
        call.project.agent(name).chat(live)  # Raises now for what would fail every request.
    chosen = os.environ.get(TOKEN, "").strip()
    token = chosen or secrets.token_urlsafe(24)
    extras.require("http", "the HTTP surface")
    from notebook_agent.ui.http import app, chats
    from notebook_agent.ui.http import server as serving

    server = serving.Server(app.create_app(chats.Chats(context, names, live), token), given.port)
    call.print(f"Serving {', '.join(names)} {'LIVE' if live else 'from fixtures'} at {server.url}")
    call.print(f"Authorization: Bearer {f'${TOKEN}' if chosen else token}")
    if not call.is_magic:
        return server.run()
    server.run_in_background()
    call.print("It runs until the kernel stops. Clear this output before you share the notebook.")
