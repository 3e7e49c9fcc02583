"""A pydantic model as the type of a step's reply. Pydantic is loaded only once a project has such a model."""

from __future__ import annotations

import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import NoneType, UnionType
from typing import Any, NamedTuple

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, clean, digest, same
from notebook_agent.base.wording import shorten
from notebook_agent.definitions.code import callables, type_hints
from notebook_agent.definitions.code.code_digest import code_digest
from notebook_agent.definitions.schemas.schema import Schema, rewrite
from notebook_agent.errors import Refusal

_MOST_FAULTS = 10


class ModelName(NamedTuple):
    """An `output_schema` that is a model. `given` is the class, if its name would not find it."""

    name: str
    given: type | None = None


def is_model(value: object) -> bool:
    pydantic = sys.modules.get("pydantic")
    return bool(pydantic and isinstance(value, type) and pydantic.BaseModel in value.__mro__[1:])


def is_version_of(one: Any, other: Any) -> bool:
    """Whether two classes are one, or come from running the same cell or module twice."""
    return is_model(one) and (one.__module__, one.__qualname__) == (other.__module__, other.__qualname__)


@dataclass(frozen=True, eq=False)
class ReplyType:
    model: Any

    def __getstate__(self) -> Data:
        return {"model": self.model}  # Workers rebuild the caches.

    @property
    def name(self) -> str:
        return str(self.model.__name__)

    @cached_property
    def schema(self) -> Schema:
        """The model's JSON Schema, as a reply must fit it. Raises Unfit."""
        import pydantic

        from notebook_agent.definitions.code import model_data

        try:
            made = rewrite(model_data.json_schema(self.model), _for_a_reply)
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            raise Unfit(f"{self.name} makes no JSON Schema ({shorten(str(error).splitlines()[0])})") from None
        return Schema(clean(made), checks_formats=False)

    @cached_property
    def schema_with_decimals(self) -> Data:
        from notebook_agent.definitions.code import model_data

        return model_data.schema_with_decimals(self.model)

    @cached_property
    def rules(self) -> list[Any]:
        from notebook_agent.definitions.code import model_data

        return list(model_data.rules(self.model))

    @property
    def validators(self) -> list[str]:
        return sorted({rule.__name__ for rule in self.rules if callable(rule)})

    @cached_property
    def code(self) -> str:
        """A digest of what judges a reply, beyond the schema."""
        return digest([code_digest(rule) if callable(rule) else rule for rule in self.rules])

    def validate(self, value: Any) -> Any:
        """The instance. This runs the user's code, and raises Refusal if the value does not fit."""
        import pydantic

        from notebook_agent.definitions.code import model_data

        try:
            return model_data.validate(self.model, value)
        except pydantic.ValidationError as error:
            faults = model_data.faults(error)
            more = [f"and {len(faults) - _MOST_FAULTS} more"] if len(faults) > _MOST_FAULTS else []
            raise Refusal("; ".join(faults[:_MOST_FAULTS] + more)) from None

    def validated(self, value: Any) -> Any:
        """The value as the validators leave it, with its defaults filled in."""
        from notebook_agent.definitions.code import model_data

        return model_data.as_data(self.validate(value))

    def restored(self, data: Any) -> Any:
        """The instance that holds exactly this validated data. A validator that adds tax must not add it again."""
        from notebook_agent.definitions.code import model_data

        with suppress(Refusal):
            if same(model_data.as_data(instance := self.validate(data)), data):
                return instance
        with suppress(ValueError, TypeError):
            if same(model_data.as_data(instance := model_data.without_validators(self.model, data)), data):
                return instance
        self.validate(data)  # Its faults say more.
        raise Refusal("its validators would change the value a second time")

    def annotates(self, call: Callable[..., Any], parameter: str) -> bool:
        """Whether the parameter's type is this model, or this model or None."""
        try:
            hint = type_hints.hints_of(call, [parameter]).get(parameter)
        except Unfit:  # A quoted name that the function's module does not hold.
            return bool(callables.without_partials(call).__annotations__.get(parameter) == self.name)
        while typing.get_origin(hint) in (typing.Annotated, typing.Union, UnionType):
            parts = [part for part in typing.get_args(hint) if part is not NoneType]
            if len(parts) > 1 and typing.get_origin(hint) is not typing.Annotated:
                return False
            hint = parts[0]
        return is_version_of(hint, self.model)


@lru_cache(maxsize=64)
def of_model(model: type) -> ReplyType:
    return ReplyType(model)


class Typed(NamedTuple):
    """A parameter that gets an instance."""

    parameter: str
    reply_type: ReplyType
    is_reply: bool  # Its value is the step's own output, which the validators have passed.

    def instance(self, value: Any) -> Any:
        return self.reply_type.restored(value) if self.is_reply else self.reply_type.validate(value)


def _for_a_reply(node: Data) -> Data:
    """Return a part of a schema without its title, and with a tagged union as `anyOf`.

    A title only repeats a name. A tagged union's branches exclude each other, and services know only `anyOf`.
    """
    kept = {key: rule for key, rule in node.items() if key not in ("title", "discriminator")}
    return {"anyOf" if key == "oneOf" and "discriminator" in node else key: rule for key, rule in kept.items()}
