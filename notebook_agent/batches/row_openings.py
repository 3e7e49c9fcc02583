"""Says which job a live row is, and under which key its replies are kept.

For most rows both are the row's key. A row of an earlier batch's frame needs more care:

- Its job is the whole row. Its replies leave out that batch's run id, tokens and cost, which change by themselves.
- The frame has gained columns since release 1. A row that ran without them is still that job, or it would write again.
"""

from __future__ import annotations

from collections.abc import Sequence

from notebook_agent.batches.chained import EarlierColumns
from notebook_agent.batches.rows import Row, content_keys, without
from notebook_agent.definitions.parts import Step
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.runtime import environment
from notebook_agent.runtime.run_setup import RunSetup
from notebook_agent.runtime.starting import Opening
from notebook_agent.store.event_log import KeyHistory


class RowOpenings:
    def __init__(self, setup: RunSetup, rows: Sequence[Row], earlier: EarlierColumns, has_key: bool) -> None:
        self._setup, self._earlier, self._has_key = setup, earlier, has_key

        def keys(ignored: frozenset[str]) -> dict[Row, str]:
            found = content_keys(rows, ignored) if ignored and not has_key else [row.key for row in rows]
            return dict(zip(rows, found, strict=True))

        self._reply_keys = keys(earlier.spent)
        self._job_keys = {lacking: keys(lacking) for lacking in [frozenset[str](), *earlier.lacking_before()]}
        self._used = used_columns(setup.pipeline, earlier.spent | earlier.added)

    def of(self, row: Row) -> Opening:
        is_chained = self._earlier.spent or self._earlier.added
        known = self._as_it_has_run(row) if is_chained else None
        return known or Opening(row.data, f"row {row.key}", self._reply_keys[row], job_key=row.key)

    def _as_it_has_run(self, row: Row) -> Opening | None:
        for lacking, keys in self._job_keys.items():
            key, names = keys[row], row.data.keys() - lacking
            for run in KeyHistory(self._setup.context.database, self._setup.pipeline.name, key).runs():
                if (start := run.state.start).row and (start.data.keys() == names or not self._has_key):
                    return Opening(without(row.data, lacking - self._used), f"row {key}", start.row, job_key=key)
        return None

    def warn_of_repeats(self) -> None:
        if self._earlier.spent and any(map(_writes_in_each_job, self._setup.pipeline.steps)):
            environment.say(
                f"This table has an earlier batch's {', '.join(sorted(self._earlier.spent))}. When those change, each "
                "row is a new job and makes its writes again, even with a key. To prevent that, drop those columns"
                f"{'' if self._has_key else ' and give map a key='}, or give each write a `once`."
            )


def _writes_in_each_job(step: Step) -> bool:
    """An `each` step does not: its children are jobs of their own, whichever row starts them."""
    if step.agent:
        return any(tool.once is None for tool in step.agent.write_tools.values())
    return step.effect == "write" and step.once is None
