"""The `improve` command."""

from __future__ import annotations

from typing import Any

from notebook_agent.api.improve import improve
from notebook_agent.errors import UsageError
from notebook_agent.ui.cli import batches
from notebook_agent.ui.cli.invocation import Invocation


def improve_prompt(call: Invocation) -> Any:
    given = call.options
    if given.truth is None and not given.judge:
        raise UsageError("there is nothing to measure.", next_step="Add --truth COLUMN, or --judge SKILL.")
    given.trial = True  # Like a trial it writes nothing, so the table needs none of the care for keys that writes do.
    pipeline = batches.named_pipeline(call, given.name)
    table = batches.read_table(call, given.table, pipeline)
    result = improve(
        pipeline,
        table.typed,
        given.truth,
        live=given.live,
        max_cost=given.max_cost,
        field=given.field,
        scorers=[call.project.skill(name) for name in given.judge or ()],
        step=given.step,
        teacher=given.teacher,
        key=batches.columns_named("--key", given.key, table) or None,
        seed=given.seed,
        concurrency=given.concurrency,
    )
    call.show(result)
    if given.save:
        for path in result.save():
            call.print(f"wrote {path}")
    return result
