"""Mustache templates with no HTML escaping, in which a missing name is noticed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import MISSING, Data, Frame, as_text, clean, dotted, lookup

# Braces that open with a quote, or hold another brace, are JSON in a prompt and not a tag.
_NAME = r"(?! *[\"'])[^{}\n]+"
_TAG = re.compile(rf"\{{\{{\{{({_NAME})\}}\}}\}}|\{{\{{(![^{{}}]*|{_NAME})\}}\}}")
_UNCLOSED = re.compile(r"\{\{ *[#^/]?\w[\w.-]* *(?:\}(?!\})|$)", re.MULTILINE)
_LINE_END = re.compile(r"[ \t]*(\r?\n|\Z)")


class _Tag(NamedTuple):
    kind: str
    name: str
    inner: list[Any]


class Template:
    def __init__(self, source: str) -> None:
        self.source = source
        self._parts = _parse(source)

    def names(self) -> list[str]:
        """The names that must exist whatever the data is: those outside every section."""
        return [part.name for part in self._parts if isinstance(part, _Tag) and not part.kind]

    def uses(self) -> list[str]:
        """Each name and section once, sorted, behind the sections that hold it: `#items > ^done > title`."""
        return sorted(set(_uses(self._parts, ())))

    def canonical(self) -> str:
        """The source without its comments, and with each tag in one spelling."""
        return _spelt(self._parts)

    def render(self, scope: Data) -> tuple[str, list[str]]:
        """The text, and the names that were missing or null. Their tags stay in the text."""
        rendering = _Rendering()
        rendering.walk(self._parts, [scope])
        return "".join(rendering.pieces), rendering.missing


def _uses(parts: list[Any], within: tuple[str, ...]) -> Iterator[str]:
    for tag in (part for part in parts if isinstance(part, _Tag)):
        path = (*within, tag.kind + dotted(tag.name))
        yield " > ".join(path)
        yield from _uses(tag.inner, path)


def _spelt(parts: list[Any]) -> str:
    def spelling(tag: _Tag) -> str:
        name = dotted(tag.name)
        return "{{" + tag.kind + name + "}}" + (_spelt(tag.inner) + "{{/" + name + "}}" if tag.kind else "")

    return "".join(spelling(part) if isinstance(part, _Tag) else part for part in parts)


def _parse(source: str) -> list[Any]:
    stack = [_Tag("", "", [])]
    at = 0
    for match in _TAG.finditer(source):
        inside = (match[1] or match[2]).strip()
        kind = inside[0] if inside[:1] in tuple("#^/!&>=") else ""
        name = inside[len(kind) :].strip()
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
            stack[-1].inner.append(tag := _Tag(kind.strip("&"), name, []))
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
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.missing: list[str] = []
        self.size = self.steps = 0

    def walk(self, parts: list[Any], scopes: list[Any]) -> None:
        self.steps += len(parts) + 1
        if self.steps > limits.TEMPLATE_STEPS:
            raise Unfit(f"the template takes more than the limit of {limits.TEMPLATE_STEPS:,} steps. Pass less data")
        for part in parts:
            if type(part) is not str:
                value = _find(part.name, scopes)
                if part.kind:
                    self.section(part, value, scopes)
                    continue
                if value is MISSING or value is None:
                    if part.name not in self.missing:
                        self.missing.append(part.name)
                    value = f"{{{{{part.name}}}}}"
                part = as_text(value)
            self.size += len(part)
            if self.size > limits.TEMPLATE_CHARS:
                raise Unfit(f"the text passes the limit of {limits.TEMPLATE_CHARS:,} characters. Pass less data")
            self.pieces.append(part)

    def section(self, tag: _Tag, value: Any, scopes: list[Any]) -> None:
        if isinstance(value, Frame):
            value = clean(value.to_pandas().to_dict("records"))
        items = value if isinstance(value, list) else [] if value is MISSING or not value else [value]
        if tag.kind == "#":
            for item in items:
                self.walk(tag.inner, [item, *scopes])
        elif not items:
            self.walk(tag.inner, scopes)


def _find(name: str, scopes: list[Any]) -> Any:
    if name == ".":
        return scopes[0]
    for scope in scopes:
        if isinstance(scope, dict) and (name in scope or name.replace("[", ".").partition(".")[0] in scope):
            return lookup(scope, name)
    return MISSING
