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
from notebook_agent.base.wording import count, suggest
from notebook_agent.errors import RunFailed, UsageError
from notebook_agent.runtime import environment
from notebook_agent.tables import given_table, list_sheets, result_files, summary
from notebook_agent.tables.files import table_files
from notebook_agent.tables.result_files import Destination
from notebook_agent.ui.cli.invocation import Exit, Invocation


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


def _may_write(call: Invocation, pipeline: Pipeline) -> bool:
    is_live = environment.boolean(call.options.live, "--live") and not environment.is_forced_offline()
    return is_live and not call.options.trial and context_of(call.project).pipeline(pipeline.name).can_write


def _tell_of_hidden_rows(shown: str, rows: tuple[int, ...], may_write: bool) -> None:
    found = f"{shown} has {count(len(rows), 'row')} hidden or filtered out, first row {rows[0]}"
    if may_write:
        next_step = "Show them if they are meant, or else copy the visible rows to a new sheet."
        raise UsageError(f"{found}, and the pipeline would write for those too.", next_step=next_step)
    environment.say(f"{found}. They are mapped like any other.")


def _table(call: Invocation, given: str, pipeline: Pipeline) -> table_files.Read:
    options = call.options
    flags = table_files.Flags(options.encoding, options.delimiter, options.sheet, options.skip_rows)
    if call.is_magic and given.isidentifier():
        flags.check("variable", given)
        if (value := environment.namespace().get(given)) is None:
            raise UsageError(f'"{given}" is not a variable that holds a DataFrame.', next_step="Check its name.")
        table = table_files.Read(frame := given_table.as_frame(value), frame)
    else:
        table = table_files.read(Path(given), flags)
        table = table.with_keys_as_spelt(_names(options.key, table))
    if table.hidden_rows:
        _tell_of_hidden_rows(given, table.hidden_rows, _may_write(call, pipeline))
    if names := _file_columns(options, table):
        folder = Path(given).parent
        files: dict[str, Any] = {name: [_file(cell, folder) for cell in table.as_written[name]] for name in names}
        return table._replace(typed=table.typed.assign(**files))
    return table


def _names(given: str | None, table: table_files.Read) -> list[str]:
    """The columns that a flag names, with commas between them. A column's own name may have a comma."""
    if given is None:
        return []
    return [given] if given in table.typed.columns else [name.strip() for name in given.split(",")]


def _file_columns(options: Namespace, table: table_files.Read) -> list[str]:
    columns = [name for name in table.typed.columns if isinstance(name, str)]
    if options.files is None or table.typed.shape == (0, 0):
        return []
    names = _names(options.files, table)
    for name in names:
        if columns.count(name) != 1:
            raise UsageError(f'--files: the table has no single column "{name}".', next_step=suggest(name, columns))
    return names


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
    pipeline, out = _pipeline(call, names[0] if names else given.pipeline), _destination(call, source)
    pipeline, table = with_model(pipeline, given.model), _table(call, source, pipeline)
    if out:
        out.check_length(len(table.typed))
        list_sheets.refuse_bad_paths(out.sheets, context_of(call.project).pipeline(pipeline.name), table.typed)
    if given.estimate:
        return pipeline.estimate(table.typed) if call.is_magic else call.print(repr(pipeline.estimate(table.typed)))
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
    if "waiting" in statuses:
        call.print(
            "Answer each waiting row by its run_id with `notebook-agent use` and `approve`; then run this again."
        )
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
        return pipeline.map(table.typed, *options, redo=given.redo, trial=given.trial)
    except RunFailed as failure:
        if not given.again:
            raise
        batch: Batch = failure.run
        return batch.resume(again=True)


def _write(call: Invocation, batch: Batch, table: table_files.Read, out: Destination) -> None:
    is_same_kind = table_files.kind_of(out.path) == table.kind
    names = table.as_written.columns if is_same_kind else _file_columns(call.options, table)
    result_files.write(mapper_of(batch), out, {name: table.as_written[name] for name in names})
