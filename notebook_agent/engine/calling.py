"""Answers a request by running the user's function. Both sources of answers do it in this way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from notebook_agent.base.values import Data, Unfit, clean, thaw
from notebook_agent.definitions.user_code import describe, file_of, invoke, locate
from notebook_agent.engine.requests import Failure, FunctionCall, Result
from notebook_agent.errors import Refusal


def run_function(request: FunctionCall, meter: Data) -> Result | Failure:
    function = request.function
    assert function is not None
    args = thaw(request.args)
    if request.part != "action":
        try:
            args = function.hinted.convert(args)
        except (ValueError, TypeError, OverflowError) as error:
            return Failure(f"{function.name}: {error}", "invalid", meter)
    if request.part != "gate":
        return _run(request, function.call, args, meter)
    payload = Result(None, meter)
    for gate in function.gates:
        answer = _run(request, gate, function.gate_arguments(gate, args), meter)
        if isinstance(answer, Failure):
            return answer
        if answer.value is False:
            return Failure(f"the gate of {function.name} returned False. To say no, raise na.Refusal", "error", meter)
        payload = payload if answer.value is None else answer
    return payload


def _run(request: FunctionCall, call: Callable[..., Any], args: Data, meter: Data) -> Result | Failure:
    of_step = f'step "{request.step}": ' if request.part == "action" else ""
    try:
        value = invoke(call, args)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Even sys.exit(0), which would otherwise end a test run as a pass.
        if isinstance(error, Refusal) and not of_step:
            return Failure(str(error), "refusal", meter)
        raised = f"{of_step}{request.name} raised " if of_step else ""
        return Failure(raised + describe(error), "error", meter, locate(error, file_of(call)), ran=True)
    try:
        return Result(clean(value), meter)
    except Unfit as error:
        return Failure(f"{of_step}in what {request.name} returned, {error}", "error", meter, ran=True)
