"""An agent's conversation, folded from its events."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.engine.events import Event

KINDS = frozenset({"heard", "spoke", "calling", "called", "proposed", "applied", "closed"})
_DECIDED = {"approve": "confirmed", "skip": "rejected", "expire": "expired"}


@dataclass
class Proposed:
    body: Data
    status: str = "pending"  # Then confirmed, and applied or failed; or rejected; or expired.
    reason: str = ""
    result: Any = None
    told: bool = False
    was_refused: bool = False


class Conversation:
    def __init__(self, history: list[Data]) -> None:
        self.messages: list[Data] = []
        for message in history:
            self._say(message["role"], message["content"])
        self.proposals: dict[str, Proposed] = {}
        self.calls: list[Data] = []  # The calls of this round that have no result yet.
        self.call_ids: set[str] = set()
        self.raised: list[Data] = []
        self.active = self.announced = self.answered = False
        self.replies = self.rounds = 0
        self.text = ""
        self.error: str | None = None

    def _say(self, role: str, content: str | list[Data]) -> None:
        # The API wants the roles to alternate, and all results of a round in one message.
        if self.messages and self.messages[-1]["role"] == role:
            content = _blocks(self.messages.pop()["content"]) + _blocks(content)
        self.messages.append({"role": role, "content": content})

    def apply(self, event: Event) -> None:
        kind, _, body = event
        if kind == "spoke":
            self.replies += 1
            self.calls = [block for block in body["blocks"] if block["type"] == "tool_use"]
            self.call_ids.update([call["id"] for call in self.calls])
            self.rounds += bool(self.calls)
            self.answered = not self.calls and body["stop_reason"] != "pause_turn"
            self.text = body["text"]
            if body["blocks"]:
                self._say("assistant", body["blocks"])
        elif kind == "calling":
            self.announced = True
        elif kind == "called":
            self.calls, self.announced = self.calls[1:], False
            result = {"type": "tool_result", "tool_use_id": body["id"], "content": body["content"]}
            self._say("user", [result if body["ok"] else result | {"is_error": True}])
            if body.get("ran") and body["effect"] == "write":
                self.raised.append({"tool": body["tool"], "args": body["args"]})
        elif kind == "heard":
            self.active, self.answered, self.error, self.text = True, False, None, ""
            self.replies, self.rounds, self.raised, self.call_ids = 0, 0, [], set()
            for proposal in self.proposals.values():
                proposal.told = True
            for text in filter(None, (body.get("news"), body["message"])):
                self._say("user", text)
        elif kind == "closed":
            self.active, self.error = False, body.get("error")
        elif kind == "proposed":
            self.proposals[body["action_id"]] = Proposed(body)
        elif kind == "decided":
            proposal = self.proposals[body["id"]]
            proposal.status, proposal.reason = _DECIDED[body["action"]], body["text"]
        elif kind == "applied":
            proposal = self.proposals[body["action_id"]]
            proposal.status, proposal.reason, proposal.result = body["status"], body["error"] or "", body["data"]
            proposal.was_refused = body.get("cause") == "refusal"
            if (body["meter"] or {}).get("deduplicated"):
                proposal.reason = "It had already been done under its once key, so it did not run again."

    def first(self, status: str) -> Proposed | None:
        for proposal in self.proposals.values():
            if proposal.status == status:
                return proposal
        return None


def _blocks(content: str | list[Data]) -> list[Data]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
