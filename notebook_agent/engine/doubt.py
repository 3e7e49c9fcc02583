"""A person's word on a write whose outcome is not known."""

from __future__ import annotations

from typing import Any

from notebook_agent.base import limits
from notebook_agent.base.values import Data, Unfit
from notebook_agent.engine.agent_loop import applied, called
from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Result
from notebook_agent.engine.state import State
from notebook_agent.engine.walk import acted


def doubtful(state: State) -> Event | None:
    """The start of the write that never ended, or that raised and may have had its effect."""
    if state.status == "in_doubt":
        return state.open
    began = None
    raised: dict[tuple[str, str], Event] = {}
    for event in state.events:
        if event.kind == "began":
            began = event
        elif event.kind == "resolved":
            began = None
            raised.pop((event.step, event.body["call"]), None)
        elif began and began.body["effect"] == "write" == event.body.get("effect"):
            raised.pop(which := (began.step, began.body["call"]), None)
            raised |= {which: began} if event.body.get("ran") else {}
            began = None
    return next(reversed(raised.values()), None)


def resolve(state: State, began: Event, done: bool, value: Any, meter: Data) -> list[Event]:
    _, step, entry = began
    body = {"done": done, "action": entry["action"], "input": entry["input"], "value": value, "meter": meter}
    body |= {"claims": entry["claims"], "part": entry["part"], "call": entry["call"]}
    moved_on = state.open is None and not (state.ending and state.ending[:2] == ("failed", step))
    if not done or moved_on or (entry["part"] == "tool" and state.open is None):
        return [Event("resolved", step, body)]
    result = Result(value, meter)
    if entry["part"] == "action":
        ending = acted(step, {key: entry[key] for key in ("action", "input", "effect", "save_as")}, result)
        if ending.kind == "failed":
            raise Unfit(f'step "{step}" has no save_as, so its result must be a dict')
    elif entry["part"] == "tool":
        call = {"id": entry["call"], "name": entry["action"], "input": entry["input"]}
        ending = called(step, call, "write", result, limits.TEMPLATE_CHARS)
    else:
        assert state.talk is not None
        made = [each.body for each in state.talk.proposals.values() if each.body["id"] == entry["call"]]
        ending = applied(step, made[-1], result)
    return [Event("resolved", step, body), ending]
