"""YAML 1.2 text becomes JSON values that remember their lines."""

from __future__ import annotations

import re
from typing import Any

from notebook_agent.base import limits
from notebook_agent.errors import Place, ProjectError


class Map(dict[str, Any]):
    """A mapping that knows the line of each key. Its own first line is under the key None."""

    lines: dict[str | None, int]


_WORDS: dict[str, Any] = {"": None, "~": None}
for _word, _value in (("null", None), ("true", True), ("false", False)):
    _WORDS |= dict.fromkeys((_word, _word.title(), _word.upper()), _value)
_INT = re.compile(r"[-+]?[0-9]{1,100}|0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,100}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_STANDARD = "tag:yaml.org,2002:"
_TAGS = {None, "!", *(_STANDARD + kind for kind in ("str", "int", "float", "bool", "null", "map", "seq"))}


def plain_value(text: str) -> Any:
    """What an unquoted scalar means in YAML 1.2's core schema."""
    if text in _WORDS:
        return _WORDS[text]
    if _INT.fullmatch(text):
        return int(text, 0) if text[:2] in ("0o", "0x") else int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


class _Builder:
    """Builds values from the parser's events. PyYAML's own composer reads YAML 1.1 and has no limits."""

    def __init__(self, events: Any, shown: str) -> None:
        self.events, self.shown = events, shown
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.nodes = 0

    def fault(self, event: Any, cause: str, next_step: str = "") -> ProjectError:
        return ProjectError(cause, place=Place(self.shown, event.start_mark.line + 1), next_step=next_step)

    def document(self) -> Any:
        found = None
        for event in self.events:
            if type(event).__name__ == "DocumentStartEvent":
                value = self.node(next(self.events), 0)
                if value is not None and found is not None:
                    raise self.fault(event, "a second YAML document starts here.", next_step="Keep one in each file.")
                found = found if value is None else value
        return found

    def node(self, event: Any, depth: int) -> Any:
        kind, before = type(event).__name__, self.nodes
        if kind == "AliasEvent":
            if event.anchor not in self.anchors:
                raise self.fault(
                    event, f"*{event.anchor} names no finished anchor.", next_step="If it is text, put it in quotes."
                )
            value, size = self.anchors[event.anchor]
            self.spend(event, size)
            return value
        self.spend(event, 1 + len(getattr(event, "value", "")) // 64)
        if depth > limits.NESTING:
            raise self.fault(
                event, f"this is nested deeper than the limit of {limits.NESTING} levels.", next_step="Flatten it."
            )
        if event.tag not in _TAGS:
            raise self.fault(
                event, f"the tag {event.tag} is not supported.", next_step="If it is text, put it in quotes."
            )
        if kind == "ScalarEvent":
            is_text = event.tag in ("!", _STANDARD + "str") or (event.style and not event.tag)
            value = event.value if is_text else plain_value(event.value)
        elif kind == "SequenceStartEvent":
            value = []
            while type(item := next(self.events)).__name__ != "SequenceEndEvent":
                value.append(self.node(item, depth + 1))
        else:
            value = self.mapping(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = value, self.nodes - before
        return value

    def spend(self, event: Any, nodes: int) -> None:
        self.nodes += nodes
        if self.nodes > limits.YAML_NODES:
            limit = f"{limits.YAML_NODES:,} values"
            raise self.fault(
                event, f"with its aliases expanded, this passes the limit of {limit}.", next_step="Make it smaller."
            )

    def mapping(self, start: Any, depth: int) -> Map:
        found = Map()
        found.lines = {None: start.start_mark.line + 1}
        merged: list[Any] = []
        while type(key := next(self.events)).__name__ != "MappingEndEvent":
            if type(key).__name__ != "ScalarEvent":
                raise self.fault(key, "a key must be text.", next_step='If a value starts with "{{", put it in quotes.')
            if key.value in found:
                first = found.lines[key.value]
                raise self.fault(
                    key, f'duplicate key "{key.value}" (first on line {first}).', next_step="Remove one of them."
                )
            value = self.node(next(self.events), depth + 1)
            if key.value == "<<" and not key.style:
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(other, Map) for other in merged):
                    raise self.fault(key, '"<<" takes a mapping, or a list of mappings.')
            else:
                found[key.value], found.lines[key.value] = value, key.start_mark.line + 1
        for other in merged:
            for name, value in other.items():
                if name not in found:
                    found[name], found.lines[name] = value, other.lines[name]
        return found


def load(text: str, shown: str) -> Any:
    import yaml

    if len(text) > limits.YAML_BYTES:
        raise ProjectError(
            f"{shown} is larger than the limit of {limits.YAML_BYTES // limits.MIB} MiB.",
            file=shown,
            next_step="Split it.",
        )
    try:
        return _Builder(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), shown).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = 'Check the indentation (spaces, not tabs), and quote text that holds ": " or starts with "{".'
        if "nesting depth" in str(error.problem):  # The parser reads ahead, and may meet its own limit first.
            fix = f"The limit is {limits.NESTING} levels. Flatten it."
        raise ProjectError(f"not valid YAML: {error.problem}.", place=Place(shown, line), next_step=fix) from None
    except (yaml.YAMLError, UnicodeError) as error:
        odd = re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]", text)
        line = text.count("\n", 0, odd.start() if odd else 0) + 1
        reason = str(error).splitlines()[0]
        raise ProjectError(
            f"not valid YAML: {reason}.", place=Place(shown, line), next_step="Remove that character."
        ) from None
