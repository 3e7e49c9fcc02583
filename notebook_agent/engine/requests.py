"""What the engine asks for, and the answers that it takes."""

from __future__ import annotations

from typing import Any, NamedTuple

from notebook_agent.base.values import Data
from notebook_agent.definitions.functions import Function


class ModelCall(NamedTuple):
    step: str
    visit: int  # How many replies this step, or this turn of an agent, has had.
    role: str | None
    model: str | None
    system: str
    messages: list[Data]
    schema: Data | None = None
    tools: list[Data] | None = None  # A list, even an empty one, only for an agent.
    prompt: str = ""
    is_rewrite: bool = False
    warnings: tuple[str, ...] = ()


class FunctionCall(NamedTuple):
    step: str
    part: str  # "action", "tool", "gate", or "apply" for the body of a confirmed tool
    name: str | None
    function: Function | None
    effect: str | None
    args: Data
    visit: int = 0
    call_id: str = ""
    once: str | None = None
    again: bool = False
    save_as: str | None = None
    warnings: tuple[str, ...] = ()


class Question(NamedTuple):
    step: str
    visit: int
    asked: Data


class Reply(NamedTuple):
    text: str
    meter: Data  # The source, and whatever is known of the fixture, model, tokens, cost and seconds.
    blocks: list[Data] | None = None
    deltas: list[str] | None = None
    stop_reason: str | None = None


class Result(NamedTuple):
    value: Any
    meter: Data


class Choice(NamedTuple):
    action: str  # "approve", "skip", "adjust" or "expire"
    meter: Data
    text: str = ""
    edit: Any = None


class Failure(NamedTuple):
    """`cause` tells who is at fault, and so what may happen next.

    error     the step itself failed; a test may expect that
    invalid   the reply does not fit its schema
    refusal   a tool or its gate said no
    test      a fixture is missing or disagrees, or pure code used the network; no expectation excuses it
    blocked   a write was held back because it may have happened already
    budget    a budget is spent
    provider  the model's service failed this call
    setup     every call would fail in this way, as with a bad key
    """

    error: str
    cause: str = "error"
    meter: Data | None = None
    where: str = ""
    ran: bool = False  # The function started, so it may have had its effect.


class NoRewrite(NamedTuple):
    """An offline run was asked to adjust its draft, and its fixture records no rewrite."""

    warning: str


Request = ModelCall | FunctionCall | Question
Answer = Reply | Result | Choice | Failure | NoRewrite
