"""`@action` and `@tool`: marks on the user's functions, which stay callable."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from types import FunctionType
from typing import Any, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from notebook_agent.base import secrets
from notebook_agent.base.faults import Unfit
from notebook_agent.base.loose import loosely
from notebook_agent.base.values import Data, clean, digest
from notebook_agent.base.wording import suggest
from notebook_agent.definitions import type_hints
from notebook_agent.definitions.schema import Schema
from notebook_agent.definitions.template import Template
from notebook_agent.errors import ProjectError, UsageError

Effect = Literal["pure", "read", "write"]
_EFFECTS = ("pure", "read", "write")
F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)


@dataclass(eq=False)
class Function:
    """What a mark says about a function."""

    call: Callable[..., Any]
    name: str
    kind: str
    effect: Effect
    confirm: bool = False
    once: Template | None = None
    given_schema: Data | None = None
    gates: tuple[Callable[..., Any], ...] = ()
    born: float = field(default_factory=time.time)

    def __getstate__(self) -> Data:
        return {each.name: getattr(self, each.name) for each in fields(self)}  # Workers rebuild the caches.

    @cached_property
    def parameters(self) -> dict[str, bool]:
        """Each named parameter, and whether it is required."""
        listed = inspect.signature(self.call).parameters.values()
        return {p.name: p.default is p.empty for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}

    @cached_property
    def python_defaults(self) -> Data:
        return {p.name: p.default for p in inspect.signature(self.call).parameters.values() if p.default is not p.empty}

    @cached_property
    def takes_everything(self) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(self.call).parameters.values())

    @cached_property
    def description(self) -> str:
        return inspect.getdoc(self.call) or ""

    @cached_property
    def hinted(self) -> type_hints.Hinted:
        try:
            if self.given_schema is not None:
                return type_hints.Hinted.of(Schema.parse_full(clean(self.given_schema)).json, dict)
            return type_hints.from_hints(self.call)
        except Unfit as error:
            raise ProjectError(f'tool "{self.name}": {error}.') from None

    def argument_faults(self, args: Data) -> list[str]:
        schema = self.hinted.schema
        known = schema.json.get("properties", {})
        is_open = schema.json.get("additionalProperties", False) is not False or "patternProperties" in schema.json
        if not is_open and not args.keys() <= known.keys():
            unknown = sorted(args.keys() - known.keys())
            return [f"{self.name}: argument key(s) {unknown} not in the live input_schema (it has {list(known)})"]
        return [f"{self.name}: {fault}" for fault in schema.faults(args)]

    @cached_property
    def defaults(self) -> Data:
        """The defaults in a tool's schema, with secrets masked."""
        return type_hints.top_defaults(self.hinted.schema.json)

    @cached_property
    def _loose_defaults(self) -> Data:
        """A default that pydantic fills in is not among them."""
        plain = {name: it for name, it in self.python_defaults.items() if type(it).__name__ != "FieldInfo"}
        return dict(loosely(plain))

    @cached_property
    def secret_defaults(self) -> frozenset[str]:
        found = secrets.found_in(self._loose_defaults, secrets.in_environment()) if self.python_defaults else set()
        return frozenset(found) | (self.hinted.hidden if self.kind == "tool" else frozenset())

    @cached_property
    def shown_defaults(self) -> Data:
        """Every default as a request shows it."""
        return dict(secrets.mask(self._loose_defaults, self.secret_defaults))

    def gate_arguments(self, gate: Callable[..., Any], args: Data) -> Data:
        """A gate gets those of the tool's arguments that it names, with the tool's defaults filled in."""
        args = self.python_defaults | args
        wanted = inspect.signature(gate).parameters
        if any(p.kind is p.VAR_KEYWORD for p in wanted.values()):
            return args
        return {name: value for name, value in args.items() if name in wanted}

    @cached_property
    def code(self) -> str:
        return _code_digest(self.call)

    def code_with_gate(self) -> str:
        return self.code + "".join(map(_code_digest, self.gates))


def _code_digest(call: Callable[..., Any]) -> str:
    """A hash of what the function does, which comments and layout do not change."""
    import ast

    try:
        source = inspect.getsource(call)
        tree = ast.parse(f"if 1:\n{source}" if source[0] in " \t" else source)
    except (OSError, TypeError, SyntaxError):
        return digest(_bytecode(inspect.unwrap(call).__code__))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return digest(_syntax(tree.body[0].body if isinstance(tree.body[0], ast.If) else tree.body))


def _syntax(node: Any) -> Any:
    """The tree without its empty fields. Python's own dump and unparse differ from one version to the next."""
    if isinstance(node, list):
        return [_syntax(item) for item in node]
    if not hasattr(node, "_fields"):
        return ascii(node)
    parts = {name: getattr(node, name, None) for name in node._fields}
    return [type(node).__name__, {name: _syntax(part) for name, part in parts.items() if part not in (None, [])}]


def _bytecode(code: Any) -> Any:
    if inspect.iscode(code):
        return [code.co_code.hex(), code.co_names, code.co_varnames, [_bytecode(each) for each in code.co_consts]]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)


def mark_of(candidate: object, kind: str) -> Function | None:
    if not callable(candidate) or isinstance(candidate, type):
        return None
    attributes = getattr(candidate, "__dict__", None)
    mark = attributes.get(f"_notebook_agent_{kind}") if isinstance(attributes, dict) else None
    if not isinstance(mark, Function):
        return None
    if mark.call is not candidate and mark.call is not getattr(candidate, "__func__", None):
        # Another decorator wrapped the marked function, and must not be bypassed.
        attributes[f"_notebook_agent_{kind}"] = wrapped = replace(mark, call=candidate)  # type: ignore[index]
        if kind == "tool":
            attributes["gate"] = _gate_setter(wrapped)  # type: ignore[index]
        return wrapped
    return mark if mark.call is candidate else replace(mark, call=candidate)


def _mark(function: Any, kind: str, effect: Effect, **more: Any) -> Function:
    if not isinstance(inspect.unwrap(function), FunctionType):
        raise UsageError(
            f"@na.{kind} goes on a function.", next_step=f'Give options by name, as in @na.{kind}(effect="pure").'
        )
    if effect not in _EFFECTS:
        raise UsageError(f'{function.__name__}: unknown effect "{effect}".', next_step=suggest(effect, _EFFECTS))
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(
            f"{function.__name__} is a generator, so calling it would do nothing.", next_step="Return a value."
        )
    if any(p.kind is p.POSITIONAL_ONLY for p in inspect.signature(function).parameters.values()):
        raise UsageError(
            f"{function.__name__}: arguments are filled by name.", next_step="Remove the / from its signature."
        )
    mark = Function(function, function.__name__, kind, effect, **more)
    setattr(function, f"_notebook_agent_{kind}", mark)
    return mark


def _is_redefined(old: Any, new: Any) -> bool:
    """A cell that is run again replaces its gate. Any other gate is one more, and must not take a limit away."""
    a, b = (getattr(inspect.unwrap(gate), "__code__", None) for gate in (old, new))
    if a is None or b is None or a.co_name != b.co_name:
        return old is new
    return bool(
        a.co_firstlineno == b.co_firstlineno if a.co_filename == b.co_filename else new.__module__ == "__main__"
    )


def _gate_setter(mark: Function) -> Callable[[F], F]:
    def gate(check: F) -> F:
        mark.gates = *(other for other in mark.gates if not _is_redefined(other, check)), check
        return check

    return gate


@overload
def action(function: F, /) -> F: ...
@overload
def action(*, effect: Effect = "write") -> Callable[[F], F]: ...
def action(function: Any = None, /, *, effect: Effect = "write") -> Any:
    """Mark a function as the action of a deterministic step. It stays callable, and may be `async`.

    Its arguments are filled by name, from the step's `vars` and then from the run data. A dict that it returns is
    merged into the run data. Any other value needs `save_as` on the step.

    Args:
        function: The function, when the decorator is used with no brackets.
        effect: "write" changes the world: it is journalled, shown at gates, and never repeated unasked. "read" may be
            repeated. Offline, fixtures answer both. "pure" runs offline too, and must not use the network.

    Returns:
        The same function.

    Raises:
        UsageError: The effect is unknown, or the function is a generator or has positional-only parameters.

    Example:
        >>> @na.action(effect="pure")
        ... def count_words(text):
        ...     return {"words": len(text.split())}
    """

    def decorate(target: F) -> F:
        _mark(target, "action", effect)
        return target

    return decorate if function is None else decorate(function)


class Tool(Protocol[P, R_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    def gate(self, check: F) -> F: ...


@overload
def tool(function: Callable[P, R_co], /) -> Tool[P, R_co]: ...
@overload
def tool(
    *, effect: Effect = "write", confirm: bool = False, once: str | None = None, input_schema: Data | None = None
) -> Callable[[Callable[P, R_co]], Tool[P, R_co]]: ...
def tool(
    function: Any = None,
    /,
    *,
    effect: Effect = "write",
    confirm: bool = False,
    once: str | None = None,
    input_schema: Data | None = None,
) -> Any:
    """Mark a function as an agent's tool. The model is told its docstring and its type hints.

    `@the_tool.gate` adds a pure check, which runs before the tool and may raise `Refusal`. What it returns is shown to
    the person who confirms, and never to the model.

    Args:
        function: The function, when the decorator is used with no brackets.
        effect: "write", "read" or "pure", as for `action`.
        confirm: A call only proposes. The body runs after a person confirms.
        once: A template over the arguments, such as "{{order_id}}". The tool runs once for each key, in all chats.
        input_schema: A JSON Schema to use in place of the type hints.

    Returns:
        The same function, with `gate` added.

    Raises:
        UsageError: An option makes no sense, such as `confirm` on a tool that does not write.

    Example:
        >>> @na.tool(confirm=True, once="{{order_id}}")
        ... def refund(order_id: str, amount: float):
        ...     return {"refunded": amount}
    """
    if not isinstance(confirm, bool):
        raise UsageError(f"confirm takes True or False, not {confirm!r}.")
    if (confirm or once is not None) and effect in ("pure", "read"):
        raise UsageError("confirm and once guard a write.", next_step=f'Remove effect="{effect}".')
    if not isinstance(once, str | None) or not isinstance(input_schema, dict | None):
        raise UsageError('once takes a template such as "{{order_id}}", and input_schema takes a dict.')
    try:
        key = None if once is None else Template(once)
    except Unfit as error:
        raise UsageError(f"once: {error}.") from None

    def decorate(target: Any) -> Any:
        mark = _mark(target, "tool", effect, confirm=confirm, once=key, given_schema=input_schema)
        target.gate = _gate_setter(mark)
        return cast("Tool[..., Any]", target)

    return decorate if function is None else decorate(function)
