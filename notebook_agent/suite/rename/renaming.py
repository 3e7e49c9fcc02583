"""`rename PIPELINE OLD NEW`: a step gets a new name in the config and in every case, all or nothing."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from notebook_agent.base import files, limits
from notebook_agent.base.source_text import SourceText
from notebook_agent.base.wording import count, suggest
from notebook_agent.base.yaml_edit import spelt
from notebook_agent.definitions.project import families
from notebook_agent.definitions.steps import Pipeline, Step
from notebook_agent.errors import CheckFailed, Error, ProjectError, UsageError
from notebook_agent.runtime import environment, obstacles
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.offline.folders import folder_of
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.suite.case_writing import baselines
from notebook_agent.suite.rename import renaming_config
from notebook_agent.suite.rename.renaming_cases import CaseChanges, FileEdit, ItemChanges, Move, former_names


def rename(context: Context, pipeline: str, old: str, new: str) -> list[str]:
    """Rename a step in the config and the saved cases, and return the files that changed.

    The step may have its new name in the definition already.
    """
    subject, layout, workspace = context.pipeline(pipeline), context.layout, context.workspace
    parents = _ways_to(context, pipeline)
    # Where an `each` step has been given another skill or agent, its items' fixtures can follow.
    if pipeline not in workspace.all("pipeline") and not (parents and new in subject.index):
        raise UsageError(f'"{pipeline}" is a skill, and has no steps to rename.', next_step="Name a pipeline.")
    step = _step_to_rename(subject, old, new)
    was = _was_after(step, old, new)
    cases = [CaseChanges(layout, folder_of(layout, subject), old, new, was)]
    cases += [ItemChanges(layout, layout.fixtures / parent, old, new, was, ways) for parent, ways in parents.items()]
    named = {name for each in cases for name in each.named}
    if step.name == new and old not in {*named, *step.was}:
        _refuse_misspelling(subject, step, old, named)
    is_in_cell = pipeline in workspace.cells["pipeline"]
    # The config comes first. If the process is killed after that, the same command finishes the work.
    changes: list[FileEdit | Move] = [*_config_edits(context, pipeline, old, new)]
    for each in cases:
        changes += [*each.edits, *each.moves]
    labels = carry_out(context, changes)
    if is_in_cell and (by_hand := _by_hand(step, new, was)):
        environment.say(
            f'"{pipeline}" is defined in a cell ({step.place}). There, {by_hand}. Then run that cell again.'
        )
    if labels and not is_in_cell:
        _tell_of_waiting_requests(context, subject)
    return labels


def _tell_of_waiting_requests(context: Context, pipeline: Pipeline) -> None:
    """Say how many requests cannot be approved under the new name, and how to ask them again."""
    from notebook_agent.store import queries

    try:
        if not context.database.exists():
            return
        rows = [row for name in pipeline.names for row in queries.waiting(context.database, name, 0, sys.maxsize)]
        reasons = [why for row in rows if (why := obstacles.changes_in_the_way(RunSession(context, row.run_id)))]
    except Error as error:  # The step is renamed all the same.
        environment.say(f"Requests that wait must be run or mapped again. The store could not say if any do: {error}")
        return
    if reasons:
        environment.say(f"{count(len(reasons), 'waiting request')} must be asked again. The first says: {reasons[0]}")


def _ways_to(context: Context, child: str) -> dict[str, list[tuple[str, ...]]]:
    """For each pipeline that runs this one for its items, the `each` steps through which it does."""
    found: dict[str, list[tuple[str, ...]]] = {}
    for parent in context.workspace.all("pipeline"):
        for descent in families.descents(context.workspace, parent):
            if descent.child == child:
                found.setdefault(parent, []).append(descent.steps)
    return found


def _step_to_rename(pipeline: Pipeline, old: str, new: str) -> Step:
    if not isinstance(old, str):
        raise UsageError(f"the name of a step must be text, not {old!r}.")
    baselines.file_name(new, "step")
    if old == new:
        raise UsageError(f'the old and the new name are both "{new}".', next_step="Give the old name, then the new.")
    if (at := pipeline.index.get(old, pipeline.index.get(new))) is None or files.name_fault(old):
        now = next((step.name for step in pipeline.steps if old in step.was), None)
        hint = f'It is now called "{now}".' if now else suggest(old, pipeline.index)
        raise UsageError(f'"{pipeline.name}" has no step "{old}".', next_step=hint)
    step = pipeline.steps[at]
    for other in (other for other in pipeline.steps if other is not step):
        if other.name.casefold() == new.casefold():
            raise UsageError(f'"{pipeline.name}" already has a step "{other.name}".', next_step="Choose another name.")
        if taken := next((name for name in (new, old) if name in other.was), None):
            raise UsageError(
                f'"{taken}" is a former name of step "{other.name}", whose writes are still looked up under it.',
                next_step="Choose another name.",
            )
    return step


def _was_after(step: Step, old: str, new: str) -> list[str]:
    can_write = step.effect == "write" or bool(step.agent and step.agent.write_tools)
    return former_names(step.was, old, new) if can_write or step.was else []


def _refuse_misspelling(pipeline: Pipeline, step: Step, old: str, named: set[str]) -> None:
    """Raise if the old name, which neither the step nor a case has, looks like a misspelling.

    A misspelt one in `was` would look like a guard, and guard nothing.
    """
    strays = sorted(named - pipeline.index.keys())
    needs_was = bool(_was_after(step, old, step.name))
    if strays or (named and needs_was):
        hint = suggest(old, strays) if strays else f'If step "{step.name}" had that name, add it to its `was` by hand.'
        raise UsageError(f'neither "{pipeline.name}" nor any of its cases has a step "{old}".', next_step=hint)


def _by_hand(step: Step, new: str, was: list[str]) -> str:
    """What a person must change in the step's definition, if anything."""
    name = [f"change `name: {spelt(step.name)}` to `name: {spelt(new)}`"] if step.name != new else []
    former = [f'give step "{new}" `was: {spelt(was)}`'] if was != list(step.was) else []
    output = [f"give it `save_as: {spelt(step.name)}`"] if name and step.child and step.save_as == step.name else []
    return ", and ".join(name + former + output)


def _config_edits(context: Context, name: str, old: str, new: str) -> list[FileEdit]:
    """Return the edit that renames the step in the config, if it needs one.

    A pipeline that a cell shadows shares its cases with the cell's, so it is renamed too.
    """
    filed: Pipeline | None = context.workspace.in_files("pipeline").get(name)
    if filed is None or not {old, new} & filed.index.keys():
        return []
    linked = replace(filed, steps=tuple(context.workspace.link_step(step, []) for step in filed.steps))
    step = _step_to_rename(linked, old, new)
    was = _was_after(step, old, new)
    if not (by_hand := _by_hand(step, new, was)):
        return []
    path, label = context.layout.config, context.layout.label(context.layout.config)
    source = SourceText.read(path, label, limits.YAML_BYTES)
    if (text := renaming_config.renamed(source.text, label, name, filed.index[step.name], new, was)) is None:
        raise ProjectError(
            f'nothing was renamed, because step "{step.name}" cannot be edited without changing what shares its text.',
            place=step.place,
            next_step=f"By hand, {by_hand}. Then run this command again, for each pipeline that has the step.",
        )
    return [FileEdit(path, source.raw, source.encode(text))]


def carry_out(context: Context, changes: list[FileEdit | Move]) -> list[str]:
    """Make all the changes or none, and return the files' labels."""
    labels = [context.layout.label(change.to if isinstance(change, Move) else change.path) for change in changes]
    if changes and environment.is_forced_offline():
        raise CheckFailed(f"{environment.OFFLINE} is set, so nothing was renamed. It would change {', '.join(labels)}.")
    with ExitStack() as undo:
        for change in changes:
            label = context.layout.label(change.path)
            if isinstance(change, Move):
                _move(change.path, change.to, label)
                undo.callback(_quietly, partial(_move, change.to, change.path, label))
            else:
                files.write_atomically(change.path, change.after, label)
                undo.callback(_quietly, partial(files.write_atomically, change.path, change.before, label))
        undo.pop_all()
    return labels


def _quietly(undo: Callable[[], None]) -> None:
    """Run `undo`, and ignore its ProjectError. The error to report is the one that stopped the rename."""
    with suppress(ProjectError):
        undo()


def _move(path: Path, to: Path, label: str) -> None:
    try:
        path.rename(to)
    except OSError as error:
        raise ProjectError(
            f"{label} cannot be renamed to {to.name}: {error.strerror}.",
            file=label,
            next_step="Nothing was changed. Check the folder and its permissions.",
        ) from None
