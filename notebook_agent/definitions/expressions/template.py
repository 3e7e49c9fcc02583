"""Mustache templates with no HTML escaping, in which a missing name is noticed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_value import TEMPLATE_FIELDS, File
from notebook_agent.base.values import MISSING, Data, Frame, as_text, clean, digest, dotted, files_in, lookup
from notebook_agent.errors import Place

# Braces that open with a quote, or hold another brace, are JSON in a prompt and not a tag.
_NAME = r"(?! *[\"'])[^{}\n]+"
_TAG = re.compile(rf"\{{\{{\{{({_NAME})\}}\}}\}}|\{{\{{(![^{{}}]*|{_NAME})\}}\}}")
_UNCLOSED = re.compile(r"\{\{ *[#^/]?\w[\w.-]* *(?:\}(?!\})|$)", re.MULTILINE)
_LINE_END = re.compile(r"[ \t]*(\r?\n|\Z)")
ROOT = "@root."  # Before a name, this passes over the items of the sections around it.


class _Tag(NamedTuple):
    kind: str
    name: str
    inner: list[Any]
    root: str = ""  # ROOT, if the name had it and is in a section. Elsewhere it changes nothing.


class _Scope(NamedTuple):
    value: Any
    path: str | None  # The way to it from the run data. There is none to an item of a list, or to what is in one.
    item_of: str | None = None


class Leak(NamedTuple):
    """A name that an item of a list lacks, and that was filled in from the data around the list."""

    name: str
    section: str
    path: str


class Filled(NamedTuple):
    text: str
    missing: list[str]
    leaks: list[Leak]
    parts: list[str | File]  # The text in pieces, with each file in the place of its label.


class Template:
    def __init__(self, source: str, place: Place | None = None) -> None:
        self.source, self.place = source, place
        self._parts = _parse(source)

    def names(self) -> list[str]:
        """The names that must exist whatever the data is: those outside every section."""
        return [part.name for part in self._parts if isinstance(part, _Tag) and not part.kind]

    def uses(self) -> list[str]:
        """Each name and section once, sorted, behind the sections that hold it: `#items > ^done > title`."""
        return sorted(set(_uses(self._parts, ())))

    def without(self, use: str, mark: str = "…") -> Template:
        """A copy with `mark` wherever this one has `use`, so that it is not left empty."""
        other = Template("")
        other._parts = _without(self._parts, use, (), mark)
        other.source = other.canonical()
        return other

    def canonical(self) -> str:
        """The source without its comments, and with each tag in one spelling."""
        return _spelt(self._parts)

    def render(self, scope: Data) -> tuple[str, list[str]]:
        """The text, and the names that were missing or null. Their tags stay in the text.

        It is for keys, so a file counts by its content alone.
        """
        rendering = _Rendering(_as_key)
        rendering.walk(self._parts, [_Scope(scope, "")])
        return "".join(rendering.pieces), rendering.missing

    def fill(self, scope: Data) -> Filled:
        rendering = _Rendering(as_text)
        rendering.walk(self._parts, [_Scope(scope, "")])
        return Filled("".join(rendering.pieces), rendering.missing, list(rendering.leaks), rendering.parts)


def bare_name(tag: str) -> str:
    """Return the name that one tag of a use looks up: `user.id` for `#@root.user.id`."""
    return tag.lstrip("#^").removeprefix(ROOT)


def _as_key(value: Any) -> str:
    return f"file:{digest(value)}" if files_in(value) else as_text(value)


def _uses(parts: list[Any], within: tuple[str, ...]) -> Iterator[str]:
    for tag in (part for part in parts if isinstance(part, _Tag)):
        path = (*within, tag.kind + tag.root + dotted(tag.name))
        yield " > ".join(path)
        yield from _uses(tag.inner, path)


def _without(parts: list[Any], use: str, within: tuple[str, ...], mark: str) -> list[Any]:
    def kept(tag: _Tag) -> _Tag | str:
        path = (*within, tag.kind + tag.root + dotted(tag.name))
        return mark if " > ".join(path) == use else tag._replace(inner=_without(tag.inner, use, path, mark))

    return [kept(part) if isinstance(part, _Tag) else part for part in parts]


def _spelt(parts: list[Any]) -> str:
    def spelling(tag: _Tag) -> str:
        name = tag.root + dotted(tag.name)
        return "{{" + tag.kind + name + "}}" + (_spelt(tag.inner) + "{{/" + name + "}}" if tag.kind else "")

    return "".join(spelling(part) if isinstance(part, _Tag) else part for part in parts)


def _parse(source: str) -> list[Any]:
    stack = [_Tag("", "", [])]
    at = 0
    for match in _TAG.finditer(source):
        inside = (match[1] or match[2]).strip()
        kind = inside[0] if inside[:1] in tuple("#^/!&>=") else ""
        written = inside[len(kind) :].strip()
        name = written.removeprefix(ROOT)
        text, start, at = source[at : match.start()], at, match.end()
        if kind in (">", "=") or (not name and kind != "!"):
            raise Unfit(f"{match[0]} is not supported. Use {{{{name}}}}, {{{{#name}}}} or {{{{^name}}}}")
        if kind and kind != "&":
            # A section tag or comment alone on its line takes the line with it.
            bare = text.rstrip(" \t")
            opens_line = bare.endswith("\n") or (not bare and (start == 0 or source[start - 1] == "\n"))
            if opens_line and (end := _LINE_END.match(source, at)):
                text, at = bare, end.end()
        stack[-1].inner.append(_literal(text))
        if kind == "/":
            if len(stack) == 1 or stack[-1].name != name:
                raise Unfit(f"{match[0]} closes no open section. Check the name, and the order of the sections")
            stack.pop()
        elif kind != "!":
            root = ROOT if name != written and len(stack) > 1 else ""
            stack[-1].inner.append(tag := _Tag(kind.strip("&"), name, [], root))
            if tag.kind:
                stack.append(tag)
        if len(stack) > limits.NESTING:
            raise Unfit(f"sections are nested deeper than the limit of {limits.NESTING} levels")
    if len(stack) > 1:
        raise Unfit(f"the section {stack[-1].name} is never closed. Add {{{{/{stack[-1].name}}}}}")
    return [part for part in (*stack[0].inner, _literal(source[at:])) if part]


def _literal(text: str) -> str:
    if unclosed := _UNCLOSED.search(text):
        raise Unfit(f"the tag {unclosed[0]} is never closed. End it with }}}}")
    return text


class _Rendering:
    def __init__(self, spell: Callable[[Any], str]) -> None:
        self.spell = spell
        self.pieces: list[str] = []
        self.parts: list[str | File] = []
        self.missing: list[str] = []
        self.leaks: dict[Leak, None] = {}
        self.size = self.steps = 0

    def walk(self, parts: list[Any], scopes: list[_Scope]) -> None:
        self.steps += len(parts) + 1
        if self.steps > limits.TEMPLATE_STEPS:
            raise Unfit(f"the template takes more than the limit of {limits.TEMPLATE_STEPS:,} steps. Pass less data")
        for part in parts:
            value = None
            if type(part) is not str:
                value, path = self.find(part.name, scopes[-1:] if part.root else scopes)
                if part.kind:
                    self.section(part, value, path, scopes)
                    continue
                if value is MISSING or value is None:
                    if part.name not in self.missing:
                        self.missing.append(part.name)
                    value = f"{{{{{part.name}}}}}"
                part = self.spell(value)
            self.size += len(part)
            if self.size > limits.TEMPLATE_CHARS:
                raise Unfit(f"the text passes the limit of {limits.TEMPLATE_CHARS:,} characters. Pass less data")
            self.pieces.append(part)
            if value is None or type(value) is str:
                self.parts.append(part)
            else:  # A list, a record or a table that holds files is text with their labels in it, and the files follow.
                self.parts += [value] if isinstance(value, File) else [part, *files_in(value)]

    def section(self, tag: _Tag, value: Any, path: str | None, scopes: list[_Scope]) -> None:
        if isinstance(value, Frame):
            value = clean(value.to_pandas().to_dict("records"))
        items = value if isinstance(value, list) else [] if value is MISSING or not value else [value]
        if tag.kind == "#":
            for item in items:
                scope = _Scope(item, None, tag.name) if isinstance(value, list) else _Scope(item, path)
                self.walk(tag.inner, [scope, *scopes])
        elif not items:
            self.walk(tag.inner, scopes)

    def find(self, name: str, scopes: list[_Scope]) -> tuple[Any, str | None]:
        """The value in the innermost scope that has the name, and the path of a scope that holds this value."""
        if name == ".":
            return scopes[0].value, scopes[0].path
        passed = None
        for held, path, item_of in scopes:
            if isinstance(held, File) and name in TEMPLATE_FIELDS:
                return lookup(held, name), None
            if isinstance(held, dict) and (name in held or name.replace("[", ".").partition(".")[0] in held):
                if passed and path is not None:
                    self.leaks[Leak(name, passed, path + name)] = None
                return lookup(held, name), None if path is None else f"{path}{name}."
            passed = passed or item_of
        return MISSING, None
