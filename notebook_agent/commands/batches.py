"""The `map` command."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from notebook_agent.api.batch import Batch
from notebook_agent.api.internals import context_of, mapper_of, with_model
from notebook_agent.api.pipeline import Pipeline
from notebook_agent.batches import result_files, summary, table_files
from notebook_agent.commands.invocation import Exit, Invocation
from notebook_agent.errors import RunFailed, UsageError
from notebook_agent.runtime import environment


def _pipeline(call: Invocation, name: str | None) -> Pipeline:
    project = call.project
    workspace = context_of(project).workspace
    workspace.refresh()
    known = list(workspace.all("pipeline") or workspace.all("skill"))
    if name is None and len(known) != 1:
        raise UsageError(
            f"name the pipeline or the skill before the table: map NAME TABLE. There are: {', '.join(known) or 'none'}."
        )
    name = name or known[0]
    return (
        project.skill(name)
        if name in workspace.all("skill") and name not in workspace.all("pipeline")
        else project.pipeline(name)
    )


def _table(call: Invocation, given: str) -> table_files.Read:
    if call.is_magic and given.isidentifier():
        if not isinstance(table := environment.namespace().get(given), pd.DataFrame):
            raise UsageError(f'"{given}" is not a variable that holds a DataFrame.', next_step="Check its name.")
        return table_files.Read(table, table)
    return table_files.read(Path(given), call.options.encoding)


def _not_ours(out: Path) -> UsageError:
    cause = f"--out {out} exists, and map did not write it, or it has been changed since."
    return UsageError(cause, next_step="Choose another file, or add --overwrite.")


def _destination(call: Invocation, source: str) -> Path | None:
    """Checked before anything is spent."""
    given = call.options
    if given.out is None:
        if not (call.is_magic or given.estimate):
            raise UsageError("say where the result goes, with --out FILE.")
        return None
    table_files.kind_of(out := Path(given.out))
    if out.is_file() and not given.overwrite:
        if os.path.exists(source) and out.samefile(source):
            raise UsageError(f"--out {out} is the input.", next_step="Choose another file, or add --overwrite.")
        # An offline map costs nothing, and may turn out to give the very file that is there.
        if environment.boolean(given.live, "--live") and not environment.is_forced_offline():
            if not result_files.is_ours(context_of(call.project), out):
                raise _not_ours(out)
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if out.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"--out {out} cannot be written.", next_step="Check the folder and its permissions.")
    return out


def map_table(call: Invocation) -> Any:
    given = call.options
    *names, source = given.operands
    if len(names) > (given.pipeline is None):
        raise UsageError("map takes one pipeline or skill, and then one table: map NAME TABLE.")
    pipeline, out = _pipeline(call, names[0] if names else given.pipeline), _destination(call, source)
    pipeline, table = with_model(pipeline, given.model), _table(call, source)
    if given.estimate:
        return pipeline.estimate(table.typed) if call.is_magic else call.print(repr(pipeline.estimate(table.typed)))
    try:
        batch = _mapped(pipeline, table.typed, given)
    except RunFailed as failure:
        if out and not out.exists():
            _write(call, failure.run, table, out)
        raise
    if not call.is_magic and not mapper_of(batch).live and summary.statuses(mapper_of(batch))["waiting"]:
        batch.resume()  # An offline batch ends with this process, so its fixtures answer.
    if out:
        _write(call, batch, table, out)
    call.show(batch)
    if call.is_magic:
        return batch
    statuses = summary.statuses(mapper_of(batch)).keys() - {"completed", "skipped"}
    if "waiting" in statuses:
        call.print(
            "Answer each waiting row by its run_id with `notebook-agent use` and `approve`; then run this again."
        )
    raise Exit(3 if "queued" in statuses or statuses == {"waiting"} else 1 if statuses else 0)


def _mapped(pipeline: Pipeline, table: pd.DataFrame, given: Namespace) -> Batch:
    options = (given.live, given.key, given.concurrency, None, given.fresh, given.scenario, given.deferred)
    try:
        return pipeline.map(table, *options)
    except RunFailed as failure:
        if not given.again:
            raise
        batch: Batch = failure.run
        return batch.resume(again=True)


def _write(call: Invocation, batch: Batch, table: table_files.Read, out: Path) -> None:
    frame = batch.frame
    if table.as_written is not table.typed and table_files.kind_of(out) == "csv":
        frame[list(table.as_written.columns)] = table.as_written
    if not result_files.write(context_of(call.project), out, table_files.as_bytes(frame, out), call.options.overwrite):
        raise _not_ours(out)
