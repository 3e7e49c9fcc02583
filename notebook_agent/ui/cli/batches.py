"""The `map` command, and what the commands across rows share with it."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from notebook_agent.api.batch import Batch
from notebook_agent.api.internals import context_of, mapper_of, with_model
from notebook_agent.api.pipeline import Pipeline
from notebook_agent.base.file_value import File
from notebook_agent.base.header_names import column_for
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.used_columns import computed_columns, used_columns
from notebook_agent.errors import RunFailed, UsageError
from notebook_agent.runtime import environment
from notebook_agent.tables import former_keys, given_table, headers, list_sheets, result_files, summary
from notebook_agent.tables.files import table_files
from notebook_agent.tables.result_files import Destination
from notebook_agent.ui.cli.invocation import Exit, Invocation

# Gives the columns that a result file has in place of, or after, the frame's.
Columns = Callable[[Batch, Destination], dict[Any, Any]]


def named_pipeline(call: Invocation, name: str | None) -> Pipeline:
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


def _may_write(call: Invocation, pipeline: Pipeline) -> bool:
    is_live = environment.is_live(call.options.live, "--live")
    return is_live and not call.options.trial and context_of(call.project).pipeline(pipeline.name).can_write


def read_table(call: Invocation, given: str, pipeline: Pipeline) -> table_files.Read:
    options = call.options
    flags = table_files.Flags(*(getattr(options, name) for name in table_files.Flags._fields))
    table = variable_table(call, given, flags) or file_table(call, given, flags, pipeline, options.key, options.files)
    folder, names = Path(given).parent, columns_named("--files", options.files, table)
    if not names:
        return table
    return table.with_columns({name: [_file(cell, folder) for cell in table.as_written[name]] for name in names})


def variable_table(call: Invocation, given: str, flags: table_files.Flags) -> table_files.Read | None:
    """Return the table of the notebook's variable with this name, or None if it names a file."""
    if not (call.is_magic and given.isidentifier()):
        return None
    flags.check("variable", given)
    if (value := environment.namespace().get(given)) is None:
        raise UsageError(f'"{given}" is not a variable that holds a DataFrame.', next_step="Check its name.")
    return table_files.Read(frame := given_table.as_frame(value), frame)


def file_table(
    call: Invocation,
    path: str,
    flags: table_files.Flags,
    pipeline: Pipeline,
    keys: str | None = None,
    files: str | None = None,
) -> table_files.Read:
    """Read the file, and refuse it if a column that the pipeline or the key uses is in doubt."""
    table, context = table_files.read(Path(path), flags), context_of(call.project)
    defined, key = context.pipeline(pipeline.name), names_given(keys, table)
    sources = headers.sources(_headers(table), defined, key)
    used = used_columns(defined, sources) | set(key)
    paths = columns_named("--files", files, table)
    columns = [column for name, column in sources.items() if name in used and column not in paths]
    as_is = columns_named("--as-is", flags.as_is, table)
    computed = {sources[name] for name in computed_columns(defined, sources)}
    table.refuse_doubtful_columns(columns, computed, headers.asked_names(defined, key), as_is, path)
    key_columns = {name: sources[name] for name in key if name in sources}
    table = table.with_keys_as_spelt(key_columns.values())
    return former_keys.restored(table, key_columns, context, defined) if _may_write(call, pipeline) else table


def _headers(table: table_files.Read) -> list[str]:
    return [name for name in table.typed.columns if isinstance(name, str)]


def names_given(given: str | None, table: table_files.Read) -> list[str]:
    """The columns that a flag names, with commas between them. A column's own name may have a comma."""
    if given is None:
        return []
    return [given] if column_for(given, _headers(table)) else [name.strip() for name in given.split(",")]


def columns_named(flag: str, given: str | None, table: table_files.Read) -> list[str]:
    """Return the headers of the columns that a flag names. Each must be there."""
    columns, found = _headers(table), []
    for name in names_given(given, table) if table.typed.shape != (0, 0) else []:
        if (column := column_for(name, columns)) is None or columns.count(column) != 1:
            raise UsageError(f'{flag}: the table has no single column "{name}".', next_step=suggest(name, columns))
        found.append(column)
    return found


def _file(cell: Any, folder: Path) -> File | None:
    if isinstance(cell, File):
        return cell
    is_empty = pd.isna(cell) is True or not (path := str(cell).strip())
    return None if is_empty else File(folder / os.path.expanduser(path))


def _sheets(given: list[str] | None) -> dict[str, str]:
    sheets: dict[str, str] = {}
    for each in given or ():
        name, equals, path = each.partition("=")
        if not equals:
            raise UsageError(f'--out-sheet takes NAME=LIST, such as Lines=ai_output.lines, not "{each}".')
        if name in sheets:
            raise UsageError(f'two sheets are named "{name}".', next_step="Rename one.")
        sheets[name] = path
    return sheets


def destination(call: Invocation, *sources: str) -> Destination | None:
    """Return the file that --out names, or None. It is checked before anything is spent."""
    given = call.options
    if given.out is None:
        if given.out_sheet or not (call.is_magic or given.estimate):
            raise UsageError("say where the result goes, with --out FILE.")
        return None
    to = Destination(out := Path(given.out), _sheets(given.out_sheet), given.overwrite, is_flag=True)
    to.check()
    if out.is_file() and not given.overwrite:
        if any(os.path.exists(source) and out.samefile(source) for source in sources):
            raise UsageError(f"--out {out} is the input.", next_step="Choose another file, or add --overwrite.")
        # An offline map costs nothing, and may turn out to give the very file that is there.
        if environment.is_live(given.live, "--live"):
            if not result_files.is_ours(context_of(call.project), out):
                raise to.not_ours()
    return to


def map_table(call: Invocation) -> Any:
    given = call.options
    *names, source = given.operands
    if len(names) > (given.pipeline is None):
        raise UsageError("map takes one pipeline or skill, and then one table: map NAME TABLE.")
    if given.sample is not None and not given.estimate:
        raise UsageError("--sample goes with --estimate, so nothing was run.", next_step="Add --estimate.")
    pipeline, out = named_pipeline(call, names[0] if names else given.pipeline), destination(call, source)
    pipeline, table = with_model(pipeline, given.model), read_table(call, source, pipeline)
    if out:
        out.check_length(len(table.typed))
        list_sheets.refuse_bad_paths(out.sheets, context_of(call.project).pipeline(pipeline.name), table.typed)
    if given.estimate:
        flags = {
            name: getattr(given, name) for name in ("deferred", "fresh", "redo", "trial", "concurrency", "max_cost")
        }
        estimate = pipeline.estimate(
            table.typed, given.sample, given.live, names_given(given.key, table) or None, agree=given.agree, **flags
        )
        return estimate if call.is_magic else call.print(repr(estimate))
    start = partial(pipeline.map, table.typed, agree=given.agree, **run_options(call, table))
    return carry_out(call, start, out, lambda batch, out: input_columns(call, table, out))


def run_options(call: Invocation, table: table_files.Read) -> dict[str, Any]:
    """Return the flags that say how the rows are run, as the methods' keywords."""
    names = ("live", "concurrency", "fresh", "scenario", "deferred", "redo", "trial", "max_cost")
    return {name: getattr(call.options, name) for name in names} | {"key": names_given(call.options.key, table) or None}


def carry_out(call: Invocation, start: Callable[[], Batch], out: Destination | None, columns: Columns) -> Batch:
    """Start the batch, write it and show it. On the command line, raise `Exit` with the code for its rows."""
    try:
        batch = _started(start, call.options.again)
    except RunFailed as failure:
        if out and not out.path.exists():
            result_files.write(mapper_of(failure.run), out, columns(failure.run, out))
        raise
    if not call.is_magic and not mapper_of(batch).live and summary.statuses(mapper_of(batch))["waiting"]:
        batch.resume()  # An offline batch ends with this process, so its fixtures answer.
    if out:
        result_files.write(mapper_of(batch), out, columns(batch, out))
    call.show(batch)
    if call.is_magic:
        return batch
    statuses = summary.statuses(mapper_of(batch)).keys() - {"completed", "skipped"}
    if any(row.session and row.session.state.history.unsettled() for row in mapper_of(batch).rows):
        statuses.add("failed")  # Also if it was a tool that raised, and its run went on.
    if waiting := [row.session.id for row in mapper_of(batch).rows if row.session and row.session.look() == "waiting"]:
        first = f"`notebook-agent use {waiting[0]}`"
        call.print(f"Decide in the inbox, or by each row's run_id: {first} shows the first. Then run this again.")
    raise Exit(3 if "queued" in statuses or (statuses and statuses <= {"waiting", "held"}) else 1 if statuses else 0)


def _started(start: Callable[[], Batch], again: bool) -> Batch:
    try:
        return start()
    except RunFailed as failure:
        if not again:
            raise
        batch: Batch = failure.run
        return batch.resume(again=True)


def input_columns(call: Invocation, table: table_files.Read, out: Destination) -> dict[Any, Any]:
    """Return the columns that go back out as the input had them."""
    is_same_kind = table_files.kind_of(out.path) == table.kind
    names = table.as_written.columns if is_same_kind else columns_named("--files", call.options.files, table)
    return {name: table.as_written[name] for name in names}
