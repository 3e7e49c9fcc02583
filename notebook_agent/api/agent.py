"""`Agent`: a tool-using agent of the project."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike

from notebook_agent.api.chat import Chat
from notebook_agent.api.definition import Definition
from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Change
from notebook_agent.runtime.chat_session import ChatSession


class Agent(Definition):
    """A model with tools. Get one from `Project.agent`. It always means the definition as it is now.

    Example:
        >>> agent = project.agent("support")
        >>> agent.chat(live=True).send("Where is order A1?")
    """

    def using(self, *, model: str | None = None, effort: str | None = None, system: str | None = None) -> Agent:
        """A variant of this agent, under the same name. The agent itself is unchanged.

        Args:
            model: A name under `models:` in the config, or a model's id.
            effort: How hard the model thinks, from "low" to "max".
            system: The system prompt.

        Returns:
            An `Agent` to chat with. Its chats keep the variant, wherever they are opened.

        Raises:
            UsageError: A value cannot be used.

        Example:
            >>> agent.using(effort="low", system="Be brief.").chat(live=True)
        """
        return self._with(Change(model=model, effort=effort, system=system))

    def chat(self, live: bool = False, history: Sequence[Data] | None = None) -> Chat:
        """Begin a conversation.

        Args:
            live: Call the model and the real tools. Otherwise the agent's golden traces answer.
            history: Earlier messages, each a dict with a `role` ("user" or "assistant") and a `content`.

        Returns:
            The `Chat`. The magics now mean this one.

        Raises:
            ProjectError: The agent or the history is broken, or the agent cannot run live.

        Example:
            >>> chat = agent.chat(live=True, history=[{"role": "user", "content": "My order is A1."}])
        """
        context = self._context
        agent = context.agent(self.name, self._variant)
        session = ChatSession.create(context, self.name, self._goes_live(live), history, self._variant)
        session.refuse_unready(agent)
        context.make_current(session, chat := Chat(session))
        return chat

    def import_traces(
        self,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        redact: Sequence[str] | None = None,
        overwrite: bool = False,
    ) -> list[str]:
        """Save logged conversations as golden traces, with the agent's contract.

        No model is asked. As in any replay, only gates and pure tools run.

        Args:
            paths: A file, a folder, a pattern such as "logs/*.json", or a list of those. A file holds a list of OpenAI
                or Anthropic messages, or an object with `messages`. A `.jsonl` file holds one on each line.
            redact: Names of tool arguments, or of fields in tool results. Their values become stable stand-ins
                wherever they occur.
            overwrite: Replace files that differ.

        Returns:
            The paths of the files, from the project's root.

        Raises:
            UsageError: No file matches, or no field has a name in `redact`.
            ProjectError: A file cannot be read. Or a saved file differs, and `overwrite` is not set.
            CheckFailed: A transcript is broken or breaks the agent's rules, and only the others were saved. Or one
                cannot be redacted, and none was.

        Example:
            >>> import json, pathlib
            >>> messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "How can I help?"}]
            >>> pathlib.Path("hello.json").write_text(json.dumps(messages))
            >>> agent.import_traces("hello.json")
        """
        from notebook_agent.suite.importing import importing
        from notebook_agent.suite.save.saving import SaveOptions

        return importing.import_traces(self._context, self.name, paths, SaveOptions.of(overwrite, redact))
