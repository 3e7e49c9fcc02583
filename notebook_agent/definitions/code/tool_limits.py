"""What the model service demands of a tool's name and input schema."""

from __future__ import annotations

import re

from notebook_agent.base.values import Data

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_PARAMETER_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def why_unsendable(name: str, schema: Data) -> str | None:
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
