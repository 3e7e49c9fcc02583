"""`Chat`, `Turn` and `Proposal`: a conversation with an agent, as its user holds it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from notebook_agent.api.display import Shown
from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data, files_in, thaw
from notebook_agent.base.wording import printable
from notebook_agent.definitions.schemas.reply_json import without_thinking
from notebook_agent.engine import stream
from notebook_agent.engine.conversation import ProposalState
from notebook_agent.engine.events import Proposed, Spoke, of_type
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.views import html, progress, trace, turns

if TYPE_CHECKING:
    import pandas as pd


class TurnEvent(dict[str, Any]):
    """A `type` and that type's fields, as keys or as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Proposal(Shown):
    """A call of a `confirm=True` tool, which runs only once a person confirms it. Get one from `Turn.proposals`.

    It expires with the chat's next message, or after the agent's `proposal_ttl`.

    Example:
        >>> proposal = chat.send("Refund order A1").proposals[0]
        >>> proposal.confirm()
    """

    def __init__(self, session: ChatSession, action_id: str) -> None:
        self._session, self._id = session, action_id

    @property
    def _now(self) -> ProposalState:
        self._session.look()
        return self._session.conversation.proposals[self._id]

    @property
    def id(self) -> str:
        """The id by which a terminal or an HTTP client answers it.

        Example:
            >>> command = f"notebook-agent approve {proposal.id}"
        """
        return self._id

    @property
    def tool(self) -> str:
        """The name of the tool.

        Example:
            >>> assert proposal.tool == "refund"
        """
        return self._now.tool

    @property
    def args(self) -> Data:
        """The arguments as the model wrote them. Display the proposal to see them with every default filled in.

        Example:
            >>> proposal.args["order_id"]
        """
        return dict(thaw(self._now.made.call.args))

    @property
    def preview(self) -> Any:
        """What the tool's gate returned, or None. The model never sees it.

        Example:
            >>> print(proposal.preview)
        """
        return thaw(self._now.made.preview)

    @property
    def status(self) -> str:
        """One of "pending", "confirmed", "applied", "failed", "rejected" and "expired", as of now.

        Example:
            >>> assert proposal.status == "pending"
        """
        return self._now.status

    def confirm(self) -> Any:
        """Run the tool, once, with the arguments that were shown.

        Returns:
            What the tool returned. Offline its body does not run, and the result is None.

        Raises:
            DecisionError: It is already decided or has expired, or what it would apply has changed.
            RunFailed: The tool raised, or another write of this chat is in doubt.

        Example:
            >>> result = proposal.confirm()
        """
        return thaw(self._session.confirm(self._id, "code"))

    def reject(self, reason: str = "") -> None:
        """Refuse the call. The model is told so with the next message.

        Args:
            reason: Why, in words that the model will read.

        Raises:
            DecisionError: It is already decided, or has expired.

        Example:
            >>> proposal.reject("That is the wrong order.")
        """
        self._session.reject(self._id, reason, "code")

    def _text(self) -> str:
        return turns.proposal_text(self._now, self._session)

    def _html(self) -> str:
        return html.page(turns.proposal_html(self._now, self._session))


class Turn(Shown):
    """One message, and everything that the agent did about it. Get one from `Chat.send` or `Chat.turns`.

    Example:
        >>> turn = chat.send("Refund order A1")
        >>> print(turn.text)
    """

    def __init__(self, session: ChatSession, number: int) -> None:
        self._session, self._number = session, number

    @property
    def _record(self) -> stream.TurnRecord:
        return stream.turns(self._session.state.events)[self._number]

    @property
    def _updates(self) -> list[stream.Update]:
        return stream.replayed(self._record.events)

    @property
    def message(self) -> str:
        """What the person sent.

        Example:
            >>> assert turn.message == "Refund order A1"
        """
        return self._record.heard.message

    @property
    def text(self) -> str:
        """What the model said last, which is its answer. It is empty if the model said nothing.

        Example:
            >>> print(turn.text)
        """
        return next((without_thinking(spoke.text) for spoke in reversed(of_type(Spoke, self._record.events))), "")

    @property
    def error(self) -> str | None:
        """Why the turn ended in an error, or else None.

        Example:
            >>> assert turn.error is None
        """
        return next((end.message for end in of_type(stream.TurnError, self._updates)), None)

    @property
    def events(self) -> list[TurnEvent]:
        """What happened, in order, as dicts whose keys are attributes too.

        The `type` of each is "message_delta", "tool_call", "tool_result", "action_proposed", "done" or "error".

        Example:
            >>> [event.tool for event in turn.events if event.type == "tool_call"]
        """
        return [TurnEvent(thaw(stream.as_data(update))) for update in self._updates]

    @property
    def trace(self) -> pd.DataFrame:
        """A DataFrame with a row for each reply, tool call and decision, in the columns of `Run.trace`.

        Example:
            >>> turn.trace[["step", "status"]]
        """
        from notebook_agent.views import frames

        return frames.of_trace(trace.rows(self._record.events, {}, self._session.name))

    @property
    def proposals(self) -> list[Proposal]:
        """A `Proposal` for each call of a `confirm=True` tool, whatever has become of it.

        Example:
            >>> [proposal.status for proposal in turn.proposals]
        """
        return [Proposal(self._session, made.id) for made in of_type(Proposed, self._record.events)]

    def _text(self) -> str:
        return "\n".join([turns.as_text(self._updates), *(each._text() for each in self.proposals)])

    def _body(self) -> html.Markup:
        cards = [turns.proposal_html(each._now, self._session) for each in self.proposals]
        return html.tag("div", turns.as_html(self.message, self._updates, files_in(self._record.heard.blocks)), *cards)

    def _html(self) -> str:
        return html.page(self._body())


class Chat(Shown):
    """A conversation with an agent. Get one from `Agent.chat` or `Project.open`. In JupyterLab it is a chat widget.

    Example:
        >>> chat = agent.chat(live=True)
        >>> chat.send("Where is order A1?").text
    """

    def __init__(self, session: ChatSession) -> None:
        self._session = session

    @property
    def id(self) -> str:
        """The id by which `Project.open` finds this chat, once it has a turn.

        Example:
            >>> chat.send("Refund order A1")
            >>> project.open(chat.id)
        """
        return self._session.id

    @property
    def name(self) -> str:
        """The name of its agent.

        Example:
            >>> project.agent(chat.name)
        """
        return self._session.name

    @property
    def live(self) -> bool:
        """True if it calls the model and the real tools, and False if golden traces answer.

        Example:
            >>> assert not agent.chat().live
        """
        return self._session.live

    @property
    def turns(self) -> list[Turn]:
        """Every `Turn` so far, oldest first.

        Example:
            >>> [turn.message for turn in chat.turns]
        """
        self._session.look()
        return [Turn(self._session, n) for n in range(self._session.state.turns)]

    def send(self, message: str, *, files: Sequence[File] = ()) -> Turn:
        """Send a message, and let the agent call its tools until it answers. Open proposals expire.

        The message of a turn that has just failed is not sent twice: that turn goes on from where it stopped.

        Args:
            message: What to say. Offline, a golden trace must have this message at this point of a chat.
            files: Each `File` to send before the message. Offline, the trace must have the same ones.

        Returns:
            The `Turn`. A fault of the model does not raise: see its `error`.

        Raises:
            CheckFailed: Offline, no trace has the message, or the trace no longer holds.
            RunFailed: A write of this chat is in doubt. See `resolve`.
            UsageError: The message is empty, or a file cannot be used.

        Example:
            >>> chat.send("Refund order A1").proposals
        """
        with progress.streaming(self._session.speaker) as listener:
            self._session.send(message, listener if self.live else None, files)
        return self.turns[-1]

    def resolve(self, *, done: bool, result: Any = None) -> None:
        """Say whether the tool that raised, or is in doubt, has had its effect.

        Args:
            done: True if it has. False if it has not; a confirmed tool that was cut off then runs now.
            result: With `done=True`, what the tool would have returned.

        Raises:
            DecisionError: No write of this chat raised or is in doubt.

        Example:
            >>> try:
            ...     chat.send("Refund order A1")
            ... except na.RunFailed:
            ...     chat.resolve(done=True)
        """
        self._session.resolve(done, result)

    def save(self, name: str, overwrite: bool = False, *, redact: Sequence[str] | None = None) -> list[str]:
        """Write the conversation as a golden trace, with the agent's contract.

        Args:
            name: The name of the trace, which becomes `fixtures/golden/AGENT/NAME.json`.
            overwrite: Replace files that differ.
            redact: Names of tool arguments, or of fields in tool results. Their values become stable stand-ins
                wherever they occur.

        Returns:
            The paths of the files, from the project's root.

        Raises:
            UsageError: The chat has no reply, a tool's call has no result yet, or no field has a name in `redact`.
            CheckFailed: The chat would not replay with stand-ins.
            ProjectError: A file differs, and `overwrite` is not set. The message has the diff.

        Example:
            >>> chat.send("Refund order A1")
            >>> chat.save("a-refund")
        """
        from notebook_agent.suite.save import saving

        session = self._session
        session.look()
        session.let_traces_decide()
        return saving.save_chat(session, name, saving.SaveOptions.of(overwrite, redact))

    def _text(self) -> str:
        lines = [f"{turns.chat_title(self.name, self.id, self.live)}: {'LIVE' if self.live else 'from fixtures'}"]
        lines += [f"> {turn.message}\n{turn._text()}" for turn in self.turns]
        return printable("\n".join(lines + [f"Recorded: {message}" for message in self._session.recorded_messages()]))

    def _html(self) -> str:
        offered = [html.tag("div", html.dim("Recorded: "), message) for message in self._session.recorded_messages()]
        title = html.heading(turns.chat_title(self.name, self.id, self.live), " ", html.mode(self.live))
        return html.page(title, *(turn._body() for turn in self.turns), *offered)
