"""`Agent`: a tool-using agent of the project."""

from __future__ import annotations

from collections.abc import Sequence

from notebook_agent.api.chat import Chat
from notebook_agent.api.definition import Subject
from notebook_agent.base.values import Data
from notebook_agent.runtime import environment
from notebook_agent.runtime.chat_session import Talk


class Agent(Subject):
    """Get one from `Project.agent`. It always means the definition as it is now."""

    def chat(self, live: bool = False, history: Sequence[Data] | None = None) -> Chat:
        """A new conversation. `history` is earlier messages, each with a `role` and a `content`."""
        context = self._context
        agent = context.agent(self.name)
        talk = Talk.create(context, self.name, environment.goes_live(live), history)
        talk.refuse_unready(agent)
        if not talk.live:
            context.started.append(talk)
        context.current = chat = Chat(talk)
        return chat
