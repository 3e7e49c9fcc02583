"""A line for the input of each run, which leads with what sets it apart from the others."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable

from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data, preview
from notebook_agent.base.wording import printable

_READ_CHARS, _VALUE_CHARS, _LINE_CHARS = 4000, 30, 100


def lines(inputs: Iterable[tuple[str, Data]]) -> list[str]:
    """Return a line for each run's input, with the fields that vary most first.

    It takes each run's name and input. Runs are compared with those of the same name.
    """
    runs = [(name, {field: _text(value) for field, value in data.items()}) for name, data in inputs]
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for name, fields in runs:
        for field, text in fields.items():
            values[name, field].add(text)
    starts = {key: _shared_opening(texts) for key, texts in values.items()}

    def line(name: str, fields: dict[str, str]) -> str:
        ordered = sorted(fields, key=lambda field: -len(values[name, field]))
        parts = [f"{field}={_excerpt(fields[field], starts[name, field])}" for field in ordered]
        return printable(_cut(", ".join(parts), _LINE_CHARS))

    return [line(name, fields) for name, fields in runs]


def _text(value: object) -> str:
    text = value if isinstance(value, str) else value.name if isinstance(value, File) else preview(value)
    return " ".join(text[:_READ_CHARS].split())


def _shared_opening(texts: set[str]) -> int:
    """How much of each text to leave out, so that the place where they differ is in view."""
    shared = os.path.commonprefix(list(texts)) if len(texts) > 1 else ""
    if len(shared) < _VALUE_CHARS - 10:
        return 0
    return max(shared.rfind(" ") + 1, len(shared) - 10)


def _excerpt(text: str, start: int) -> str:
    return _cut(f"…{text[start:]}" if start and len(text) > _VALUE_CHARS else text, _VALUE_CHARS)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
