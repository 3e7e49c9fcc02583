"""Finds names in single braces, and the line of its file on which a template has a name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from notebook_agent.base import limits
from notebook_agent.base.snapshot import Snapshot
from notebook_agent.definitions.expressions.template import Template
from notebook_agent.definitions.steps import Pipeline, Step
from notebook_agent.errors import Place, ProjectError
from notebook_agent.suite.validate import missing_names
from notebook_agent.suite.validate.missing_names import Scope
from notebook_agent.suite.validate.recorded_names import RecordedNames

_SINGLE = re.compile(r"(?<!\{)\{ *((\w[\w -]*?)(?:[.\[][\w.\[\]]*)?) *\}")


def single_braces(pipeline: Pipeline, recorded: RecordedNames) -> Iterator[tuple[Step, Template, str, str]]:
    """Each step, template, text in single braces, and the name that double braces should hold."""
    scopes = list(missing_names.scopes(pipeline, recorded.inputs, recorded.results))
    # The final data, and whatever a step needs, also show names of which it is not known where they come from.
    needed = {need.name.partition(".")[0] for step in pipeline.steps for need in missing_names.needs(step)}
    traced = {name for step, scope in scopes for name in (*scope, *missing_names.gives(step, {}, recorded.results))}
    untraced = (recorded.final | needed) - traced
    for step, scope in scopes:
        fields = _fields(scope)
        for template in step.filled_templates.values():
            for match in _SINGLE.finditer(template.source):
                name, root = match[1], match[2]
                if root in scope or root in untraced or root == "ai_output":
                    yield step, template, match[0], name
                elif root in fields and root not in _properties([step.schema.json if step.schema else None]):
                    yield step, template, match[0], f"{fields[root]}.{name}"


def _fields(scope: Scope) -> dict[str, str]:
    """Each field of an earlier reply, and the name under which that reply is."""
    return {field: name for name, schemas in scope.items() for field in _properties(schemas)}


def _properties(schemas: Iterable[dict[str, object] | None]) -> list[str]:
    listed = [schema.get("properties") for schema in schemas if schema]
    return [name for properties in listed if isinstance(properties, dict) for name in properties]


def place_of(pattern: str, key: Place, root: Path) -> Place:
    """The first line that matches, in the value of the key at this place. Failing that, the place of the key."""
    if key.line is None or not (root / key.file).is_file():
        return key
    with suppress(ProjectError):
        first, *rest = Snapshot(root).text(root / key.file, limits.YAML_BYTES).split("\n")[key.line - 1 :] or [""]
        depth = len(first) - len(first.lstrip(" -"))
        value = takewhile(lambda line: not line[: depth + 1].strip(), rest)
        for number, line in enumerate((first, *value), key.line):
            if re.search(pattern, line):
                return key._replace(line=number)
    return key
