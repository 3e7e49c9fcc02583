"""A tool's type hints become its input schema, and JSON arguments become the hinted types."""

from __future__ import annotations

import inspect
import json
import math
import sys
import typing
from collections.abc import Callable, Collection
from functools import partial
from types import SimpleNamespace, UnionType
from typing import Any, NamedTuple

from notebook_agent.base import secrets
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, clean
from notebook_agent.definitions.code import callables
from notebook_agent.definitions.code.null_defaults import without_default_nulls
from notebook_agent.definitions.schemas.schema import Schema, rewrite

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}


class Hinted(NamedTuple):
    """Only `defaults` and `hidden` hold secrets. Neither is ever stored or sent."""

    schema: Schema
    convert: Callable[[Data], Data]
    defaults: Data  # What a call gets for the arguments that it leaves out, as far as the schema says.
    hidden: frozenset[str]
    prepare: Callable[[Data], Data] = dict  # The arguments as the schema should judge them.

    @classmethod
    def of(cls, schema: Data, convert: Callable[[Data], Data], *, checks_formats: bool = False) -> Hinted:
        schema = rewrite(schema, _without_infinite_default)
        known, hidden = secrets.in_environment(), set[str]()

        def masked(node: Data) -> Data:
            if "default" not in node:
                return node
            hidden.update(secrets.found_in(node["default"], known))
            return node | {"default": secrets.mask(node["default"], known)}

        public = Schema(rewrite(schema, masked), checks_formats=checks_formats)
        return cls(public, convert, top_defaults(schema), frozenset(hidden))


def _without_infinite_default(node: Data) -> Data:
    """Return a part of a schema without its default, if that holds an infinity or a NaN.

    JSON has no infinity and no NaN. The parameter stays optional, and Python fills it in.
    """
    if any(isinstance(leaf, float) and not math.isfinite(leaf) for leaf in secrets.leaves(node.get("default"))):
        return {key: rule for key, rule in node.items() if key != "default"}
    return node


def top_defaults(schema: Data) -> Data:
    fields = schema.get("properties", {})
    return {key: rule["default"] for key, rule in fields.items() if isinstance(rule, dict) and "default" in rule}


def without_secret_default(node: Data) -> Data:
    """Return a part of a schema without its default, if that holds a masked secret.

    The model would copy `<secret>` into its calls.
    """
    is_masked = secrets.SECRET in secrets.leaves(node.get("default"))
    return {key: rule for key, rule in node.items() if key != "default"} if is_masked else node


def from_schema(given: Data, bound: Collection[str]) -> Hinted:
    schema = Schema.parse_full(clean(rewrite(given, _without_infinite_default))).json
    if taken := [name for name in schema.get("properties", {}) if name in bound]:
        raise Unfit(f'its input_schema lists "{taken[0]}", which is bound already. Remove it from the schema')
    return Hinted.of(schema, dict, checks_formats=True)


def hints_of(call: Callable[..., Any], names: Collection[str]) -> Data:
    """Return the type hints of the named parameters.

    Only these are evaluated, so a bound client's type may be imported for type checkers alone.
    """
    written, function = getattr(callables.without_partials(call), "__annotations__", {}), callables.underlying(call)
    wanted = SimpleNamespace(
        __annotations__={name: hint for name, hint in written.items() if name in names},
        __type_params__=getattr(function, "__type_params__", ()),
        __no_type_check__=getattr(function, "__no_type_check__", False),
    )
    try:
        return typing.get_type_hints(wanted, getattr(function, "__globals__", {}), include_extras=True)
    except (NameError, AttributeError, TypeError, SyntaxError) as error:
        raise Unfit(f"its type hints cannot be read ({error}). Import that type, or pass input_schema=") from None


def from_hints(call: Callable[..., Any]) -> Hinted:
    listed = [p for p in callables.open_parameters(call) if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    hinted = hints_of(call, [p.name for p in listed])
    kinds = {p.name: hinted.get(p.name, Any) for p in listed}
    plain = all(
        type(kinds[p.name]) is type
        and kinds[p.name] in _SCALARS
        and (p.default is p.empty or type(p.default) in _SCALARS)
        for p in listed
    )
    return scalars_only(listed, kinds) if plain else through_pydantic(listed, kinds)


def scalars_only(listed: list[inspect.Parameter], kinds: Data) -> Hinted:
    """The schema that pydantic would give, without the time that it takes to import."""
    fields = {
        p.name: {"type": _SCALARS[kinds[p.name]]} | ({} if p.default is p.empty else {"default": p.default})
        for p in listed
    }
    required = [p.name for p in listed if p.default is p.empty]
    schema: Data = {"type": "object", "properties": fields, "additionalProperties": False}
    return Hinted.of(
        schema | ({"required": required} if required else {}),
        lambda args: {name: kinds[name](value) for name, value in args.items()},
    )


def through_pydantic(listed: list[inspect.Parameter], kinds: Data) -> Hinted:
    import pydantic
    from pydantic.fields import FieldInfo
    from pydantic_core import SchemaError

    # Aliases let a parameter have a name that pydantic keeps for itself, such as "json" or "_id".
    fields: Data = {
        f"f{n}": (
            typing.Annotated[_for_pydantic(kinds[p.name]), pydantic.Field(alias=p.name)],
            ... if p.default is p.empty else p.default,
        )
        for n, p in enumerate(listed)
    }
    try:
        model = pydantic.create_model("Arguments", __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        schema = rewrite(model.model_json_schema(), _tidy)
    except (pydantic.PydanticUserError, SchemaError, TypeError) as error:
        reason = str(error).splitlines()[-1].strip() if isinstance(error, SchemaError) else str(error).split(". ")[0]
        raise Unfit(f"its type hints make no JSON Schema ({reason}). Use JSON types, or pass input_schema=") from None
    for name, rule in schema["properties"].items():
        if text := _annotated_text(kinds.get(name)):
            rule.setdefault("description", text)
    prepare = partial(without_default_nulls, schema=schema)

    def is_filled_by_pydantic(p: inspect.Parameter) -> bool:
        return p.default is p.empty or isinstance(p.default, FieldInfo)

    def convert(args: Data) -> Data:
        args = prepare(args)
        try:
            parsed = model.model_validate_json(json.dumps(args))
        except pydantic.ValidationError as error:
            faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
            raise Unfit("; ".join(faults)) from None
        wanted = [(n, p) for n, p in enumerate(listed) if p.name in args or is_filled_by_pydantic(p)]
        return {p.name: getattr(parsed, f"f{n}") for n, p in wanted}

    return Hinted.of(schema, convert)._replace(prepare=prepare)


def _for_pydantic(hint: Any, within: tuple[Any, ...] = ()) -> Any:
    """Return the hint with each `typing.TypedDict` made anew by typing_extensions, as pydantic needs before 3.12."""
    import typing_extensions

    if sys.version_info >= (3, 12) or hint in within:
        return hint
    if typing.is_typeddict(hint):
        fields = {}
        for name, kind in _fields_of(hint).items():
            is_marked = getattr(kind, "__origin__", None) in (typing.Required, typing.NotRequired)
            marker: Any = typing.Required if name in hint.__required_keys__ else typing.NotRequired
            inner = _for_pydantic(kind, (*within, hint))
            fields[name] = inner if is_marked else marker[inner]
        make: Any = typing_extensions.TypedDict
        made = make(hint.__name__, fields)
        made.__doc__ = hint.__doc__
        return made
    parts = typing.get_args(hint)
    if (changed := tuple(_for_pydantic(part, within) for part in parts)) == parts:
        return hint
    origin: Any = typing.Union if isinstance(hint, UnionType) else typing.get_origin(hint)
    return origin[changed if len(changed) > 1 else changed[0]]


def _fields_of(typed_dict: Any) -> Data:
    try:
        return typing.get_type_hints(typed_dict, include_extras=True)
    except NameError as error:
        raise Unfit(f"its type hints cannot be read ({error}). Import that type, or pass input_schema=") from None


def _annotated_text(hint: Any) -> str:
    """The description in `Annotated[int, "In cents"]`, also where that is optional or is a list's item."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        notes = [getattr(note, "documentation", note) for note in parts[1:]]  # As typing_extensions.Doc holds it.
        return " ".join(inspect.cleandoc(note) for note in notes if isinstance(note, str)) or _annotated_text(parts[0])
    if origin in (typing.Union, UnionType, list, set, tuple):
        return " ".join(filter(None, map(_annotated_text, parts)))
    return ""


def _tidy(node: Data) -> Data:
    """Drop titles, and close nested models: pydantic would silently ignore a key that it does not know."""
    closed = {"additionalProperties": False} if "properties" in node else {}
    return closed | {key: rule for key, rule in node.items() if key != "title"}
