"""Calls a marked function with JSON arguments, and gives its result as JSON or the fault."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from notebook_agent.base import secrets
from notebook_agent.base.faults import Fault, Unfit
from notebook_agent.base.loose import loosely
from notebook_agent.base.values import Data, clean, same, thaw
from notebook_agent.definitions.code.functions import Function
from notebook_agent.definitions.code.user_code import describe, file_of, invoke, locate
from notebook_agent.errors import Refusal

Part = Literal[
    "action",  # A step's action.
    "judge",  # The validators and the checks of an ai step, together.
    "check",  # One of those checks.
    "tool",  # The body of a tool that needs no confirmation.
    "arguments",  # A tool's validators and defaults alone, to show what its body would get.
    "gate",  # A tool's gates.
    "apply",  # The body of a tool that a person has confirmed.
]
CHANGED = Fault("what it would apply has changed since it was shown", "blocked")


@dataclass(frozen=True, slots=True)
class Returned:
    value: Any
    warning: str = ""


def call_function(function: Function, part: Part, args: Data, step: str, shown: Data | None) -> Returned | Fault:
    """Call an action, a check, a judge or a part of a tool, and return its result or its fault.

    `shown` is the arguments as a person saw them. A tool gets exactly those, or does not run.
    """
    if part == "judge":
        verdict: Returned | Fault = function.call(**args)
        return verdict
    if part in ("action", "check"):
        outcome = _call_action(function, args, f'step "{step}": ', may_refuse=part == "check")
    else:
        outcome = _call_tool(function, part, args, shown)
    hidden = function.secret_defaults
    if isinstance(outcome, Fault):  # An error may quote a secret that the body has read for itself.
        return replace(outcome, message=secrets.scrub(outcome.message, hidden | secrets.in_environment()))
    if not hidden:
        return outcome
    return Returned(secrets.scrub(outcome.value, hidden), secrets.scrub(outcome.warning, hidden))


def _call_action(action: Function, given: Data, of_step: str, may_refuse: bool) -> Returned | Fault:
    args = thaw({name: value for name, value in given.items() if name not in action.bound})
    for typed in (typed for typed in action.typed if args.get(typed.parameter) is not None):
        try:
            args[typed.parameter] = typed.instance(given[typed.parameter])
        except (Exception, SystemExit) as error:  # A validator is the user's code too.
            why = str(error) if isinstance(error, Refusal) else describe(error)
            return Fault(f'{of_step}"{typed.parameter}" of {action.name} does not fit {typed.reply_type.name}: {why}')
    return _run(action, action.call, args, of_step, may_refuse)


def _call_tool(tool: Function, part: Part, given: Data, shown: Data | None) -> Returned | Fault:
    try:
        args = tool.hinted.convert(thaw(given))
        if part == "arguments":
            return Returned(_in_full(tool, given, args))
        if shown is not None and not same(now := _in_full(tool, given, args), shown):
            # A default such as a new id differs each time. The one that was shown is passed instead.
            args = tool.hinted.convert(thaw(_with_shown_defaults(given, shown, now)))
            if not same(_in_full(tool, given, args), shown):
                return CHANGED
    except Refusal as refusal:
        return Fault(str(refusal), "refusal")
    except (ValueError, TypeError, OverflowError) as error:
        return Fault(f"{tool.name}: {error}", "invalid")
    except Exception as error:  # A validator is the user's code too.
        return Fault(describe(error), place=locate(error, file_of(tool.call)))
    return _run_gates(tool, args) if part == "gate" else _run(tool, tool.call, args)


def _in_full(tool: Function, given: Data, converted: Data) -> Data:
    """Every argument that the body would get. What the model itself wrote is never hidden."""
    full = loosely(converted) | {name: value for name, value in tool.shown_defaults.items() if name not in converted}
    hidden = secrets.in_environment() - {str(leaf) for leaf in secrets.leaves(given)}
    return dict(secrets.mask(full, hidden))


def _with_shown_defaults(given: Any, shown: Any, now: Any) -> Any:
    if isinstance(given, dict) and isinstance(shown, dict) and isinstance(now, dict):
        moved = {name: value for name, value in shown.items() if not same(value, now.get(name))}
        return moved | {name: _with_shown_defaults(it, shown.get(name), now.get(name)) for name, it in given.items()}
    if all(isinstance(each, list) for each in (given, shown, now)) and len(given) == len(shown) == len(now):
        return list(map(_with_shown_defaults, given, shown, now))
    return given


def _run_gates(tool: Function, args: Data) -> Returned | Fault:
    payload = Returned(None)
    for gate in tool.gates:
        outcome = _run(tool, gate, tool.gate_arguments(gate, args))
        if isinstance(outcome, Fault):
            return outcome
        if outcome.value is False:
            return Fault(f"the gate of {tool.name} returned False. To say no, raise na.Refusal")
        payload = payload if outcome.value is None else outcome
    return payload


def _run(
    function: Function, call: Callable[..., Any], args: Data, of_step: str = "", may_refuse: bool = True
) -> Returned | Fault:
    if function.stand_in and call is function.call:
        return Returned(function.stand_in.result)
    try:
        value = invoke(call, args)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Even sys.exit(0), which would otherwise end a test run as a pass.
        if isinstance(error, Refusal) and may_refuse:
            return Fault(str(error), "refusal")
        raised = f"{of_step}{function.name} raised " if of_step else ""
        return Fault(raised + describe(error), place=locate(error, file_of(call)), ran=True)
    if function.effect == "write" and call is function.call:
        return _kept_whatever_it_is(function.name, value)
    try:
        return Returned(clean(value))
    except Unfit as error:
        return Fault(f"{of_step}in what {function.name} returned, {error}", ran=True)


def _kept_whatever_it_is(name: str, value: Any) -> Returned:
    """Return a write's result in whatever form it can be kept, with a warning if some of it is lost.

    A write that returned has happened. Failing it over its result would invite a second one.
    """
    try:
        return Returned(clean(value))
    except Exception as error:
        warning = f"The write has happened, but not all that {name} returned could be kept as it is: {error}"
    try:
        return Returned(loosely(value), warning)
    except Exception:
        return Returned(f"<{type(value).__name__}>", warning)
