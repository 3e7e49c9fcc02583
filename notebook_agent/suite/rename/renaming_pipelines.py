"""`rename OLD NEW`: a pipeline gets a new name in the config, the fixtures and the evaluations, all or nothing."""

from __future__ import annotations

import json
from collections.abc import Iterator

from notebook_agent.base import jsondoc, limits
from notebook_agent.base.source_text import SourceText, json_strings, line_end, spliced
from notebook_agent.base.values import dumps
from notebook_agent.base.wording import suggest
from notebook_agent.base.yaml_edit import spelt
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.errors import ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.offline.folders import CONTRACT
from notebook_agent.suite.case_writing import baselines
from notebook_agent.suite.rename import renaming, renaming_config
from notebook_agent.suite.rename.renaming_cases import FileEdit, Move, former_names


def rename(context: Context, old: str, new: str) -> list[str]:
    """Rename a pipeline in the config, the fixtures and the evaluations, and return the files that changed.

    The pipeline may have its new name in the definition already.
    """
    workspace, layout = context.workspace, context.layout
    workspace.refresh()
    pipeline = _pipeline_to_rename(workspace, old, new)
    was = former_names(pipeline.was, old, new)
    # The config comes first. If the process is killed after that, the same command finishes the work.
    changes: list[FileEdit | Move] = [*_config_edits(workspace, old, new, was), *_file_edits(layout, old, new, was)]
    if (folder := layout.fixtures / old).is_dir():
        if (to := layout.fixtures / new).exists() and not to.samefile(folder):
            cause = f"there is {layout.label(to)} already, so nothing was renamed."
            raise ProjectError(cause, file=layout.label(to), next_step="Remove it, or choose another name.")
        changes.append(Move(folder, to))
    labels = renaming.carry_out(context, changes)
    if pipeline.name in workspace.cells["pipeline"]:
        environment.say(
            f'"{pipeline.name}" is defined in a cell ({pipeline.place}). There, call it "{new}" and give it '
            f"`was: {spelt(was)}`. Then restart the kernel, and run that cell again."
        )
    return labels


def _pipeline_to_rename(workspace: Workspace, old: str, new: str) -> Pipeline:
    baselines.file_name(old, "pipeline")
    baselines.file_name(new, "pipeline")
    known: dict[str, Pipeline] = workspace.all("pipeline")
    if (pipeline := known.get(old) or known.get(new)) is None or old == new:
        hint = suggest(old, known) or "To rename a step, name its pipeline first: rename PIPELINE OLD NEW."
        raise UsageError(f'there is no pipeline "{old}" to rename to "{new}".', next_step=hint)
    if new in pipeline.index:
        cause = f'"{new}" is a step of "{pipeline.name}", so it is not clear what to rename.'
        raise UsageError(cause, next_step=f"To rename that step: rename {pipeline.name} {new} NEW.")
    taken = [name for other in known.values() if other is not pipeline for name in other.names]
    if new.casefold() in map(str.casefold, [*taken, *workspace.all("agent"), "golden"]) or old in taken:
        raise UsageError(f'another pipeline or an agent has or had the name "{new}".', next_step="Choose another.")
    return pipeline


def _config_edits(workspace: Workspace, old: str, new: str, was: list[str]) -> list[FileEdit]:
    if not workspace.in_files("pipeline"):
        return []
    path, label = workspace.layout.config, workspace.layout.label(workspace.layout.config)
    source = SourceText.read(path, label, limits.YAML_BYTES)
    if (text := renaming_config.with_pipeline_renamed(source.text, label, old, new, was)) is None:
        raise ProjectError(
            f'nothing was renamed, because "{old}" cannot be edited without changing what shares its text.',
            file=label,
            next_step=f'By hand, call it "{new}" and give it `was: {spelt(was)}`. Then run this again.',
        )
    return [FileEdit(path, source.raw, source.encode(text))] if text != source.text else []


def _file_edits(layout: Layout, old: str, new: str, was: list[str]) -> Iterator[FileEdit]:
    """Yield the edits that rename the pipeline in contracts and evaluations.

    Its own contract gets its `was`. The contracts of its parents, and evaluations, get its name.
    """
    contracts = sorted(layout.fixtures.glob(f"*/{CONTRACT}.json"))
    for path in (*contracts, *sorted(layout.root.glob("evals/*/eval.json"))):
        source = SourceText.read(path, label := layout.label(path), limits.CASES_BYTES)
        jsondoc.load(source.text, label)
        named = (it for it in json_strings(source.text) if it.value == old and not it.is_key and _names_it(it.path))
        text = spliced(source.text, [each.becomes(new) for each in named])
        if path in contracts and path.parent.name in (old, new):
            text = _with_was(text, was)
        if text != source.text:
            yield FileEdit(path, source.raw, source.encode(text))


def _names_it(path: tuple[str, ...]) -> bool:
    is_child = path[-1:] == ("pipeline",) and set(path[:-1]) == {"steps"}
    return is_child or path == ("evaluates",) or (path[:1], path[2:]) == (("scorers",), ("judge",))


def _with_was(text: str, was: list[str]) -> str:
    pinned = json.loads(text)
    if not isinstance(pinned, dict) or pinned.get("format") == 1 or pinned.get("was") == sorted(was):
        return text
    is_sorted = list(pinned) == sorted(pinned)
    return (dumps(pinned | {"was": sorted(was)}, 2, is_sorted) + "\n").replace("\n", line_end(text))
