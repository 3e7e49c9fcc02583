"""Gives a step or a pipeline its new name and its `was` in the text of the config, and changes nothing else."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from notebook_agent.base import files, yaml_edit, yamldoc
from notebook_agent.base.source_text import Splice, spliced
from notebook_agent.base.values import Data
from notebook_agent.base.yaml_edit import CannotEdit, Node
from notebook_agent.definitions.project import parse
from notebook_agent.errors import Place, ProjectError


def _pipelines(text: str) -> list[Node]:
    root = yaml_edit.parse(text)
    return root.listed("pipelines") if root else []


def _set(text: str, owner: Node, key: str, value: str | list[str]) -> list[Splice]:
    return yaml_edit.set_key(text, owner, key, value, after="name")


def _meaning(text: str, label: str) -> Data:
    """The config with no value shared between steps, and each `was` as a list."""
    config = dict(yamldoc.load(files.tidy(text, label), label))
    pipelines = []
    for given in config["pipelines"]:
        parsed = zip(given["steps"], parse.pipeline(given, Place(label)).steps, strict=True)
        pipelines.append(dict(given, steps=[dict(raw, name=step.name, was=list(step.was)) for raw, step in parsed]))
    return config | {"pipelines": pipelines}


def _mends(text: str, label: str, wanted: Data) -> Iterator[list[Splice]]:
    """An edit for each name, `was` and `save_as` that differs from what is wanted, in the order of the file."""
    present = yamldoc.load(files.tidy(text, label), label)["pipelines"]
    for now, then, pipeline in zip(present, wanted["pipelines"], _pipelines(text), strict=True):
        for step, goal, node in zip(now["steps"], then["steps"], pipeline.listed("steps"), strict=True):
            was = step.get("was") or []
            if step["name"].strip() != goal["name"]:
                yield _set(text, node, "name", goal["name"])
            if [name.strip() for name in ([was] if isinstance(was, str) else was)] != goal["was"]:
                yield _set(text, node, "was", goal["was"])
            if "save_as" in goal and "save_as" not in step:
                yield _set(text, node, "save_as", goal["save_as"])


def renamed(text: str, label: str, pipeline: str, at: int, name: str, was: Sequence[str]) -> str | None:
    """The text in which the step at place `at` has this name and `was`. None if no edit of that step alone does it.

    An edit of an anchored step reaches the steps that are built on it, so those then get their own values back.
    """
    wanted = _meaning(text, label)
    steps = next(each["steps"] for each in wanted["pipelines"] if each["name"].strip() == pipeline)
    if steps[at]["type"].strip().lower() == "each" and steps[at]["name"] != name:
        steps[at].setdefault("save_as", steps[at]["name"])  # Its list is under its name, where later steps look.
    steps[at] |= {"name": name, "was": list(was)}
    with suppress(ProjectError, CannotEdit):
        # Pipelines that share a whole list of steps would undo each other's edits without end.
        for _ in range(2 * sum(len(each["steps"]) for each in wanted["pipelines"]) + 1):
            if (mend := next(_mends(text, label, wanted), None)) is None:
                return text if _meaning(text, label) == wanted else None
            text = spliced(text, mend)
    return None


def with_pipeline_renamed(text: str, label: str, old: str, new: str, was: Sequence[str]) -> str | None:
    """The text in which the pipeline, and each step that runs it, has the new name. None if more would change."""
    wanted = _meaning(text, label)
    splices: list[Splice] = []
    with suppress(ProjectError, CannotEdit):
        for pipeline, node in zip(wanted["pipelines"], _pipelines(text), strict=True):
            if pipeline["name"].strip() in (old, new):
                for key, value in (("name", new), ("was", list(was))):
                    splices += _set(text, node, key, value) if pipeline.get(key) != value else []
                    pipeline[key] = value
            for step, step_node in zip(pipeline["steps"], node.listed("steps"), strict=True):
                if str(step.get("pipeline")).strip() == old:
                    step["pipeline"] = new
                    splices += _set(text, step_node, "pipeline", new)
        edited = spliced(text, set(splices))
        return edited if _meaning(edited, label) == wanted else None
    return None
