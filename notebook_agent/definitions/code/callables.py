"""Sees through decorators, partials and bound methods, to a function and the arguments that are left to fill."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from notebook_agent.base import secrets
from notebook_agent.base.loose import loosely
from notebook_agent.base.values import Data
from notebook_agent.errors import UsageError

Call = Callable[..., Any]


def layers(call: Call) -> Iterator[Call]:
    """The callable, and then each one inside it."""
    yield call
    if isinstance(call, partial):
        yield from layers(call.func)
    elif isinstance(call, MethodType):
        yield from layers(call.__func__)
    elif (inner := inspect.unwrap(call, stop=lambda each: isinstance(each, partial | MethodType))) is not call:
        yield from layers(inner)


def underlying(call: Call) -> Call:
    return list(layers(call))[-1]


def without_partials(call: Call) -> Call:
    """The outermost callable that has a name, a docstring and type hints of its own."""
    for layer in layers(call):
        call = layer.func if isinstance(layer, partial) else call
    return call


def _own(call: Call, attribute: str) -> Any:
    """What the user set on a partial, as opposed to what the class `partial` has."""
    found = (vars(layer).get(attribute) for layer in layers(call) if isinstance(layer, partial))
    return next(filter(None, found), None)


def name_of(call: Call) -> str:
    return str(getattr(call, "__name__", None) or _own(call, "__name__") or without_partials(call).__name__)


def docstring_of(call: Call) -> str:
    return inspect.cleandoc(_own(call, "__doc__") or "") or inspect.getdoc(without_partials(call)) or ""


def bound_arguments(call: Call) -> Data:
    """What partials and methods have filled in already, by name."""
    bound: Data = {}
    for layer in layers(call):
        if isinstance(layer, partial):
            bound = _by_name(layer.func, layer.args) | layer.keywords | bound
        elif isinstance(layer, MethodType):
            bound = _by_name(layer.__func__, (layer.__self__,)) | bound
    return bound


def _by_name(call: Call, values: tuple[Any, ...]) -> Data:
    names = [p.name for p in open_parameters(call) if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return dict(zip(names, values, strict=False))


def open_parameters(call: Call) -> list[inspect.Parameter]:
    """The parameters that are not bound. Python would still list a partial's keywords, and let a caller change them."""
    bound = bound_arguments(call)
    listed = inspect.signature(call).parameters.values()
    return [p for p in listed if p.name not in bound or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def bound_secrets(call: Call) -> set[str]:
    """The secrets from the environment that are in a bound argument, or are an attribute of one."""
    values = list(bound_arguments(call).values())
    attributes = [each for value in values for each in getattr(value, "__dict__", {}).values() if type(each) is str]
    plain = [value for value in values if isinstance(value, str | int | dict | list | tuple)]
    return secrets.found_in(loosely(plain + attributes), secrets.in_environment()) if values else set()


def is_unbound_method(call: Call) -> bool:
    owner = getattr(without_partials(call), "__qualname__", "").rpartition(".")[0]
    is_in_class = bool(owner) and not owner.endswith("<locals>")
    return is_in_class and [p.name for p in open_parameters(call)[:1]] in (["self"], ["cls"])


def check_markable(call: Any, kind: str) -> None:
    """Refuse what a step or a model could not call with named arguments."""
    if not isinstance(underlying(call), FunctionType):
        options = f'Give options by name, as in @na.{kind}(effect="pure").'
        raise UsageError(
            f"@na.{kind} goes on a function, a method or a functools.partial of one.",
            next_step="Write a function that calls it." if callable(call) else options,
        )
    name, function = name_of(call), without_partials(call)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"{name} is a generator, so calling it would do nothing.", next_step="Return a value.")
    try:
        parameters = open_parameters(call)
    except ValueError:  # Its message would show the bound values.
        raise UsageError(
            f"the partial binds arguments that {name} does not take.", next_step="Check their names and their number."
        ) from None
    if any(p.kind is p.POSITIONAL_ONLY for p in parameters):
        raise UsageError(f"{name}: arguments are filled by name.", next_step="Remove the / from its signature.")


def is_redefined(old: Any, new: Any) -> bool:
    """Whether the gate `new` is `old` defined again.

    A cell that is run again replaces its gate. Any other gate is one more, and must not take a limit away.
    """
    a, b = (getattr(inspect.unwrap(gate), "__code__", None) for gate in (old, new))
    if a is None or b is None or a.co_name != b.co_name:
        return old is new
    return bool(
        a.co_firstlineno == b.co_firstlineno if a.co_filename == b.co_filename else new.__module__ == "__main__"
    )
