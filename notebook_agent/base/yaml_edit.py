"""Edits YAML text with ruamel.yaml, and leaves every character outside the edit as it is.

Its parser says where each value stands, and its emitter writes the new ones. Its own round trip would not do: that
gives the whole file one indentation and one spacing. Aliases can carry an edit further than was meant, so a caller
reads the result with `yamldoc`, and compares it with what it wanted, before it writes a file.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from notebook_agent.base import yamldoc
from notebook_agent.base.source_text import Splice, line_end, spliced

_PLAIN_NAME = re.compile(r"\w[\w .-]*")
_NO_TEXT_IN_YAML_1_1 = re.compile(r"yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+[.0-9_]*")
_NEEDS_ESCAPE = re.compile(r"[\x00-\t\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_COLON = re.compile(r"\s*:")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_LINE_END = re.compile(r"\r\n?|\n")
_DASH = re.compile(r"(?<![^\r\n])( *)-\s")


class CannotEdit(Exception):
    """The text does not parse, or its layout leaves no place for the edit."""


@dataclass
class Node:
    """A value and its place in the text. An alias is a node too, since an edit has to know where it stands."""

    kind: Literal["scalar", "list", "mapping", "alias"]
    start: int
    end: int
    column: int
    value: str | None = None  # Of a scalar.
    style: str | None = None  # A scalar's quote, "|" or ">".
    is_flow: bool = False
    children: list[Node] = field(default_factory=list)  # In a mapping, keys and values take turns.
    target: Node | None = None  # What an alias stands for.
    aliases: list[Node] = field(default_factory=list)

    @property
    def meant(self) -> Node:
        return self.target or self

    def entry(self, key: str) -> tuple[Node, Node] | None:
        """The key and its value, if this mapping itself has them."""
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((pair for pair in pairs if pair[0].value == key), None)

    def get(self, key: str) -> Node | None:
        """The value of a key, which a merge may supply."""
        if entry := self.meant.entry(key):
            return entry[1].meant
        if not (merge := self.meant.entry("<<")):
            return None
        merged = merge[1].meant
        sources = merged.children if merged.kind == "list" else [merged]
        return next(filter(None, (source.get(key) for source in sources)), None)

    def listed(self, key: str) -> list[Node]:
        """The items of the list under a key."""
        found = self.get(key)
        return found.children if found else []


def parse(text: str) -> Node | None:
    """The mapping at the top of the text. None if it has only comments."""
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError

    try:
        # Unlike our reader, ruamel.yaml refuses a tab between values. A space keeps every position.
        parsed = list(YAML(typ="safe", pure=True).parse(text.replace("\t", " ")))
    except YAMLError as error:
        raise CannotEdit from error
    documents = Node("list", 0, 0, 0)
    opened = [documents]
    anchors: dict[str, Node] = {}
    for event in parsed:
        if isinstance(event, events.CollectionEndEvent):
            closed = opened.pop()  # The mark of a block would take in the comments after it.
            closed.end = event.end_mark.index if closed.is_flow else closed.children[-1].end
        elif isinstance(event, events.NodeEvent):
            node = Node("scalar", event.start_mark.index, event.end_mark.index, event.start_mark.column)
            parent = opened[-1]
            if isinstance(event, events.AliasEvent):
                if event.anchor not in anchors:
                    raise CannotEdit
                node.kind = "alias"
                node.target = anchors[event.anchor]
                node.target.aliases.append(node)
            elif event.anchor:
                anchors[event.anchor] = node
            if isinstance(event, events.ScalarEvent):
                node.value, node.style = event.value, event.style
                if node.start == node.end and parent.children:
                    _place_empty_value(text, node, parent.children[-1])
            elif isinstance(event, events.CollectionStartEvent):
                node.kind = "list" if isinstance(event, events.SequenceStartEvent) else "mapping"
                node.is_flow = bool(event.flow_style)
                opened.append(node)
            parent.children.append(node)
    return next((node for node in documents.children if node.kind == "mapping"), None)


def _place_empty_value(text: str, value: Node, key: Node) -> None:
    """Put it right after its colon. The parser puts it at whatever comes next."""
    if colon := _COLON.match(text, key.end):
        value.start = value.end = colon.end()


def dump(value: Any, flow: bool = False) -> str:
    """A list or a mapping as new YAML text, with plain line ends."""
    from ruamel.yaml import YAML
    from ruamel.yaml.representer import SafeRepresenter

    class Representer(SafeRepresenter):
        def ignore_aliases(self, data: Any) -> bool:
            return True

        def represent_text(self, text: str) -> Any:
            return self.represent_scalar("tag:yaml.org,2002:str", text, _style(text, flow))

    Representer.add_representer(str, Representer.represent_text)
    writer = YAML(typ="safe", pure=True)
    writer.Representer = Representer
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.default_flow_style = flow
    writer.width = 10**6
    writer.indent(mapping=2, sequence=4, offset=2)
    written = io.StringIO()
    writer.dump(value, written)
    text = written.getvalue()
    return re.sub(r"(?m)^  ", "", text) if isinstance(value, list) else text  # It indents a list at the top too.


def _style(text: str, flow: bool) -> str | None:
    """The quotes that a text needs for our reader, which is stricter than ruamel.yaml. None leaves it to ruamel."""
    lines = text.split("\n")
    if _NEEDS_ESCAPE.search(text):
        return '"'
    if len(lines) > 1:
        has_loose_space = text[0] in " \n" or text.endswith("\n\n") or any(line.endswith(" ") for line in lines)
        return '"' if flow or has_loose_space else "|"
    if not isinstance(yamldoc.plain_value(text), str):
        return '"'
    if _NO_TEXT_IN_YAML_1_1.fullmatch(text) or (flow and re.search("[:?]", text)):
        return "'"
    return None


def spelt(value: str | Sequence[str], style: str | None = None) -> str:
    """A name, or a list of names, as YAML that is valid in block and in flow style."""
    if not isinstance(value, str):
        return f"[{', '.join(map(spelt, value))}]"
    if style == "'":
        return "'" + value.replace("'", "''") + "'"
    is_plain = style != '"' and _PLAIN_NAME.fullmatch(value) and yamldoc.plain_value(value) == value
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def set_key(text: str, mapping: Node, key: str, value: str | list[str], after: str = "") -> list[Splice]:
    """The edits that give a key a name or a list of names. A new key follows the key `after`, or else comes first."""
    entry = f"{key}: {spelt(value)}"
    if mapping.kind == "alias":
        return [Splice(mapping.start, mapping.end, f"{{<<: {text[mapping.start : mapping.end]}, {entry}}}")]
    if present := mapping.entry(key):
        return (isinstance(value, list) and _extend(text, present[1], value)) or _replace(text, present[1], value)
    if earlier := mapping.entry(after):
        return [_add_after(text, mapping, earlier[1], earlier[0].column, entry)]
    if not mapping.children:
        return [Splice(mapping.end - 1, mapping.end - 1, entry)]
    first = mapping.children[0]
    gap = ", " if mapping.is_flow else line_end(text) + " " * first.column
    return [Splice(first.start, first.start, entry + gap)]


def with_names(text: str, key: str, names: list[str]) -> str:
    """The text in which a key at the top has this list of names."""
    if root := parse(text):
        return spliced(text, set_key(text, root, key, names))
    return f"{_ended(text)}{key}: {spelt(names)}{line_end(text)}"


def with_text(text: str, mapping: Node, key: str, value: str) -> str:
    """The text in which a key of the mapping has this text. Lines become a block, if nothing else follows the key."""
    entry = mapping.entry(key)
    header, *lines = dump({key: value}).removesuffix("\n").split("\n")
    if entry and lines and not (mapping.is_flow or entry[1].aliases):
        start, end = entry[1].start, _visible_end(text, entry[1])
        if not _LINE_END.split(text[end:])[0].strip():
            comment = re.match(r"[|>][-+\d]*([^\r\n]*)", text[start:end])
            block = [header.removeprefix(f"{key}: ") + (comment[1] if comment else "")]
            block += [line and " " * entry[0].column + line for line in lines]
            rest = _ended(text)[end:].lstrip(" ")
            return text[:start] + line_end(text).join(block) + rest
    return spliced(
        text, set_key(text, mapping, key, value) if not entry else _replace(text, replace(entry[1], style='"'), value)
    )


def with_item(text: str, key: str, at: int, item: Any) -> str:
    """The text with `item` at place `at` of the list under a key at the top. It replaces what is there."""
    text = _ended(text)
    root = parse(text)
    entry = root.entry(key) if root else None
    if entry is None:
        start, end, new = len(text), len(text), dump({key: [item]})
    elif entry[1].kind != "list" or not entry[1].children:
        start, end, new = entry[0].start, entry[1].end, dump({key: [item]}).removesuffix("\n")
    else:
        start, end, new = _put_item(text, entry[1], at, item)
    return text[:start] + new.replace("\n", line_end(text)) + text[end:]


def _put_item(text: str, listed: Node, at: int, item: Any) -> Splice:
    is_new = at >= len(listed.children)
    old = listed.children[-1 if is_new else at]
    if listed.is_flow:
        new = dump(item, flow=True).strip()
        return Splice(old.end, old.end, f", {new}") if is_new else Splice(old.start, old.end, new)
    dashes = list(_DASH.finditer(text, 0, old.start))
    last_line = _LINE_END.search(text, old.end - 1)
    if not dashes or not last_line:
        raise CannotEdit
    start = last_line.end() if is_new else dashes[-1].start()
    return Splice(start, last_line.end(), re.sub(r"(?m)^(?=.)", dashes[-1][1], dump([item])))


def _ended(text: str) -> str:
    return text if not text or text.endswith(("\n", "\r")) else text + line_end(text)


def _visible_end(text: str, node: Node) -> int:
    """Where the node ends, without the line ends that close a block of text."""
    return node.start + len(text[node.start : node.end].rstrip())


def _replace(text: str, node: Node, value: str | list[str]) -> list[Splice]:
    new = spelt(value, node.style)
    end = _visible_end(text, node)
    if node.kind == "list" and not node.is_flow:
        new = f"  {new}"  # A dash may stand right below its key, and a bracket may not.
    if node.aliases:  # Whatever else uses the old value keeps it, so the anchor moves to its first use.
        first = node.aliases[0]
        return [Splice(node.start, end, new), Splice(first.start, first.end, text[node.start : end])]
    properties = _PROPERTIES.match(text, node.start, end)
    return [Splice(properties.end() if properties else node.start, end, new if end > node.start else f" {new}")]


def _add_after(text: str, within: Node, node: Node, column: int, addition: str) -> Splice:
    """Add an entry to a collection. In block style it goes below the comment on the node's line."""
    end = _visible_end(text, node)
    if within.is_flow:
        return Splice(end, end, f", {addition}")
    rest = _REST_OF_LINE.match(text, end)
    end = rest.end() if rest else end
    return Splice(end, end, f"{line_end(text)}{' ' * column}{addition}")


def _extend(text: str, listed: Node, names: list[str]) -> list[Splice] | None:
    """Edit a list item by item, so that its comments stay. None if it must be replaced whole."""
    items = listed.children
    if not items or listed.aliases or len(names) - len(items) not in (0, 1):
        return None
    changed = [(item, name) for item, name in zip(items, names, strict=False) if item.meant.value != name]
    splices = [splice for item, name in changed for splice in _replace(text, item, name)]
    if len(names) > len(items):
        line = re.split(r"[\r\n]", text[: items[-1].start])[-1]
        addition = spelt(names[-1]) if listed.is_flow else f"- {spelt(names[-1])}"
        splices.append(_add_after(text, listed, items[-1], len(line) - len(line.lstrip()), addition))
    return splices
