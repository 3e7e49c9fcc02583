"""`Agent`: a tool-using agent of the project."""

from __future__ import annotations

from collections.abc import Sequence

from notebook_agent.api import frontend
from notebook_agent.api.chat import Chat
from notebook_agent.api.subject import Subject
from notebook_agent.api.talk import Talk
from notebook_agent.spec.values import Data


class Agent(Subject):
    """Get one from `Project.agent`. It always means the definition as it is now."""

    def chat(self, live: bool = False, history: Sequence[Data] | None = None) -> Chat:
        """A new conversation. `history` is earlier messages, each with a `role` and a `content`."""
        context = self._context
        agent = context.agent(self.name)
        talk = Talk.create(context, self.name, frontend.goes_live(live), history)
        talk.refuse_unready(agent)
        if not talk.live:
            context.started.append(talk)
        context.current = chat = Chat(talk)
        return chat
