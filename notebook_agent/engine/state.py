"""A run's state, folded from its events. Every transition is here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from notebook_agent.base.values import Data, as_text
from notebook_agent.definitions.outline import StepOutline
from notebook_agent.engine.conversation import Conversation
from notebook_agent.engine.event_fields import NO_METER, Draft, Edit
from notebook_agent.engine.events import (
    Acted,
    Applied,
    Asked,
    Began,
    Bypassed,
    Called,
    Calling,
    Closed,
    Completed,
    Concluded,
    Decided,
    Defined,
    EditJudged,
    Ending,
    Endorsed,
    Event,
    Failed,
    Gathered,
    Heard,
    Kept,
    Labelled,
    ModelCallBegan,
    ModelOutput,
    Named,
    Paced,
    Proposed,
    ReadBegan,
    Referred,
    Reopened,
    Replied,
    ReplyHeld,
    ReplyReceived,
    ReplyRejected,
    Resolved,
    Retried,
    Rewound,
    RewriteFailed,
    Spawned,
    Spoke,
    Started,
    Stopped,
    WriteBegan,
)
from notebook_agent.engine.history import History

Status = Literal["ready", "waiting", "queued", "completed", "skipped", "failed", "in_doubt"]
Finish = Acted | Replied | Concluded | Gathered | Bypassed | Decided | Kept
_ENDED: dict[type[Event], Status] = {Completed: "completed", Stopped: "skipped", Failed: "failed"}
# These change how the run stands as a whole. Every other event belongs to the attempt that counts.
_OF_THE_RUN = frozenset({
    Started, Defined, ModelCallBegan, ReadBegan, WriteBegan, Paced, Named, Labelled, Endorsed, Rewound, Retried,
    Reopened, RewriteFailed, EditJudged, Resolved,
})  # fmt: skip
_UNSTARTED = Started(id="", name="")


@dataclass(frozen=True, slots=True)
class Done:
    """A step that the walk has passed: the data that it met, and the event that ended it."""

    before: Data
    event: Finish
    is_edited: bool = False

    @property
    def step(self) -> str:
        return self.event.step


class State:
    # A batch holds a state for each row, and with slots it is a fifth of the size.
    __slots__ = (
        "events", "start", "definitions", "stepped", "is_superseded", "was_reopened", "open", "may_repeat", "requests",
        "turns", "tokens", "cost", "charged", "children", "history", "has_asked", "label",
        "endorsements", "current", "data", "done", "visits", "pending", "spawned", "ending", "rejected", "received",
        "unjudged_edit", "feedback", "rewriting", "kept", "edits", "approvals", "conversation", "held",
    )  # fmt: skip

    def __init__(self, events: Iterable[Event] = ()) -> None:
        # These hold for the whole run. A rewind cannot undo what was sent or spent.
        self.events: list[Event] = []
        self.start = _UNSTARTED
        self.definitions: tuple[StepOutline, ...] = ()
        self.stepped = self.is_superseded = self.was_reopened = False
        self.open: Began | None = None  # An effect that began and has not ended.
        self.may_repeat: str | None = None  # The step whose repeat a person has just approved.
        self.requests = self.turns = self.tokens = 0
        self.cost = 0.0
        self.charged: dict[str, int] = {}  # How many events of each child run are in `tokens` and `cost`.
        self.children: dict[str, State] = {}  # By id: those of its child runs that this process has read.
        self.history = History()
        self.has_asked = False
        self.label: Labelled | None = None  # The latest.
        self.endorsements: tuple[Endorsed, ...] = ()
        self._reset()
        for event in events:
            self.apply(event)

    def _reset(self) -> None:
        # These describe the attempt that counts, and are folded again after a rewind.
        self.current: list[Event] = []
        self.data = self.start.data
        self.done: list[Done] = []
        self.visits: dict[str, int] = {}
        self.pending: Asked | None = None
        self.spawned: Spawned | None = None  # The children of the step at hand.
        self.ending: Ending | None = None
        self.rejected: tuple[ReplyRejected, ...] = ()  # Replies to the step at hand that did not fit.
        self.received: ReplyReceived | None = None  # A reply whose validators and checks have yet to run.
        self.held: ReplyHeld | None = None  # A reply that goes on only once a person has approved it.
        self.unjudged_edit: Decided | None = None  # An approval that counts only once its edit has passed them.
        self.feedback: dict[str, list[tuple[str, str]]] = {}  # Each draft of a step, and what a person said of it.
        self.rewriting: str | None = None
        self.kept: dict[str, Done] = {}  # Steps between a revised draft and its gate, as they ended before.
        self.edits: dict[str, frozenset[str]] = {}  # Gates whose edit is being walked again, and the names it set.
        self.approvals: list[Decided] = []  # Those that still stand, oldest first.
        self.conversation = None if self.start.history is None else Conversation(self.start.history)

    @property
    def status(self) -> Status:
        """The status if nobody is driving the run."""
        if isinstance(self.open, WriteBegan):
            return "in_doubt"
        if self.ending:
            return _ENDED[type(self.ending)]
        if self.queued:
            return "queued"
        is_proposing = self.conversation and self.start.kind == "chat" and self.conversation.first("pending")
        return "waiting" if self.pending or self.spawned or is_proposing else "ready"

    @property
    def queued(self) -> ModelCallBegan | None:
        return self.open if isinstance(self.open, ModelCallBegan) and self.open.deferred else None

    @property
    def failure(self) -> Failed | None:
        return self.ending if isinstance(self.ending, Failed) else None

    @property
    def failed_rewrite(self) -> RewriteFailed | None:
        """Why the last answer to the open request was not taken, if it asked for a rewrite that failed."""
        latest = (event for event in reversed(self.events) if isinstance(event, Decided | RewriteFailed))
        return last if self.pending and isinstance(last := next(latest, None), RewriteFailed) else None

    @property
    def referred(self) -> Referred | None:
        """The refused reply that the run's data holds. Until a person has corrected it, no step may run but a gate."""
        return last if self.done and isinstance(last := self.done[-1].event, Referred) else None

    @property
    def checked_data(self) -> Data:
        """The run's data, without a refused reply."""
        return self.done[-1].before if self.referred else self.data

    def data_before(self, step: str) -> Data:
        """Return the data that this step was given, or the present data if it has not ended."""
        return next((done.before for done in self.done if done.step == step), self.data)

    def apply(self, event: Event) -> None:
        self.events.append(event)
        self.history.apply(event)
        if type(event) in _OF_THE_RUN:
            self._apply_to_run(event)
        else:
            self._count(event)
            self._fold(event)

    def _apply_to_run(self, event: Event) -> None:
        match event:
            case Started():
                self.start, self.stepped = event, event.stepped
                self._reset()
            case ModelCallBegan() | ReadBegan() | WriteBegan():
                self.open = event
            case Paced():
                self.stepped = event.stepped
            case Named():
                pass
            case Labelled():
                self.label = event
            case Endorsed():
                self.endorsements += (event,)
            case Defined():
                self.definitions = event.steps
                if isinstance(self.ending, Completed):
                    self._refold(self.current[:-1])
            case Rewound():
                self.open = self.may_repeat = None
                self._refold(self.current[: self._first_event_after(event.keep)])
            case Retried() if self.conversation and self.start.kind == "chat":
                self.conversation.retry()
            case Retried():
                self._retry()
            case Reopened():
                self.requests -= 1  # What follows shows nothing that the expired request did not.
                self.was_reopened = True
                self._refold(self.current[:-3])  # Without the request, its expiry and the end of the run.
            case RewriteFailed():
                self.requests -= 1
                adjusted = max(n for n, each in enumerate(self.current) if isinstance(each, Decided))
                self._refold(self.current[: adjusted - 1])  # Without the request, and all that came of its answer.
            case EditJudged():
                *earlier, decided = self.current
                assert isinstance(decided, Decided)
                self._refold([*earlier, replace(decided, edit=event.edit)] if event.edit else earlier)
            case _:
                assert isinstance(event, Resolved)
                self.open = self.may_repeat = None
                if self.failure and self.failure.step == event.step:
                    self._retry()

    def _count(self, event: Event) -> None:
        if event.meter is not NO_METER:
            self.tokens += event.meter.tokens
            self.cost += event.meter.cost or 0.0
        if isinstance(event, Decided):  # Deciding one proposal says nothing of another's write that is in doubt.
            is_repeat = event.request.repeats and event.action == "approve"
            self.may_repeat = (event.request.before or event.step) if is_repeat else None
            return
        self.open = self.may_repeat = None
        match event:
            case Asked():
                self.requests, self.has_asked = self.requests + 1, True
            case Proposed():
                self.requests += not event.step
            case Heard():
                self.turns += 1
                if not event.step:  # A chat has the run's budget for each turn.
                    self.tokens, self.cost = 0, 0.0
            case Spawned():
                self.charged |= {child.run: child.charged for child in event.children}
            case Stopped(superseded_by=str()):
                self.is_superseded = True

    def _first_event_after(self, steps: int) -> int:
        names = {done.step for done in self.done[:steps]}
        later = (n for n, event in enumerate(self.current) if (about_write(event) or event.step) not in names)
        return next(later, len(self.current))

    def _retry(self) -> None:
        events = self.current[:-1]
        if self.failure and self.failure.fault.cause == "invalid" and (self.rejected or self.referred):
            while events and isinstance(events[-1], ReplyRejected | Referred):
                events.pop()
        elif events and isinstance(last := events[-1], Applied) and last.status == "failed":
            events.pop()
        elif self.held:  # It has failed, so the model is asked again.
            events = events[: max(n for n, event in enumerate(events) if event is self.held)]
        self._refold(events)

    def _refold(self, events: list[Event]) -> None:
        self._reset()
        for event in events:
            self._fold(event)

    def _fold(self, event: Event) -> None:
        if self.received and isinstance(event, Replied | ReplyRejected):  # The verdict takes the reply's place.
            event = replace(event, meter=self.received.meter, warnings=self.received.warnings)
            self.current.pop()
            self.received = None
        if self.held and isinstance(event, Replied | ReplyReceived | ReplyRejected | Spoke):
            self.held = None
        self.current.append(event)
        match event:
            case ReplyHeld():
                self.held = event
            case Referred():
                self._finish(event)
            case Acted() | Replied():
                self._visit(event.step)
                self._finish(event)
            case Heard() | Spoke() | Calling() | Called() | Proposed() | Applied() | Closed():
                history = event.history if isinstance(event, Heard) else None
                self.conversation = self.conversation or Conversation(history or [])
                self.conversation.apply(event)
                if isinstance(event, Called):  # An approval of one call of a tool is used up by that call.
                    self.approvals = [each for each in self.approvals if each.request.before != event.step]
            case ReplyReceived():
                self.received = event
            case ReplyRejected():
                self._visit(event.step)
                self.rejected += (event,)
            case Asked():
                self.pending = event
            case Decided():
                self._decide(event)
            case Spawned():
                self.spawned = event
            case Bypassed() | Concluded() | Gathered():
                self._finish(event)
            case Kept():
                self._keep(event)
            case _:
                assert isinstance(event, Ending)
                self.ending, self.pending = event, None
                if isinstance(event, Stopped):
                    self.data = {key: value for key, value in self.data.items() if key != "approved"}

    def _visit(self, step: str) -> None:
        self.visits[step] = self.visits.get(step, 0) + 1

    def _finish(self, event: Finish, is_edited: bool = False) -> None:
        self.done.append(Done(self.data, event, is_edited))
        if not isinstance(event, Bypassed):
            self.data = self.data | event.changes
        self.rewriting = self.conversation = self.spawned = None
        self.rejected = ()
        self.kept.pop(event.step, None)
        self.edits.pop(event.step, None)

    def _keep(self, event: Kept) -> None:
        # A stored run may have kept a gate that an edit voids, and so there may be no earlier ending.
        earlier = self.kept.get(event.step, Done(self.data, event))
        self._finish(earlier.event, earlier.is_edited)

    def _decide(self, event: Decided) -> None:
        request, self.pending = event.request, None
        if request.review:
            return
        if event.edit and request.drafted and request.drafted.judges and not event.edit.is_judged:
            self.unjudged_edit = event
            return
        if event.action == "approve":
            self.approvals.append(event)
        if request.proposal:
            assert self.conversation is not None
            self.conversation.proposals[request.proposal].decide(event.action, event.text)
            return
        self._visit(event.step)
        if event.action == "approve" and not request.before:
            self._finish(event)
        if request.drafted and event.edit:
            self._take_edit(event, request.drafted, event.edit)
        elif request.drafted and event.action == "adjust":
            drafted, self.edits = self._back_to(request.drafted.step), {}
            self.feedback.setdefault(drafted.step, []).append((drafted.text, event.text))
            self.rewriting = drafted.step

    def _take_edit(self, decided: Decided, draft: Draft, edit: Edit) -> None:
        gate = self.done[-1]
        last_model_step = [done.step for done in self.done if isinstance(done.event, ModelOutput)][-1]
        drafted = self._back_to(draft.step)
        self.kept[gate.step] = gate  # Of the approvals of this draft, only the one that made the edit stands.
        self.approvals.append(decided)
        if isinstance(drafted, Referred):  # The edit has passed what refused the reply.
            drafted = Replied(step=drafted.step, input=drafted.input, text="", output=None, save_as=drafted.save_as)
        self._finish(replace(drafted, output=edit.value, text=as_text(edit.value)), is_edited=True)
        self.edits[gate.step] = frozenset(edit.changes if last_model_step == draft.step else [draft.save_as or ""])

    def _back_to(self, drafter: str) -> Replied:
        """Walk again from the step that wrote the draft, so that what was derived from it follows the revision."""
        at = next(n for n, done in enumerate(self.done) if done.step == drafter)
        later = self.kept | {done.step: done for done in self.done[at + 1 :]}
        gates = {step for step, done in later.items() if isinstance(done.event, Decided | Kept)}
        self.kept = {s: done for s, done in later.items() if s not in gates and not isinstance(done.event, Bypassed)}
        self.approvals = [approval for approval in self.approvals if approval.step not in gates]
        drafted = self.done[at]
        self.data, self.done = drafted.before, self.done[:at]
        assert isinstance(drafted.event, Replied)
        return drafted.event

    def route(self) -> list[str]:
        """The steps that ran, each once, in the order in which they first did."""
        ran = (event for event in self.current if not isinstance(event, Bypassed) and not about_write(event))
        return list({event.step: None for event in ran if event.step})


def about_write(event: Event) -> str | None:
    """The step whose write this request or decision is about, if it is about that write alone."""
    request = event.request if isinstance(event, Decided) else event
    return request.before if isinstance(request, Asked) else None
