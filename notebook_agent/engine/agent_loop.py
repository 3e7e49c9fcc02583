"""The agent loop: what a conversation needs next, and what each answer does to it."""

from __future__ import annotations

import time

from notebook_agent.base.values import Data, Unfit, as_text, same
from notebook_agent.definitions.parts import Agent
from notebook_agent.engine.binding import once_key
from notebook_agent.engine.conversation import Conversation, Proposed
from notebook_agent.engine.events import Event, failed
from notebook_agent.engine.gates import request_id
from notebook_agent.engine.requests import Answer, Failure, FunctionCall, ModelCall, Reply, Request, Result
from notebook_agent.engine.state import State

NOT_APPLIED = "Proposed. A person must confirm this first, so nothing is applied yet."
_MOST_PAUSES = 20
_CODE = {"source": "code"}


def capped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…[truncated {len(text) - most} chars]"


def called(step: str, call: Data, effect: str | None, answer: Result | Failure, most: int) -> Event:
    body = {"id": call["id"], "tool": call["name"], "args": call["input"], "effect": effect, "meter": answer.meter}
    if isinstance(answer, Result):
        body.update(ok=True, data=answer.value, error=None, content=capped(as_text(answer.value), most))
    else:
        content = answer.error if answer.cause == "refusal" else capped(answer.error, most)
        body.update(ok=False, data=None, error=answer.error, content=content)
        body.update(cause=answer.cause, where=answer.where, ran=answer.ran)
    return Event("called", step, body)


def applied(step: str, proposal: Data, answer: Result | Failure, status: str = "failed") -> Event:
    body = {key: proposal[key] for key in ("action_id", "id", "tool", "args")} | {
        "effect": "write",
        "meter": answer.meter,
    }
    if isinstance(answer, Result):
        return Event("applied", step, body | {"ok": True, "status": "applied", "data": answer.value, "error": None})
    more = {"error": answer.error, "cause": answer.cause, "where": answer.where, "ran": answer.ran}
    return Event("applied", step, body | {"ok": False, "status": status, "data": None} | more)


def _news(proposal: Proposed, status: str, reason: str) -> str:
    what = f"The proposed call {proposal.body['tool']}({as_text(proposal.body['args'])})"
    if status == "applied":
        return f"{what} was confirmed by a person and has been applied."
    if status == "failed":
        outcome = f"was refused: {reason}" if proposal.was_refused else "failed, so do not rely on it."
        return f"{what} was confirmed by a person, but it {outcome}"
    how = "was rejected by a person" if status == "rejected" else "expired"
    return f"{what} {how} and did not run." + (f" Reason: {reason}" if reason else "")


class AgentLoop:
    def __init__(self, agent: Agent, state: State, step: str = "", ttl: float | None = None) -> None:
        self.agent, self.state, self.step = agent, state, step
        self.ttl = ttl if step else agent.proposal_ttl
        # Kept out of the events, so that after a crash the gate runs again just before the write.
        self._cleared: tuple[str, str] | None = None

    @property
    def talk(self) -> Conversation:
        assert self.state.talk is not None
        return self.state.talk

    def hear(self, message: str) -> list[Event]:
        """Open a turn. What the last one left undone is closed first, and the model is told of its proposals."""
        events, news = [], []
        if self.talk.active:
            lost = Failure("The turn was interrupted, and this call has no result.", meter=_CODE)
            events += [self._called(call, None, lost) for call in self.talk.calls]
            events.append(Event("closed", self.step, {"error": "the turn was interrupted", "cause": "error"}))
        for action_id, proposal in self.talk.proposals.items():
            status, reason = proposal.status, proposal.reason
            if status == "pending":
                status, reason = "expired", "nobody confirmed it before the next message"
                body = {"id": action_id, "call": proposal.body["id"], "hash": proposal.body["hash"], "meter": _CODE}
                events.append(Event("decided", self.step, body | {"action": "expire", "text": reason}))
            if not proposal.told:
                news.append(_news(proposal, status, reason))
        return [*events, Event("heard", self.step, {"message": message, "news": "\n".join(news)})]

    def next(self) -> Request | list[Event] | None:
        talk, agent = self.talk, self.agent
        if talk.proposals and (proposal := talk.first("confirmed")):
            return self._apply(proposal.body)
        if not talk.active:
            return None
        if talk.calls:
            return self._call(talk.calls[0])
        if talk.answered:
            return [Event("closed", self.step, {})]
        if talk.rounds >= agent.max_rounds:
            error = f"stopped at the {agent.max_rounds}-round tool cap. Ask for less at once, or raise max_rounds"
            return [Event("closed", self.step, {"error": error, "cause": "cap"})]
        if talk.replies - talk.rounds >= _MOST_PAUSES:
            return self._broken(Failure(f"the model paused its turn {_MOST_PAUSES} times", "provider"))
        messages = list(talk.messages)
        return ModelCall(self.step, talk.replies, agent.role, agent.model, agent.system, messages, None, agent.offered)

    def _unfit(self, name: str, args: Data) -> str | None:
        if (tool := self.agent.tools.get(name)) is None:
            return f'unknown tool "{name}". The live tools are: {", ".join(self.agent.tools) or "none"}'
        try:
            if faults := tool.argument_faults(args):
                return "; ".join(faults)
            self._once(name, args)
        except Unfit as error:
            return f"{name}: {error}"
        return None

    def _once(self, name: str, args: Data) -> str | None:
        tool = self.agent.tools[name]
        return once_key(tool.once, tool.defaults | args) if tool.once else None

    def _request(self, part: str, name: str, args: Data, call_id: str) -> FunctionCall:
        tool = self.agent.tools[name]
        if part == "gate":
            return FunctionCall(self.step, part, name, tool, "pure", args, 0, call_id)
        return FunctionCall(self.step, part, name, tool, tool.effect, args, 0, call_id, self._once(name, args))

    def _call(self, call: Data) -> Request | list[Event]:
        name, args = call["name"], call["input"]
        if not self.talk.announced:
            return [Event("calling", self.step, {"id": call["id"], "tool": name, "args": args})]
        if error := self._unfit(name, args):
            return [self._called(call, None, Failure(error, "invalid", _CODE))]
        if any(same(earlier, {"tool": name, "args": args}) for earlier in self.talk.raised):
            error = f"{name} failed with these arguments and may have had its effect, so it is not run again."
            return [self._called(call, None, Failure(error, "blocked", _CODE))]
        tool = self.agent.tools[name]
        if tool.gates and self._cleared != ("tool", call["id"]):
            return self._request("gate", name, args, call["id"])
        self._cleared = None
        if tool.confirm:
            return self._propose(call, Result(None, _CODE))
        return self._request("tool", name, args, call["id"])

    def _propose(self, call: Data, payload: Result) -> list[Event]:
        content = {"tool": call["name"], "args": call["input"], "preview": payload.value}
        content["defaults"] = self.agent.tools[call["name"]].defaults
        ids = request_id(self.state, self.step, content)
        body = content | {"id": call["id"], "action_id": ids["id"], "hash": ids["hash"], "expires_s": self.ttl}
        body["expires_at"] = time.time() + self.ttl if self.ttl else None
        result = self._called(call, None, Result({"status": "proposed"}, payload.meter))
        told = Event(
            "called", self.step, result.body | {"content": NOT_APPLIED, "proposal": True, "preview": payload.value}
        )
        return [told, Event("proposed", self.step, body)]

    def _apply(self, proposal: Data) -> Request | list[Event]:
        name, args = proposal["tool"], proposal["args"]
        if error := self._unfit(name, args):
            return [applied(self.step, proposal, Failure(error, "invalid", _CODE), "expired")]
        if not self.agent.tools[name].gates and proposal["preview"] is not None:
            return self._changed(proposal)
        if self.agent.tools[name].gates and self._cleared != ("apply", proposal["action_id"]):
            return self._request("gate", name, args, proposal["id"])
        self._cleared = None
        return self._request("apply", name, args, proposal["id"])

    def _changed(self, proposal: Data) -> list[Event]:
        changed = Failure("what it would apply has changed since it was shown", "blocked", _CODE)
        return [applied(self.step, proposal, changed, "expired")]

    def _called(self, call: Data, effect: str | None, answer: Result | Failure) -> Event:
        return called(self.step, call, effect, answer, self.agent.tool_result_max_chars)

    def _broken(self, failure: Failure) -> list[Event]:
        if self.step:  # A pipeline keeps the turn open, so that resuming pays for no round twice.
            return [failed(self.step, failure.error, failure.cause, meter=failure.meter)]
        error = failure.error.replace("then resume", "then send the message again").replace("Resume", "Send it again")
        return [Event("closed", "", {"error": error, "cause": failure.cause, "meter": failure.meter})]

    def accept(self, request: Request, answer: Answer) -> list[Event]:
        if isinstance(answer, Reply):
            return self._spoke(answer)
        assert isinstance(answer, Result | Failure)
        if not isinstance(request, FunctionCall):
            assert isinstance(answer, Failure)
            return self._broken(answer)
        if self.talk.proposals and (proposal := self.talk.first("confirmed")):
            if request.part == "apply":
                return [applied(self.step, proposal.body, answer)]
            if isinstance(answer, Failure):
                return [applied(self.step, proposal.body, answer._replace(ran=False), "expired")]
            if not same(answer.value, proposal.body["preview"]):
                return self._changed(proposal.body)
            self._cleared = "apply", proposal.body["action_id"]
            return []
        call = self.talk.calls[0]
        if request.part == "gate" and isinstance(answer, Result):
            if self.agent.tools[call["name"]].confirm:
                return self._propose(call, answer)
            self._cleared = "tool", call["id"]
            return []
        ended = self._called(call, request.effect, answer)
        return [Event("called", self.step, ended.body | {"gated": True}) if request.part == "gate" else ended]

    def _spoke(self, reply: Reply) -> list[Event]:
        blocks = reply.blocks or []
        ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if ids and (len(set(ids)) < len(ids) or not self.talk.call_ids.isdisjoint(ids)):
            return self._broken(Failure("the model gave two tool calls the same id", "provider", reply.meter))
        body = {"text": reply.text, "blocks": blocks, "deltas": reply.deltas or [], "stop_reason": reply.stop_reason}
        return [Event("spoke", self.step, body | {"meter": reply.meter})]
