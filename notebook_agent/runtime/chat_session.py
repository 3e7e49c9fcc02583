"""Drives one conversation with an agent, live or from its golden traces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from notebook_agent.base.values import Data, Unfit, brief, clean
from notebook_agent.checks import golden_rules
from notebook_agent.checks.golden_rules import Played
from notebook_agent.definitions.fields import Fields
from notebook_agent.definitions.parts import Agent
from notebook_agent.engine import gates, stream
from notebook_agent.engine.agent_loop import AgentLoop, applied
from notebook_agent.engine.conversation import Conversation, Proposed
from notebook_agent.engine.driver import Source, drive
from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Failure
from notebook_agent.errors import CheckFailed, DecisionError, Place, RunFailed, UsageError
from notebook_agent.offline import golden
from notebook_agent.offline.playback import Playback
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.session import Session

Recorded = tuple[golden.Trace, golden.Turn]


class Talk(Session):
    under_test: tuple[Agent, golden.Trace] | None = None  # Set by a test of a surface, which does its own judging.
    playback: Playback | None = None

    @classmethod
    def create(cls, context: Context, name: str, live: bool, history: Any = None) -> Talk:
        try:
            messages = golden.history(Fields({"history": clean(history, "history")}, "", Place("chat")))
        except Unfit as error:
            raise UsageError(f"{error}.") from None
        talk = cls(context, context.new_id(live), live, is_new=True)
        start = {"id": talk.id, "name": name, "kind": "chat", "live": live, "history": messages}
        talk.journal.record([Event("started", "", start)])
        return talk

    @property
    def conversation(self) -> Conversation:
        assert self.state.talk is not None
        return self.state.talk

    def agent(self) -> Agent:
        return self.under_test[0] if self.under_test else self.context.agent(self.name)

    def waiting(self) -> list[Event]:
        proposals = self.conversation.proposals.values() if self.state.talk else ()
        return [gates.proposal_request(proposal.body) for proposal in proposals if proposal.status == "pending"]

    def refuse_unready(self, agent: Agent) -> None:
        if self.live:
            from notebook_agent.live.source import refuse_unready

            refuse_unready(self.context.workspace, self.context.client, [agent])

    def _source(self) -> Source | None:
        if not self.live:
            return self.playback
        from notebook_agent.live.source import LiveSource

        return LiveSource(self.context.workspace.settings, self.context.client, self.context.throttle)

    def offered(self) -> list[Recorded]:
        """The recorded turns that could come next, the best match first."""
        traces = [self.under_test[1]] if self.under_test else self.context.suite.shelf.folder(self.agent()).traces
        heard = [event.body["message"] for event in self.state.events if event.kind == "heard"]
        earlier = [text.strip() for text in golden.said_by_user(self.state.start["history"]) + heard]
        made = {
            e.body["call"]: e.body["action"]
            for e in self.state.events
            if e.kind == "decided" and e.body["action"] != "expire"
        }
        found: list[tuple[bool, bool, int, golden.Trace, golden.Turn]] = []
        for trace in traces:
            for n, turn in enumerate(trace.turns):
                if [text.strip() for text in turn.earlier] == earlier:
                    recorded = {
                        call: it["action"] for before in trace.turns[:n] for call, it in before.decisions.items()
                    }
                    is_other = self.playback is not None and self.playback.label != trace.label
                    found.append((recorded != made, is_other, len(found), trace, turn))
        return [(trace, turn) for *_, trace, turn in sorted(found)]

    def _playback_for(self, message: str) -> Playback:
        offered = self.offered()
        for trace, turn in offered:
            if turn.message.strip() == message.strip():
                return Playback(turn._replace(message=message), trace.label)
        known = "".join(f"\n  {brief(turn.message)} in {trace.label}" for trace, turn in offered)
        others = f", or send one of these:{known}" if known else ". None is recorded from here on."
        raise CheckFailed(
            f'no golden trace of "{self.name}" has the message {brief(message)} at this point of a chat.',
            next_step=f"Chat live and save it{others}",
        )

    def send(self, message: str, on_event: Callable[[Data], None] | None = None) -> Played:
        if not isinstance(message, str) or not message.strip():
            raise UsageError("a message must be text, and not empty.")
        with self.held():
            self.refuse_unready(agent := self.agent())
            self.let_traces_decide()
            self.apply_confirmed(agent)
            if self.live:
                tools = [{"name": name, "code": tool.code} for name, tool in agent.tools.items()]
                if tools != self.state.definitions:
                    self.journal.record([Event("defined", "", {"steps": tools})])
            else:
                self.playback = self._playback_for(message)
            said = golden_rules.flatten(self.conversation.messages)
            played = self._play(agent, message, on_event)
        if self.playback and not self.under_test:
            if faults := golden_rules.judge(agent, self.playback.turn, played, said):
                raise CheckFailed("\n".join(f"{self.playback.label}: {fault}" for fault in faults))
        return played

    def _play(self, agent: Agent, message: str, on_event: Callable[[Data], None] | None) -> Played:
        journal, loop = self.journal, AgentLoop(agent, self.state)
        shown: list[Data] = []

        def listen(event: Event) -> None:
            if public := stream.public(event):
                shown.append(public)
                if on_event:
                    on_event(public)

        journal.record(loop.hear(message))
        began = len(self.state.events) - 1
        with self.listening(listen):
            drive(loop, journal, self._source())
        return Played(shown, self.playback.sent if self.playback else {}, self.state.events[began:])

    def let_traces_decide(self) -> None:
        """Under papermill nobody clicks, so the recorded decisions stand in, as a gate's fixture does."""
        if self.playback and not self.under_test and environment.is_headless_kernel():
            for asked in self.waiting():
                if made := self.playback.turn.decisions.get(asked.body["call"]):
                    self.decide(asked.body["id"], made["action"], made["text"], "fixture")

    def apply_confirmed(self, agent: Agent) -> None:
        if self.state.status == "in_doubt":
            raise RunFailed(self.doubt_advice())
        while (proposal := self.conversation.first("confirmed")) and self._has_changed(agent, proposal):
            changed = Failure("its code has changed since it was confirmed", "blocked", {"source": "code"})
            self.journal.record([applied("", proposal.body, changed, "expired")])
        loop, talk = AgentLoop(agent, self.state), self.conversation
        drive(loop, self.journal, self._source(), lambda: not talk.first("confirmed"))

    def _has_changed(self, agent: Agent, proposal: Proposed) -> bool:
        name = proposal.body["tool"]
        return (
            self.live
            and name in agent.tools
            and {"name": name, "code": agent.tools[name].code} not in self.state.definitions
        )

    def decide(self, action_id: str, action: str, reason: str, via: str) -> Proposed:
        with self.held() as state:
            self.asked(action_id)
            proposal = self.conversation.proposals[action_id]
            if action != "approve":
                self.record_decision(action_id, action, reason, None, via)
                return proposal
            if state.status == "in_doubt":
                raise RunFailed(self.doubt_advice())
            if self._has_changed(agent := self.agent(), proposal):
                raise DecisionError(
                    f"the code of {proposal.body['tool']} has changed since it was proposed.",
                    next_step="Ask the agent again.",
                )
            self.record_decision(action_id, action, reason, None, via)
            self.apply_confirmed(agent)
        return proposal

    def confirm(self, action_id: str, via: str) -> Any:
        """The tool's result. Raises unless it was applied."""
        proposal = self.decide(action_id, "approve", "", via)
        if proposal.status == "expired":
            raise DecisionError(
                f"{proposal.body['tool']} was not applied: {proposal.reason}.", next_step="Ask the agent again."
            )
        if proposal.status == "failed":
            raise RunFailed(f"{proposal.body['tool']} was confirmed, but failed: {proposal.reason}")
        return proposal.result
