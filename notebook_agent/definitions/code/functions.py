"""`@action` and `@tool`: marks on the user's functions, which stay callable."""

from __future__ import annotations

import inspect
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from types import MethodType
from typing import Any, Literal, ParamSpec, Protocol, TypeVar, overload

from notebook_agent.base import secrets
from notebook_agent.base.faults import Unfit
from notebook_agent.base.loose import loosely
from notebook_agent.base.values import Data
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.code import callables, type_hints
from notebook_agent.definitions.code.code_digest import code_digest
from notebook_agent.definitions.code.reply_types import Typed
from notebook_agent.definitions.expressions.template import Template
from notebook_agent.errors import ProjectError, UsageError

Effect = Literal["pure", "read", "write"]
_EFFECTS = ("pure", "read", "write")
_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_PARAMETER_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)


NOT_APPLIED = "Proposed. A person must confirm this first, so nothing is applied yet."


@dataclass(frozen=True, slots=True)
class StandIn:
    """What a function gives in a trial, where its body must not run."""

    result: Any
    is_write: bool = True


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
    ends_turn: bool = False
    typed: tuple[Typed, ...] = ()  # Set by linking, on a copy for one step.
    stand_in: StandIn | None = None
    reach: str = ""  # A digest of the helpers and constants that it uses. Set on a copy, for a run.

    def __getstate__(self) -> Data:
        return {each.name: getattr(self, each.name) for each in fields(self)}  # Workers rebuild the caches.

    @cached_property
    def parameters(self) -> dict[str, bool]:
        """Each named parameter, and whether it is required."""
        listed = callables.open_parameters(self.call)
        return {p.name: p.default is p.empty for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}

    @cached_property
    def bound(self) -> Data:
        """What a partial or a method has filled in. It is never shown, stored or overridden."""
        return callables.bound_arguments(self.call)

    @cached_property
    def python_defaults(self) -> Data:
        return {p.name: p.default for p in callables.open_parameters(self.call) if p.default is not p.empty}

    @cached_property
    def takes_everything(self) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(self.call).parameters.values())

    @cached_property
    def description(self) -> str:
        return callables.docstring_of(self.call)

    @cached_property
    def hinted(self) -> type_hints.Hinted:
        try:
            if self.given_schema is None:
                return type_hints.from_hints(self.call)
            return type_hints.from_schema(self.given_schema, self.bound.keys())
        except Unfit as error:
            raise ProjectError(f'tool "{self.name}": {error}.') from None

    def why_unsendable(self, name: str | None = None) -> str | None:
        """Why the model service would refuse this tool. `name` is what the agent calls it, if not its own name."""
        return _why_service_refuses(name or self.name, self.hinted.schema.json)

    def argument_faults(self, args: Data) -> list[str]:
        schema = self.hinted.schema
        known = schema.json.get("properties", {})
        is_open = schema.json.get("additionalProperties", False) is not False or "patternProperties" in schema.json
        if unknown := sorted(args.keys() & self.bound.keys() if is_open else args.keys() - known.keys()):
            return [f"{self.name}: argument key(s) {unknown} not in the live input_schema (it has {list(known)})"]
        return [f"{self.name}: {fault}" for fault in schema.faults(self.hinted.prepare(args))]

    @cached_property
    def defaults(self) -> Data:
        """The defaults in a tool's schema, with secrets masked."""
        return type_hints.top_defaults(self.hinted.schema.json)

    @cached_property
    def _loose_defaults(self) -> Data:
        """The function's Python defaults as JSON. A default that pydantic fills in is not among them."""
        plain = {name: it for name, it in self.python_defaults.items() if type(it).__name__ != "FieldInfo"}
        return dict(loosely(plain))

    @cached_property
    def secret_defaults(self) -> frozenset[str]:
        found = secrets.found_in(self._loose_defaults, secrets.in_environment()) if self.python_defaults else set()
        found |= callables.bound_secrets(self.call)
        return frozenset(found) | (self.hinted.hidden if self.kind == "tool" else frozenset())

    @cached_property
    def shown_defaults(self) -> Data:
        """Every default as a request shows it."""
        return dict(secrets.mask(self._loose_defaults, self.secret_defaults))

    def gate_arguments(self, gate: Callable[..., Any], args: Data) -> Data:
        """Return those of the tool's arguments that a gate names, with the tool's defaults filled in."""
        wanted = {p.name: p for p in callables.open_parameters(gate)}
        args = self.python_defaults | args | {name: value for name, value in self.bound.items() if name in wanted}
        if any(p.kind is p.VAR_KEYWORD for p in wanted.values()):
            return args
        return {name: value for name, value in args.items() if name in wanted}

    @cached_property
    def own_code(self) -> str:
        return code_digest(self.call)

    def own_code_with_gates(self) -> str:
        return self.own_code + "".join(map(code_digest, self.gates))

    @property
    def code(self) -> str:
        """A digest of the function and of what it reaches. Compare two with `is_same_code`."""
        return self.own_code + self.reach

    def reaching(self, reach: str) -> Function:
        """A copy with this `reach`. It is kept, since working out a tool's schema again would be slow."""
        copy: Function | None = vars(self).get("_copy")
        if copy is None or (copy.reach, copy.gates) != (reach, self.gates):
            copy = vars(self)["_copy"] = replace(self, reach=reach)
        return copy


def is_same_code(stored: str | None, now: str | None) -> bool:
    """Whether a stored digest of code stands for the code as it is now.

    A stored digest that has no reach says nothing about it.
    """
    return stored == now or bool(stored and now and now.startswith(stored))


def mark_of(candidate: object, kind: str) -> Function | None:
    if not callable(candidate) or isinstance(candidate, type):
        return None
    attributes = getattr(candidate, "__dict__", None)
    mark = attributes.get(f"_notebook_agent_{kind}") if isinstance(attributes, dict) else None
    if isinstance(candidate, MethodType) or (mark is None and isinstance(candidate, partial)):
        inner = mark_of(candidate.func if isinstance(candidate, partial) else candidate.__func__, kind)
        return inner and replace(inner, call=candidate, name=callables.name_of(candidate))
    if not isinstance(mark, Function):
        return None
    # Another decorator may have wrapped the marked function, and must not be bypassed.
    return mark if mark.call is candidate else _attach(replace(mark, call=candidate))


def _attach(mark: Function) -> Function:
    vars(mark.call)[f"_notebook_agent_{mark.kind}"] = mark
    if mark.kind == "tool":
        vars(mark.call)["gate"] = _gate_setter(mark)
    return mark


def _marked(target: Any, kind: str, effect: Effect, module: str, **more: Any) -> Any:
    """The target with its mark. A bound method cannot hold one, so it comes back as a partial."""
    if isinstance(target, staticmethod | classmethod):
        vars(target).update(vars(_marked(target.__func__, kind, effect, module, **more)))
        return target
    callables.check_markable(target, kind)
    name = callables.name_of(target)
    if effect not in _EFFECTS:
        raise UsageError(f'{name}: unknown effect "{effect}".', next_step=suggest(effect, _EFFECTS))
    if isinstance(target, partial | MethodType) and not hasattr(target, "__wrapped__"):
        inner = mark_of(target.func if isinstance(target, partial) else target, kind)
        if inner and (inner.confirm or inner.once or inner.gates or inner.ends_turn):
            why = f"{name} is a tool already, and a second mark would drop its confirm, once, ends_turn and gates."
            raise UsageError(why, next_step="Leave out na.tool: a partial or a method keeps its function's mark.")
    if isinstance(target, partial | MethodType):
        target = target if isinstance(target, partial) else partial(target)
        vars(target).setdefault("__module__", module)
    _attach(Function(target, name, kind, effect, **more))
    return target


def _calling_module() -> str:
    """Return the name of the module that called the decorator.

    It tells a notebook's partial from one of the same name in a module, which it shadows.
    """
    return str(sys._getframe(2).f_globals.get("__name__"))  # noqa: SLF001


def _gate_setter(mark: Function) -> Callable[[F], F]:
    def gate(check: F) -> F:
        mark.gates = *(other for other in mark.gates if not callables.is_redefined(other, check)), check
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
        function: A function, a bound method or a `functools.partial`, when the decorator is used with no brackets.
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
    decorate = partial(_marked, kind="action", effect=effect, module=_calling_module())
    return decorate if function is None else decorate(function)


class Tool(Protocol[P, R_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    def gate(self, check: F) -> F: ...


@overload
def tool(function: Callable[P, R_co], /) -> Tool[P, R_co]: ...
@overload
def tool(
    *,
    effect: Effect = "write",
    confirm: bool = False,
    once: str | None = None,
    input_schema: Data | None = None,
    ends_turn: bool = False,
) -> Callable[[Callable[P, R_co]], Tool[P, R_co]]: ...
def tool(
    function: Any = None,
    /,
    *,
    effect: Effect = "write",
    confirm: bool = False,
    once: str | None = None,
    input_schema: Data | None = None,
    ends_turn: bool = False,
) -> Any:
    """Mark a function as an agent's tool. The model is told its docstring and its type hints.

    `@the_tool.gate` adds a pure check, which runs before the tool and may raise `Refusal`. What it returns is shown to
    the person who confirms, and never to the model.

    Args:
        function: A function, a bound method or a `functools.partial`, when the decorator is used with no brackets.
        effect: "write", "read" or "pure", as for `action`.
        confirm: A call only proposes. The body runs after a person confirms.
        once: A template over the arguments, such as "{{order_id}}". The tool runs once for each key, in all chats.
        input_schema: A JSON Schema to use in place of the type hints.
        ends_turn: Once a call has worked, or has been proposed, the turn ends with no further reply from the model, as
            at a hand-over to a person. The round's other calls still run. After a refusal or an error it goes on.

    Returns:
        The same function, with `gate` added.

    Raises:
        UsageError: An option makes no sense, such as `confirm` on a tool that does not write.

    Example:
        >>> @na.tool(confirm=True, once="{{order_id}}")
        ... def refund(order_id: str, amount: float):
        ...     return {"refunded": amount}
    """
    for option, value in (("confirm", confirm), ("ends_turn", ends_turn)):
        if not isinstance(value, bool):
            raise UsageError(f"{option} takes True or False, not {value!r}.")
    if (confirm or once is not None) and effect in ("pure", "read"):
        raise UsageError("confirm and once guard a write.", next_step=f'Remove effect="{effect}".')
    if not isinstance(once, str | None) or not isinstance(input_schema, dict | None):
        raise UsageError('once takes a template such as "{{order_id}}", and input_schema takes a dict.')
    try:
        key = None if once is None else Template(once)
    except Unfit as error:
        raise UsageError(f"once: {error}.") from None
    options: Data = {"confirm": confirm, "once": key, "given_schema": input_schema, "ends_turn": ends_turn}
    decorate: Callable[[Any], Any] = partial(_marked, kind="tool", effect=effect, module=_calling_module(), **options)
    return decorate if function is None else decorate(function)


def _why_service_refuses(name: str, schema: Data) -> str | None:
    """What the model service has against a tool's name or input schema."""
    if not _TOOL_NAME.fullmatch(name):
        return f'the model service refuses the tool name "{name}". Rename it, with 1 to 64 of a-z, A-Z, 0-9, _ and -.'
    refuses = f'tool "{name}": the model service refuses'
    for keyword in ("anyOf", "oneOf", "allOf"):
        if keyword in schema:
            return f"{refuses} {keyword} at the top of an input_schema. Move it inside a property."
    if schema.get("type") != "object":
        return f'{refuses} an input_schema that is not an object. Give it "type": "object".'
    for parameter in schema.get("properties", {}):
        if not _PARAMETER_NAME.fullmatch(parameter):
            return f'{refuses} the parameter name "{parameter}". Rename it, with 1 to 64 of a-z, A-Z, 0-9, _, . and -.'
    return None
