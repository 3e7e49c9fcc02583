"""Files in messages. Only a File value becomes a block, and text is never searched for one, so none can be forged."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data, files_in


def blocks(parts: Sequence[str | File]) -> list[Data] | None:
    """The content of a message, or None if it is all text. The services refuse a blank block."""
    if not any(isinstance(part, File) for part in parts):
        return None
    found: list[Data] = []
    for is_text, group in groupby(parts, lambda part: isinstance(part, str)):
        if not is_text:
            found += [{"type": "file", "file": file} for file in group]
        elif (text := "".join(map(str, group))).strip():
            found.append({"type": "text", "text": text})
    return found


def file_of(block: Any) -> File | None:
    file = block.get("file") if isinstance(block, dict) else None
    return file if isinstance(file, File) else None


def tool_content(text: str, result: Any) -> str | list[Data]:
    """What the model is told of a tool's result, and then the files in it."""
    files = files_in(result)
    return (files and blocks([text, *files])) or text


def as_blocks(content: str | list[Data]) -> list[Data]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
