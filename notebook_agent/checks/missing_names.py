"""Works out, without running anything, which names a step needs that nothing could supply."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from notebook_agent.base.values import Data
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.functions import Function
from notebook_agent.definitions.parts import Pipeline, Step

_ANYTHING: list[Data | None] = [None]
_TEXT: Data = {"type": "string"}


class Lack(NamedTuple):
    step: Step
    name: str
    need: str
    hint: str


def needs(step: Step) -> Iterator[tuple[str, str]]:
    for part in ("prompt", "system", "draft", "once"):
        if template := getattr(step, part):
            yield from ((name, f"its {part} needs {{{{{name}}}}}") for name in template.names())
    if step.when:
        yield from ((path, f"its condition needs {path}") for path in step.when.paths)
    if step.function:
        required = [name for name, needed in step.function.parameters.items() if needed]
        yield from ((name, f'{step.action} needs the argument "{name}"') for name in required)


def lacks(pipeline: Pipeline, given: Iterable[str]) -> Iterator[Lack]:
    known: dict[str, list[Data | None]] = {name: [None] for name in given}  # Each name, and the schemas it may have.
    for step in pipeline.steps:
        scope = known | dict.fromkeys(step.vars, _ANYTHING)
        for name, need in dict.fromkeys(needs(step)):
            if (hint := _missing(name, scope)) is not None:
                yield Lack(step, name, need, hint)
        speaks = step.type in ("ai", "agent")
        schema = step.schema.json if step.schema else _TEXT if speaks else None
        gives: dict[str, Data | None] = {step.save_as: schema} if step.save_as else {}
        if speaks:
            gives |= {"ai_output": schema, "ai_raw": _TEXT}
        elif step.type == "approval":
            gives["approved"] = None
        elif not step.save_as and (step.function or step.action != "notify"):
            keys = _returned_keys(step.function) if step.function else None
            gives = dict.fromkeys(["*"] if keys is None else keys)
            if keys is None:  # It may be the step that parses a reply.
                gives |= {name: None for name, shapes in known.items() if _TEXT in shapes}
        for name, shape in gives.items():
            known[name] = [*known.get(name, []), shape] if step.when else [shape]


def _missing(name: str, scope: dict[str, list[Data | None]]) -> str | None:
    """None if the name may be there, and otherwise a hint."""
    root, _, rest = name.partition(".")
    if name in scope or name == "." or any(name.startswith(f"{key}.") for key in scope if "." in key) or "[" in name:
        return None
    if root not in scope:
        return None if "*" in scope else suggest(root, scope)
    if all(schema == _TEXT for schema in scope[root]):
        return f" {root} is text, which has no fields. Use ai_output, and give its step an output_schema."
    field, fields = rest.partition(".")[0], []
    for schema in scope[root]:
        if (
            not schema
            or not schema.get("properties")
            or schema.keys() & {"allOf", "anyOf", "oneOf", "patternProperties"}
        ):
            return None
        fields += schema["properties"]
    return None if field in fields or rest in fields else suggest(field, fields)


def _returned_keys(function: Function) -> list[str] | None:
    """The keys that the function returns, where each of its returns spells them out."""
    if hasattr(function.call, "__wrapped__"):
        return None
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function.call)))
    except (OSError, TypeError, SyntaxError):
        return None
    if not isinstance(tree.body[0], ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    keys = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Return) and node.value is not None:
            if not isinstance(node.value, ast.Dict) or not all(
                isinstance(key, ast.Constant) for key in node.value.keys
            ):
                return None
            keys += [str(key.value) for key in node.value.keys if isinstance(key, ast.Constant)]
    return keys
