"""A tool's type hints become its input schema, and JSON arguments become the hinted types."""

from __future__ import annotations

import inspect
import json
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

from notebook_agent.base import secrets
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data
from notebook_agent.definitions.schema import Schema, rewrite

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}


class Hinted(NamedTuple):
    """Only `defaults` and `hidden` hold secrets. Neither is ever stored or sent."""

    schema: Schema
    convert: Callable[[Data], Data]
    defaults: Data  # What a call gets for the arguments that it leaves out, as far as the schema says.
    hidden: frozenset[str]

    @classmethod
    def of(cls, schema: Data, convert: Callable[[Data], Data]) -> Hinted:
        known, hidden = secrets.in_environment(), set[str]()

        def masked(node: Data) -> Data:
            if "default" not in node:
                return node
            hidden.update(secrets.found_in(node["default"], known))
            return node | {"default": secrets.mask(node["default"], known)}

        public = Schema(rewrite(schema, masked))
        return cls(public, convert, top_defaults(schema), frozenset(hidden))


def top_defaults(schema: Data) -> Data:
    fields = schema.get("properties", {})
    return {key: rule["default"] for key, rule in fields.items() if isinstance(rule, dict) and "default" in rule}


def without_secret_default(node: Data) -> Data:
    """The model would copy `<secret>` into its calls."""
    is_masked = secrets.SECRET in secrets.leaves(node.get("default"))
    return {key: rule for key, rule in node.items() if key != "default"} if is_masked else node


def from_hints(call: Callable[..., Any]) -> Hinted:
    try:
        hinted = typing.get_type_hints(call, include_extras=True)
    except (NameError, TypeError, SyntaxError) as error:
        raise Unfit(f"its type hints cannot be read ({error}). Import that type, or pass input_schema=") from None
    listed = [p for p in inspect.signature(call).parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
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

    # Aliases let a parameter have a name that pydantic keeps for itself, such as "json" or "_id".
    fields: Data = {
        f"f{n}": (
            typing.Annotated[kinds[p.name], pydantic.Field(alias=p.name)],
            ... if p.default is p.empty else p.default,
        )
        for n, p in enumerate(listed)
    }
    try:
        model = pydantic.create_model("Arguments", __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        schema = rewrite(model.model_json_schema(), _tidy)
    except (pydantic.PydanticUserError, TypeError) as error:
        reason = str(error).split(". ")[0]
        raise Unfit(f"its type hints make no JSON Schema ({reason}). Use JSON types, or pass input_schema=") from None

    def convert(args: Data) -> Data:
        try:
            parsed = model.model_validate_json(json.dumps(args))
        except pydantic.ValidationError as error:
            faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
            raise Unfit("; ".join(faults)) from None
        wanted = [(n, p) for n, p in enumerate(listed) if p.name in args or isinstance(p.default, FieldInfo)]
        return {p.name: getattr(parsed, f"f{n}") for n, p in wanted}

    return Hinted.of(schema, convert)


def _tidy(node: Data) -> Data:
    """Drop titles, and close nested models: pydantic would silently ignore a key that it does not know."""
    closed = {"additionalProperties": False} if "properties" in node else {}
    return closed | {key: rule for key, rule in node.items() if key != "title"}
