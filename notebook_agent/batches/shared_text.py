"""Finds how each model step's prompts begin in every row, which is what can be cached."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data
from notebook_agent.batches.rows import Row
from notebook_agent.definitions.parts import Pipeline, Step
from notebook_agent.definitions.template import Template
from notebook_agent.providers.caching import Shared


def of_steps(pipeline: Pipeline, rows: Sequence[Row]) -> dict[str, Shared]:
    """One row shares nothing, and writing to the cache would only cost more."""
    usable = [row.data for row in rows if not row.error]
    return {step.name: _of_step(step, usable) for step in pipeline.steps if step.prompt and len(usable) > 1}


def _of_step(step: Step, rows: list[Data]) -> Shared:
    system, is_whole = (step.agent.system, True) if step.agent else _common_start(step.system, step.vars, rows)
    return Shared(system, _common_start(step.prompt, step.vars, rows)[0] if is_whole else "")


def _common_start(template: Template | None, fixed: Data, rows: list[Data]) -> tuple[str, bool]:
    """Also says whether that is the whole text. It ends at a name that only an earlier step can supply."""
    start: str | None = None
    is_whole = True
    for data in rows if template else ():
        assert template is not None
        with suppress(Unfit):  # That row fails when it runs.
            text, missing = template.render(data | fixed)
            text = text.partition(f"{{{{{missing[0]}}}}}")[0] if missing else text
            is_whole = is_whole and not missing and start in (None, text)
            if start is None or not text.startswith(start):
                start = text if start is None else os.path.commonprefix([start, text])
    return start or "", is_whole
