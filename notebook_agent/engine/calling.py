"""Answers a request by running the user's function. Both sources of answers do it in this way."""

from __future__ import annotations

from notebook_agent.engine.requests import Failure, FunctionCall, Result
from notebook_agent.errors import Refusal
from notebook_agent.spec.invoke import describe, file_of, invoke, locate
from notebook_agent.spec.values import Data, Unfit, clean, thaw


def run_function(request: FunctionCall, meter: Data) -> Result | Failure:
    function = request.function
    assert function is not None
    call, args = function.call, thaw(request.args)
    if request.part != "action":
        try:
            args = function.hinted.convert(args)
        except (ValueError, TypeError, OverflowError) as error:
            return Failure(f"{function.name}: {error}", "invalid", meter)
        if request.part == "gate":
            assert function.gate is not None
            call = function.gate
            args = function.gate_arguments(args)
    of_step = f'step "{request.step}": ' if request.part == "action" else ""
    try:
        value = invoke(call, args)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Even sys.exit(0), which would otherwise end a test run as a pass.
        if isinstance(error, Refusal) and not of_step:
            return Failure(str(error), "refusal", meter)
        raised = f"{of_step}{function.name} raised " if of_step else ""
        return Failure(raised + describe(error), "error", meter, locate(error, file_of(call)), ran=True)
    try:
        return Result(clean(value), meter)
    except Unfit as error:
        return Failure(f"{of_step}in what {function.name} returned, {error}", "error", meter, ran=True)
