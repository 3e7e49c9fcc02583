"""What a request must tell of its record, before a person approves a write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from notebook_agent.base.values import Data, digest
from notebook_agent.base.wording import times
from notebook_agent.engine.event_fields import ShownFact, ShownWrite, Target, Write
from notebook_agent.engine.events import Asked
from notebook_agent.engine.history import Guard, Skip
from notebook_agent.engine.safety.record import Record, footprint, may_be_same_write
from notebook_agent.engine.state import State

_MOST_NAMED = 3


@dataclass(frozen=True, slots=True)
class Notice:
    """Approvals are judged by `fact`, never by the sentence."""

    fact: ShownFact
    sentence: str


def request_id(state: State, step: str, content_hash: str) -> str:
    """Return the id of a new request. It never reads as a number, which a spreadsheet would round."""
    made = digest(f"{state.start.id} {step} {len(state.events)} {content_hash}")[:16]
    return f"f{made[1:]}" if made.replace("e", "", 1).isdigit() else made


def as_request(asked: Asked, state: State, record: Record) -> Asked:
    """The request with its ids, and with what it must tell."""
    content_hash = digest({"draft": asked.draft, "guards": [_content(write) for write in asked.writes]})
    return replace(telling(asked, state, record), id=request_id(state, asked.step, content_hash), hash=content_hash)


def _content(write: ShownWrite) -> Data:
    """What a request's hash covers."""
    content: Data = {"step": write.step, "action": write.action, "args": write.all_args, "later": write.later}
    content |= {"fixed": list(write.fixed), "when": write.when, "once": write.once, "code": write.code}
    more = {"lacking": list(write.lacking) or None, "key": write.once_key, "preview": write.preview}
    return content | {name: value for name, value in more.items() if value is not None}


def telling(asked: Asked, state: State, record: Record) -> Asked:
    news = untold(asked, asked.writes, state, record)
    if not news and not asked.warnings:
        return asked
    written = _last_few([it.sentence for it in news if it.fact.writes], "This key has {} earlier writes too.")
    skipped = _last_few([it.sentence for it in news if it.fact.skipped], "This key has {} earlier skips too.")
    warnings = dict.fromkeys([*asked.warnings, *written, *skipped])
    return replace(asked, warnings=tuple(warnings), told=(*asked.told, *(notice.fact for notice in news)))


def _last_few(sentences: list[str], of_the_rest: str) -> list[str]:
    rest = len(sentences) - _MOST_NAMED
    return [*sentences[-_MOST_NAMED:], of_the_rest.format(rest)] if rest > 1 else sentences


def untold(request: Asked, shown: Sequence[ShownWrite], state: State, record: Record) -> list[Notice]:
    """What the record has made of these writes, and who has skipped them, as far as the request has not told."""
    found: list[Notice] = []
    for target in map(state.history.target_shown, shown):
        for other in record:
            own = (write for write in other.writes if not write.is_borrowed)
            if tries := [write for write in own if may_be_same_write(write.target, target)]:
                found.append(_written(tries, other.run))
        for run in (*record, footprint(state)):
            skips = (skip for skip in run.skips if stands_before(skip.guard, target))
            found += [_skipped(target.action, skip, run.run, state) for skip in skips]
    told = set(request.told)
    return [notice for notice in dict.fromkeys(found) if notice.fact not in told]


def stands_before(guard: Guard, target: Target) -> bool:
    return any(may_be_same_write(guarded, target) for guarded in guard.targets)


def of_changed_approvers(asked: Asked, state: State, record: Record, gates: Sequence[str]) -> tuple[str, ...]:
    """A sentence if an earlier request for these writes was for other people. `gates` are the pipeline's now."""
    targets = list(map(state.history.target_shown, asked.writes))
    earlier = [
        guard
        for run in (*record, footprint(state))
        for guard in run.guards
        if guard.gate == asked.step or not (guard.is_proposal or guard.gate in gates)
        if guard.panel != asked.panel and any(stands_before(guard, target) for target in targets)
    ]
    if not earlier:
        return ()
    was, now = (str(panel) if panel.approvers else "anybody" for panel in (earlier[-1].panel, asked.panel))
    return (f"The approvers have changed: an earlier request was for {was}, and this one is for {now}.",)


def _written(tries: list[Write], run: str) -> Notice:
    action, n = tries[0].target.action, len(tries)
    sentence = f"{action} already ran{f' {times(n)}' * (n > 1)} with this key, in run {run}."
    if tries[-1].outcome != "made":
        sentence += " It did not end well, and may have had its effect."
    else:
        sentence += " An approval alone does not repeat it."
    return Notice(ShownFact(run, action, writes=n), sentence)


def _skipped(action: str, skip: Skip, run: str, state: State) -> Notice:
    where = "earlier in this run" if run == state.start.id else f"in run {run}"
    reason = f' The reason was: "{skip.reason}"' if skip.reason else ""
    sentence = f'{action} was skipped by {skip.who or "a person"} at "{skip.guard.gate}", {where}.{reason}'
    return Notice(ShownFact(run, action, skipped=str(skip.number)), sentence)
