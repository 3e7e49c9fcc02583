"""Between a pydantic model and JSON: its schema, an instance as run data, and run data as an instance."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Iterator, Mapping
from decimal import Decimal
from types import FunctionType, MethodType, NoneType, UnionType
from typing import Any

import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from notebook_agent.base.values import Data, clean, dumps

Model = type[pydantic.BaseModel]
# What decides whether a value fits, and may not show in the JSON Schema.
_LIMITS = set("gt ge lt le multiple_of max_digits decimal_places now_op tz_constraint strict".split())
_LIMITS |= {f"{of}{key}" for of in ("", "str_") for key in ("strip_whitespace", "to_lower", "to_upper")}


class _ForProviders(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> Data:
        """Return the schema of a decimal without pydantic's pattern.

        That pattern changes between pydantic's releases, and has lookaheads, which services refuse.
        """
        found = super().decimal_schema(schema)
        for branch in found.get("anyOf", ()):
            branch.pop("pattern", None)
        return found


class _WithDecimals(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> Data:
        return {"type": "string", "format": "decimal"}


def schema_with_decimals(model: Model) -> Data:
    """The model's JSON Schema, in which a `Decimal` has a format of its own, as a date has."""
    return model.model_json_schema(schema_generator=_WithDecimals)


def json_schema(model: Model) -> Data:
    schema = model.model_json_schema(schema_generator=_ForProviders)
    if reference := schema.pop("$ref", None):  # A model that holds itself. Services want an object at the top.
        schema |= schema["$defs"][reference.rpartition("/")[2]]
    return schema


def rules(model: Model) -> Iterator[FunctionType | MethodType | str]:
    """The user's validators, and the limits, of the model and of all that it holds."""

    def within(node: Any) -> Iterator[FunctionType | MethodType | str]:
        if isinstance(node, FunctionType | MethodType):
            if not str(node.__module__).startswith(("pydantic.", "pydantic_core")):
                yield node
        elif isinstance(node, list | tuple):
            for item in node:
                yield from within(item)
        elif isinstance(node, dict):
            is_schema = isinstance(node.get("type"), str)  # Otherwise its keys may be the names of fields.
            if is_schema and node.get("post_init") == "model_post_init":
                yield from within(node["cls"].model_post_init)
            for key, item in node.items():
                if key in _LIMITS and not isinstance(item, dict):
                    yield f"{key}={item}"
                elif not (is_schema and key in ("metadata", "serialization", "default_factory", "computed_fields")):
                    yield from within(item)

    return within(model.__pydantic_core_schema__)


def validate(model: Model, value: Any) -> pydantic.BaseModel:
    """Validate a JSON value, and return the model's instance.

    A field may go by its own name too, as it does in an instance that an action has returned.
    """
    return model.model_validate_json(dumps(value), by_alias=True, by_name=True)


def faults(error: pydantic.ValidationError) -> list[str]:
    found = []
    for each in error.errors():
        message = each["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
        found.append(f"{'.'.join(map(str, each['loc']))}: {message}" if each["loc"] else message)
    return found


def _key(model: Model, name: str, field: FieldInfo) -> str:
    """What the schema calls the field."""
    alias = field.validation_alias if model.model_config.get("validate_by_alias", True) else None
    choices = alias.choices if isinstance(alias, pydantic.AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), name)


def _is_left_out(instance: pydantic.BaseModel, name: str, field: FieldInfo) -> bool:
    """Whether the field stays out of the run data, as a None that was never set and that its type does not allow.

    The default of `town: str = None` does not fit the schema.
    """
    allows_null = field.annotation is Any or NoneType in typing.get_args(field.annotation)
    return getattr(instance, name) is None and name not in instance.model_fields_set and not allows_null


def as_data(value: Any) -> Any:
    """Return a model's instance as run data in the shape of the schema, so that it can be edited and read again.

    `model_dump` gives another shape.
    """
    if isinstance(value, pydantic.RootModel):
        return as_data(value.root)
    if isinstance(value, pydantic.BaseModel):
        model = type(value)
        fields = {name: it for name, it in model.model_fields.items() if not _is_left_out(value, name, it)}
        own = {_key(model, name, field): getattr(value, name) for name, field in fields.items()}
        return as_data(own | (value.model_extra or {}))
    if dataclasses.is_dataclass(value):
        return {field.name: as_data(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(as_data(key)): as_data(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(as_data, value), key=dumps)
    if isinstance(value, list | tuple):
        return list(map(as_data, value))
    if isinstance(value, pydantic.SecretStr):
        return value.get_secret_value()
    return clean(value if isinstance(value, float | Decimal) else to_jsonable_python(value))


def without_validators(kind: Any, value: Any) -> Any:
    """The typed value of data that the validators have passed already. Raises ValueError or TypeError."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
        given = {"root": value} if issubclass(kind, pydantic.RootModel) else dict(value)
        for name, field in kind.model_fields.items():
            if (key := _key(kind, name, field)) in given:
                given[name] = without_validators(field.annotation, given.pop(key))
            elif field.is_required():
                raise ValueError(f"{key} is missing")
        return kind.model_construct(**given)
    if origin is list:
        return [without_validators(parts[0], item) for item in value]
    is_optional = origin in (typing.Union, UnionType) and parts[1:] == (NoneType,)
    if origin is typing.Annotated or (is_optional and value is not None):
        return without_validators(parts[0], value)
    return pydantic.TypeAdapter(kind).validate_json(dumps(value))
