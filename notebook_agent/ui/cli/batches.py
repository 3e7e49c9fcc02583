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
    is_live = environment.boolean(call.options.live, "--live") and not environment.is_forced_offline()
    return is_live and not call.options.trial and context_of(call.project).pipeline(pipeline.name).can_write


def read_table(call: Invocation, given: str, pipeline: Pipeline) -> table_files.Read:
    options = call.options
    flags = table_files.Flags(*(getattr(options, name) for name in table_files.Flags._fields))
    table = variable_table(call, given, flags) or _file_table(call, given, flags, pipeline)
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


def _file_table(call: Invocation, path: str, flags: table_files.Flags, pipeline: Pipeline) -> table_files.Read:
    """Read the file, and refuse it if a column that the pipeline or the key uses is in doubt."""
    table, context = table_files.read(Path(path), flags), context_of(call.project)
    defined, key = context.pipeline(pipeline.name), _names(call.options.key, table)
    sources = headers.sources(_headers(table), defined, key)
    used = used_columns(defined, sources) | set(key)
    paths = columns_named("--files", call.options.files, table)
    columns = [column for name, column in sources.items() if name in used and column not in paths]
    as_is = columns_named("--as-is", flags.as_is, table)
    computed = {sources[name] for name in computed_columns(defined, sources)}
    table.refuse_doubtful_columns(columns, computed, headers.asked_names(defined, key), as_is, path)
    key_columns = {name: sources[name] for name in key if name in sources}
    table = table.with_keys_as_spelt(key_columns.values())
    return former_keys.restored(table, key_columns, context, defined) if _may_write(call, pipeline) else table


def _headers(table: table_files.Read) -> list[str]:
    return [name for name in table.typed.columns if isinstance(name, str)]


def _names(given: str | None, table: table_files.Read) -> list[str]:
    """The columns that a flag names, with commas between them. A column's own name may have a comma."""
    if given is None:
        return []
    return [given] if column_for(given, _headers(table)) else [name.strip() for name in given.split(",")]


def columns_named(flag: str, given: str | None, table: table_files.Read) -> list[str]:
    """Return the headers of the columns that a flag names. Each must be there."""
    columns, found = _headers(table), []
    for name in _names(given, table) if table.typed.shape != (0, 0) else []:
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


def _destination(call: Invocation, source: str) -> Destination | None:
    """Return the file that --out names, or None. It is checked before anything is spent."""
    given = call.options
    if given.out is None:
        if given.out_sheet or not (call.is_magic or given.estimate):
            raise UsageError("say where the result goes, with --out FILE.")
        return None
    to = Destination(out := Path(given.out), _sheets(given.out_sheet), given.overwrite, is_flag=True)
    to.check()
    if out.is_file() and not given.overwrite:
        if os.path.exists(source) and out.samefile(source):
            raise UsageError(f"--out {out} is the input.", next_step="Choose another file, or add --overwrite.")
        # An offline map costs nothing, and may turn out to give the very file that is there.
        if environment.boolean(given.live, "--live") and not environment.is_forced_offline():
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
    pipeline, out = named_pipeline(call, names[0] if names else given.pipeline), _destination(call, source)
    pipeline, table = with_model(pipeline, given.model), read_table(call, source, pipeline)
    if out:
        out.check_length(len(table.typed))
        list_sheets.refuse_bad_paths(out.sheets, context_of(call.project).pipeline(pipeline.name), table.typed)
    if given.estimate:
        flags = {
            name: getattr(given, name) for name in ("deferred", "fresh", "redo", "trial", "concurrency", "max_cost")
        }
        estimate = pipeline.estimate(
            table.typed, given.sample, given.live, _names(given.key, table) or None, agree=given.agree, **flags
        )
        return estimate if call.is_magic else call.print(repr(estimate))
    try:
        batch = _mapped(pipeline, table, given)
    except RunFailed as failure:
        if out and not out.path.exists():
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
    if any(row.session and row.session.state.history.unsettled() for row in mapper_of(batch).rows):
        statuses.add("failed")  # Also if it was a tool that raised, and its run went on.
    if waiting := [row.session.id for row in mapper_of(batch).rows if row.session and row.session.look() == "waiting"]:
        first = f"`notebook-agent use {waiting[0]}`"
        call.print(f"Answer each waiting row by its run_id, then run this again. {first} shows the first.")
    raise Exit(3 if "queued" in statuses or (statuses and statuses <= {"waiting", "held"}) else 1 if statuses else 0)


def _mapped(pipeline: Pipeline, table: table_files.Read, given: Namespace) -> Batch:
    options = (
        given.live,
        _names(given.key, table) or None,
        given.concurrency,
        None,
        given.fresh,
        given.scenario,
        given.deferred,
    )
    try:
        return pipeline.map(
            table.typed, *options, redo=given.redo, trial=given.trial, max_cost=given.max_cost, agree=given.agree
        )
    except RunFailed as failure:
        if not given.again:
            raise
        batch: Batch = failure.run
        return batch.resume(again=True)


def _write(call: Invocation, batch: Batch, table: table_files.Read, out: Destination) -> None:
    is_same_kind = table_files.kind_of(out.path) == table.kind
    names = table.as_written.columns if is_same_kind else columns_named("--files", call.options.files, table)
    result_files.write(mapper_of(batch), out, {name: table.as_written[name] for name in names})
