"""`Chat`, `Turn` and `Proposal`: a conversation with an agent, as its user holds it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from notebook_agent.api.display import Shown
from notebook_agent.base.values import Data, thaw
from notebook_agent.base.wording import printable
from notebook_agent.engine import gates, stream, trace
from notebook_agent.engine.conversation import Proposed
from notebook_agent.engine.events import Event
from notebook_agent.engine.stream import TurnEvent
from notebook_agent.recording import saving
from notebook_agent.runtime import environment, progress
from notebook_agent.runtime.chat_session import Talk
from notebook_agent.views import html, requests, turns

if TYPE_CHECKING:
    import pandas as pd


class Proposal(Shown):
    """A call of a `confirm=True` tool. Nothing is applied until it is confirmed."""

    def __init__(self, talk: Talk, action_id: str) -> None:
        self._talk, self._id = talk, action_id

    @property
    def _now(self) -> Proposed:
        self._talk.look()
        return self._talk.conversation.proposals[self._id]

    @property
    def id(self) -> str:
        return self._id

    @property
    def tool(self) -> str:
        return str(self._now.body["tool"])

    @property
    def args(self) -> Data:
        return dict(thaw(self._now.body["args"]))

    @property
    def preview(self) -> Any:
        """What the tool's gate returned."""
        return thaw(self._now.body["preview"])

    @property
    def status(self) -> str:
        """One of pending, confirmed, applied, failed, rejected and expired."""
        return self._now.status

    def confirm(self) -> Any:
        """Run the tool, once, and return its result. Offline its body does not run, and the result is None."""
        return thaw(self._talk.confirm(self._id, "code"))

    def reject(self, reason: str = "") -> None:
        self._talk.decide(self._id, "skip", reason, "code")

    def _text(self) -> str:
        now = self._now
        title = f"Proposal {self._id}" if self._talk.live else "Proposal"
        return f"{title}: {now.status}\n{requests.as_text(gates.proposal_request(now.body))}"

    def _html(self) -> str:
        return html.page(turns.proposal_html(self._now, self._talk.live))


class Turn(Shown):
    """One message, and everything that the agent did about it."""

    def __init__(self, talk: Talk, number: int) -> None:
        self._talk, self._number = talk, number

    @property
    def _events(self) -> list[Event]:
        return stream.turns(self._talk.state.events)[self._number]

    @property
    def message(self) -> str:
        return str(self._events[0].body["message"])

    @property
    def text(self) -> str:
        """What the model said last."""
        return next((str(event.body["text"]) for event in reversed(self._events) if event.kind == "spoke"), "")

    @property
    def error(self) -> str | None:
        """Why the turn ended in an error, if it did."""
        return next((event["message"] for event in self.events if event["type"] == "error"), None)

    @property
    def events(self) -> list[TurnEvent]:
        """Dicts with a `type`, whose keys are attributes too."""
        return [TurnEvent(thaw(event)) for event in stream.replayed(self._events)]

    @property
    def trace(self) -> pd.DataFrame:
        from notebook_agent.views.frames import Table

        return Table(trace.frame(trace.rows(self._events, {}, self._talk.name)))

    @property
    def proposals(self) -> list[Proposal]:
        return [Proposal(self._talk, event.body["action_id"]) for event in self._events if event.kind == "proposed"]

    def _text(self) -> str:
        return "\n".join([turns.as_text(stream.replayed(self._events)), *(each._text() for each in self.proposals)])

    def _body(self) -> html.Markup:
        cards = [turns.proposal_html(each._now, self._talk.live) for each in self.proposals]
        return html.tag("div", turns.as_html(self.message, stream.replayed(self._events)), *cards)

    def _html(self) -> str:
        return html.page(self._body())


class Chat(Shown):
    """Get one from `Agent.chat` or `Project.open`. Displayed in JupyterLab, it is a chat widget."""

    def __init__(self, talk: Talk) -> None:
        self._talk = talk

    @property
    def id(self) -> str:
        return self._talk.id

    @property
    def name(self) -> str:
        return self._talk.name

    @property
    def live(self) -> bool:
        return self._talk.live

    @property
    def turns(self) -> list[Turn]:
        self._talk.look()
        return [Turn(self._talk, n) for n in range(len(stream.turns(self._talk.state.events)))]

    def send(self, message: str) -> Turn:
        """Offline, this plays the recorded turn with that message, and raises CheckFailed if it no longer holds."""
        with progress.streaming() as listener:

            def on_event(event: Data) -> None:
                if listener and self.live:
                    listener(Event("text" if event["type"] == "message_delta" else event["type"], self.name, event))

            self._talk.send(message, on_event)
        return self.turns[-1]

    def resolve(self, *, done: bool, result: Any = None) -> None:
        """Say whether the write that is in doubt happened."""
        talk = self._talk
        with talk.held():
            talk.record_resolution(done, result, "code")
            talk.apply_confirmed(talk.agent())

    def save(self, name: str, overwrite: bool = False) -> list[str]:
        """Write the conversation as a golden trace, and return the paths."""
        talk = self._talk
        talk.look()
        talk.let_traces_decide()
        return saving.save_chat(talk.context, talk.state, name, environment.boolean(overwrite, "overwrite"))

    def _title(self) -> str:
        return f"{self.name} (chat {self.id})" if self.live else self.name

    def _offered(self) -> list[str]:
        return [] if self.live else list(dict.fromkeys(turn.message for _, turn in self._talk.offered()))

    def _text(self) -> str:
        lines = [f"{self._title()}: {'LIVE' if self.live else 'from fixtures'}"]
        lines += [f"> {turn.message}\n{turn._text()}" for turn in self.turns]
        return printable("\n".join(lines + [f"Recorded: {message}" for message in self._offered()]))

    def _html(self) -> str:
        offered = [html.tag("div", html.dim("Recorded: "), message) for message in self._offered()]
        title = html.heading(self._title(), " ", html.mode(self.live))
        return html.page(title, *(turn._body() for turn in self.turns), *offered)
