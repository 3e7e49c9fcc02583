"""Finds how each model step's prompts begin in every row, which is what can be cached."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data
from notebook_agent.definitions import examples
from notebook_agent.definitions.expressions.template import Filled, Template
from notebook_agent.definitions.steps import AiStep, ModelStep, Pipeline
from notebook_agent.engine import attachments
from notebook_agent.models.caching import Shared

Parts = list[str | File]  # Texts and files by turns, with a text at each end.


def of_steps(pipeline: Pipeline, rows: Sequence[Data]) -> dict[str, Shared]:
    """Return, for each model step, the start that its prompts have in all these rows.

    One row shares nothing, and writing to the cache would only cost more.
    """
    return {step.name: _of_step(step, rows) for step in pipeline.steps_of(ModelStep) if step.prompt and len(rows) > 1}


def _of_step(step: ModelStep, rows: Sequence[Data]) -> Shared:
    if isinstance(step, AiStep) and step.examples:
        rows = _with_examples(step, rows)
    parts, is_whole = (
        ([step.agent.system], True) if step.agent else _common_start(step.templates.get("system"), step.vars, rows)
    )
    system = str(parts[0])
    if not is_whole:
        return Shared(system, "")
    *opening, prompt = _common_start(step.prompt, step.vars, rows)[0]
    return Shared(system, str(prompt), tuple(attachments.blocks(opening) or ()))


def _with_examples(step: AiStep, rows: Sequence[Data]) -> list[Data]:
    """Return the rows with examples. Of the nearest, which differ by row, any two show where the prompts part."""
    try:
        everything = step.example_pool.everything if step.example_pool else []
    except Unfit:  # The rows are refused before they run.
        everything = []
    if step.examples and step.examples.source.nearest:
        return [data | {examples.NAME: everything[at % 2 : at % 2 + 1]} for at, data in enumerate(rows)]
    return [data | {examples.NAME: everything} for data in rows]


def _common_start(template: Template | None, fixed: Data, rows: Sequence[Data]) -> tuple[Parts, bool]:
    """Return the start that the filled template has in all rows, and whether that is the whole text.

    It ends at a name that only an earlier step can supply.
    """
    start: Parts | None = None
    is_whole = True
    for data in rows if template else ():
        assert template is not None
        with suppress(Unfit):  # That row fails when it runs.
            filled = template.fill(data | fixed)
            parts = _known_parts(filled)
            common = parts if start is None else _in_common(start, parts)
            is_whole = is_whole and not filled.missing and common == parts and start in (None, parts)
            start = common
    return start or [""], is_whole


def _known_parts(filled: Filled) -> Parts:
    unknown = f"{{{{{filled.missing[0]}}}}}" if filled.missing else None
    parts: Parts = []
    text: list[str] = []
    for part in takewhile(lambda part: part != unknown, filled.parts):
        if isinstance(part, str):
            text.append(part)
        else:
            parts, text = [*parts, "".join(text), part], []
    return [*parts, "".join(text)]


def _in_common(start: Parts, parts: Parts) -> Parts:
    for at, (ours, theirs) in enumerate(zip(start, parts, strict=False)):
        if isinstance(ours, File) and isinstance(theirs, File):
            if ours != theirs or ours.name != theirs.name:  # The name is sent too.
                return start[:at]
        elif isinstance(ours, str) and isinstance(theirs, str) and ours != theirs:
            return [*start[:at], ours if theirs.startswith(ours) else os.path.commonprefix([ours, theirs])]
    return start[: len(parts)]
