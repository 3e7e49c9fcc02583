"""Gives a step or a pipeline its new name and its `was` in the text of the config, and changes nothing else."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from notebook_agent.base import files, yamldoc
from notebook_agent.base.values import Data
from notebook_agent.definitions.project import parse
from notebook_agent.errors import Place, ProjectError
from notebook_agent.suite.rename.source_text import Splice, line_end, spliced

_PLAIN = re.compile(r"\w[\w .-]*")
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_REST_OF_LINE = re.compile(r"[^\r\n]*")


@dataclass
class _Node:
    """PyYAML's own nodes do not say where an alias stands."""

    event: Any
    start: int
    end: int
    children: list[_Node] = field(default_factory=list)
    target: _Node | None = None  # What an alias stands for.
    aliases: list[_Node] = field(default_factory=list)

    @property
    def meant(self) -> _Node:
        return self.target or self

    def own(self, key: str) -> tuple[_Node, _Node] | None:
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((pair for pair in pairs if pair[0].event.value == key), None)

    def get(self, key: str) -> _Node | None:
        """The value of a key, which a merge may supply."""
        if pair := self.meant.own(key):
            return pair[1].meant
        if not (merge := self.meant.own("<<")):
            return None
        merged = merge[1].meant
        sources = merged.children if isinstance(merged.event, yaml.SequenceStartEvent) else [merged]
        return next(filter(None, (source.get(key) for source in sources)), None)


def _tree(text: str) -> _Node:
    root = _Node(None, 0, 0)
    opened, anchors = [root], dict[str, _Node]()
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.CollectionEndEvent):
            opened.pop().end = event.end_mark.index  # type: ignore[union-attr]
        elif isinstance(event, yaml.NodeEvent):
            node = _Node(event, event.start_mark.index, event.end_mark.index)  # type: ignore[union-attr]
            opened[-1].children.append(node)
            if isinstance(event, yaml.AliasEvent):
                node.target = anchors[str(event.anchor)]
                node.target.aliases.append(node)
            elif event.anchor:
                anchors[event.anchor] = node
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append(node)
    return next(node for node in root.children if node.children)


def spelt(value: str | Sequence[str], style: str | None = None) -> str:
    """A name, or a list of names, as YAML that is valid in block and in flow style."""
    if not isinstance(value, str):
        return f"[{', '.join(map(spelt, value))}]"
    if style == "'":
        return "'" + value.replace("'", "''") + "'"
    is_plain = style != '"' and _PLAIN.fullmatch(value) and yamldoc.plain_value(value) == value
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _replace(text: str, node: _Node, value: str | list[str]) -> list[Splice]:
    new = spelt(value, getattr(node.event, "style", None))
    end = node.start + len(text[node.start : node.end].rstrip())
    if isinstance(node.event, yaml.SequenceStartEvent) and not node.event.flow_style:
        end = node.children[-1].end
        new = f"  {new}"  # A dash may stand right below its key, and a bracket may not.
    if node.aliases:  # Whatever else uses the old value keeps it, so the anchor moves to its first use.
        first = node.aliases[0]
        return [Splice(node.start, end, new), Splice(first.start, first.end, text[node.start : end])]
    properties = _PROPERTIES.match(text, node.start, end)
    return [Splice(properties.end() if properties else node.start, end, new if end > node.start else f" {new}")]


def _after(text: str, within: _Node, node: _Node, column: int, addition: str) -> Splice:
    """Adds an entry to a collection. In block style it goes below the comment on the node's line."""
    end = node.start + len(text[node.start : node.end].rstrip())
    if within.event.flow_style:
        return Splice(end, end, f", {addition}")
    rest = _REST_OF_LINE.match(text, end)
    end = rest.end() if rest else end
    return Splice(end, end, f"{line_end(text)}{' ' * column}{addition}")


def _extend(text: str, listed: _Node, names: list[str]) -> list[Splice] | None:
    """Edits a list item by item, so that its comments stay. None if it must be replaced whole."""
    items = listed.children
    if not items or listed.aliases or len(names) - len(items) not in (0, 1):
        return None
    changed = [(item, name) for item, name in zip(items, names, strict=False) if item.meant.event.value != name]
    splices = [splice for item, name in changed for splice in _replace(text, item, name)]
    if len(names) > len(items):
        line = re.split(r"[\r\n]", text[: items[-1].start])[-1]
        addition = spelt(names[-1]) if listed.event.flow_style else f"- {spelt(names[-1])}"
        splices.append(_after(text, listed, items[-1], len(line) - len(line.lstrip()), addition))
    return splices


def _set(text: str, step: _Node, key: str, value: str | list[str]) -> list[Splice]:
    entry = f"{key}: {spelt(value)}"
    if step.target:
        return [Splice(step.start, step.end, f"{{<<: {text[step.start : step.end]}, {entry}}}")]
    if pair := step.own(key):
        return (isinstance(value, list) and _extend(text, pair[1], value)) or _replace(text, pair[1], value)
    if name := step.own("name"):
        return [_after(text, step, name[1], name[0].event.start_mark.column, entry)]
    first = step.children[0]
    gap = ", " if step.event.flow_style else line_end(text) + " " * first.event.start_mark.column
    return [Splice(first.start, first.start, entry + gap)]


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
    present, listed = yamldoc.load(files.tidy(text, label), label)["pipelines"], _tree(text).get("pipelines")
    for now, then, pipeline in zip(present, wanted["pipelines"], listed.children if listed else [], strict=True):
        steps = pipeline.get("steps")
        for step, goal, node in zip(now["steps"], then["steps"], steps.children if steps else [], strict=True):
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
    with suppress(ProjectError, yaml.YAMLError):
        # Pipelines that share a whole list of steps would undo each other's edits without end.
        for _ in range(2 * sum(len(each["steps"]) for each in wanted["pipelines"]) + 1):
            if (mend := next(_mends(text, label, wanted), None)) is None:
                return text if _meaning(text, label) == wanted else None
            text = spliced(text, mend)
    return None


def with_pipeline_renamed(text: str, label: str, old: str, new: str, was: Sequence[str]) -> str | None:
    """The text in which the pipeline, and each step that runs it, has the new name. None if more would change."""
    wanted, listed, splices = _meaning(text, label), _tree(text).get("pipelines"), []
    for pipeline, node in zip(wanted["pipelines"], listed.children if listed else [], strict=True):
        if pipeline["name"].strip() in (old, new):
            for key, value in (("name", new), ("was", list(was))):
                splices += _set(text, node, key, value) if pipeline.get(key) != value else []
                pipeline[key] = value
        steps = node.get("steps")
        for step, step_node in zip(pipeline["steps"], steps.children if steps else [], strict=True):
            if str(step.get("pipeline")).strip() == old:
                step["pipeline"] = new
                splices += _set(text, step_node, "pipeline", new)
    with suppress(ProjectError, yaml.YAMLError):
        return edited if _meaning(edited := spliced(text, set(splices)), label) == wanted else None
    return None
