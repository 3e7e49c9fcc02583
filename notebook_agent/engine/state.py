"""A run's state, folded from its events. Every transition is here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from notebook_agent.base.values import Data
from notebook_agent.engine import conversation
from notebook_agent.engine.conversation import Conversation
from notebook_agent.engine.events import Event


class Done(NamedTuple):
    """A step that the walk has passed: the data that it met, and the event that ended it."""

    step: str
    before: Data
    event: Event


class State:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        # These hold for the whole run. A rewind cannot undo what was sent or spent.
        self.events: list[Event] = []
        self.start: Data = {}
        self.definitions: list[Data] = []
        self.stepped = False
        self.open: Event | None = None  # An effect that began and has not ended.
        self.written: dict[str, Event] = {}
        self.guarded: dict[str, str] = {}  # For each write that a request has shown, the gate that asked.
        self.requests = self.tokens = 0
        self.cost = 0.0
        self._reset()
        for event in events:
            self.apply(event)

    def _reset(self) -> None:
        # These describe the attempt that counts, and are folded again after a rewind.
        self.current: list[Event] = []
        self.data: Data = self.start.get("data", {})
        self.done: list[Done] = []
        self.visits: dict[str, int] = {}
        self.pending: Event | None = None
        self.ending: Event | None = None
        self.rejected: list[Data] = []  # Replies to the step at hand that did not fit.
        self.feedback: dict[str, list[tuple[str, str]]] = {}
        self.rewriting: str | None = None
        self.kept: dict[str, Event] = {}  # Steps between a revised draft and its gate, as they ended before.
        self.gate: str | None = None
        self.shown: dict[str, Data] = {}  # The writes as the person who approved them saw them.
        self.talk: Conversation | None = Conversation(self.start["history"]) if "history" in self.start else None

    @property
    def status(self) -> str:
        """The status if nobody is driving the run."""
        if self.open and self.open.body["effect"] == "write":
            return "in_doubt"
        if self.ending:
            return {"completed": "completed", "stopped": "skipped", "failed": "failed"}[self.ending.kind]
        in_chat = self.talk and "history" in self.start and self.talk.first("pending")
        return "waiting" if self.pending or in_chat else "ready"

    def apply(self, event: Event) -> None:
        self.events.append(event)
        kind, step, body = event
        if kind in _WHOLE_RUN:
            self._apply_to_run(event)
            return
        self.open = None
        if (meter := body.get("meter")) and "input_tokens" in meter:
            self.tokens += meter["input_tokens"] + meter["output_tokens"]
            self.cost += meter.get("cost") or 0.0
        elif kind == ("asked" if step else "proposed"):
            self.requests += 1
            if kind == "asked" and self.start["live"] and "call" not in body:
                self.guarded |= {write["step"]: step for write in body["guards"]}
        elif kind == "heard" and not step:  # A chat has the run's budget for each turn.
            self.tokens, self.cost = 0, 0.0
        if body.get("effect") == "write" and (kind == "acted" or body.get("ok") or body.get("ran")):
            self.written[step] = event
        self._fold(event)

    def _apply_to_run(self, event: Event) -> None:
        kind, step, body = event
        if kind == "started":
            self.start, self.data, self.stepped = body, body.get("data", {}), body.get("stepped", False)
            if "history" in body:
                self._reset()
            for name, written in body.get("written", {}).items():
                self.written[name] = Event(*written)
        elif kind == "began":
            self.open = event
        elif kind == "paced":
            self.stepped = body["stepped"]
        elif kind == "defined":
            self.definitions = body["steps"]
            if self.ending and self.ending.kind == "completed":
                self._refold(self.current[:-1])
        elif kind == "rewound":
            self.open = None
            self._refold(self.current[: self._first_event_after(body["keep"])])
        elif kind == "retried":
            self._retry()
        elif kind == "resolved":
            self.open = None
            if not body["done"]:
                self.written.pop(step, None)
            else:
                self.written[step] = Event("acted", step, body | {"output": body["value"]})
            if self.ending and self.ending[:2] == ("failed", step):
                self._retry()

    def _first_event_after(self, steps: int) -> int:
        names = {done.step for done in self.done[:steps]}
        later = (n for n, event in enumerate(self.current) if event.body.get("before", event.step) not in names)
        return next(later, len(self.current))

    def _retry(self) -> None:
        events = self.current[:-1]
        if self.ending and self.ending.body["cause"] == "invalid":
            del events[len(events) - len(self.rejected) :]
        elif events and events[-1].kind == "applied" and events[-1].body["status"] == "failed":
            events.pop()
        self._refold(events)

    def _refold(self, events: list[Event]) -> None:
        self._reset()
        for event in events:
            self._fold(event)

    def _fold(self, event: Event) -> None:
        self.current.append(event)
        kind, step, body = event
        if kind in conversation.KINDS:
            self.talk = self.talk or Conversation([])
            self.talk.apply(event)
        elif kind in ("acted", "replied"):
            self.visits[step] = self.visits.get(step, 0) + 1
            if "changes" in body:
                self._finish(event)
            else:
                self.rejected.append(body)
        elif kind == "asked":
            self.pending = event
        elif kind == "decided":
            self._decide(event)
        elif kind in ("bypassed", "kept", "concluded"):
            self._finish(event)
        elif kind in ("completed", "stopped", "failed"):
            self.ending, self.pending = event, None
            if kind == "stopped" and "approved" in self.data:
                self.data = {key: value for key, value in self.data.items() if key != "approved"}

    def _finish(self, event: Event) -> None:
        self.done.append(Done(event.step, self.data, event))
        if changes := event.body.get("changes"):
            self.data = self.data | changes
        self.rewriting = self.talk = None
        self.rejected = []
        self.kept.pop(event.step, None)

    def _decide(self, event: Event) -> None:
        _, step, body = event
        self.pending = None
        if self.talk:
            self.talk.apply(event)
            return
        self.visits[step] = self.visits.get(step, 0) + 1
        if body["action"] == "approve":
            self.gate = step
            for guard in body["guards"]:
                self.shown[guard["step"]] = guard
            if "before" not in body:
                self._finish(event)
            if "revised" in body:
                drafted = self._back_to(body["drafter"], keep_gates=True)
                self._finish(Event("replied", drafted.step, drafted.body | {"changes": body["revised"]}))
        elif body["action"] == "adjust" and body["drafter"]:
            drafted = self._back_to(body["drafter"], keep_gates=False)
            self.feedback.setdefault(drafted.step, []).append((drafted.body["changes"]["ai_raw"], body["text"]))
            self.rewriting = drafted.step

    def _back_to(self, drafter: str, keep_gates: bool) -> Event:
        """Walk again from the step that wrote the draft, so that what was derived from it follows the revision."""
        at = next(n for n, done in enumerate(self.done) if done.step == drafter)
        for done in self.done[at + 1 :]:
            if done.event.kind != "bypassed" and (keep_gates or "guards" not in done.event.body):
                self.kept[done.step] = done.event
        drafted = self.done[at]
        self.data, self.done = drafted.before, self.done[:at]
        return drafted.event

    def route(self) -> list[str]:
        """The steps that ran, each once, in the order in which they first did."""
        return list({event.step: None for event in self.current if event.step and event.kind != "bypassed"})


_WHOLE_RUN = frozenset({"started", "began", "paced", "defined", "rewound", "retried", "resolved"})
