"""Writes the JSDoc types of all that passes between Python and the front end, from the Python types.

Run it after changing one. A test fails until then, and scripts/lint_front.sh then finds the JavaScript to change.
"""

from __future__ import annotations

import json
from dataclasses import is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

from notebook_agent.ui.cards import messages, presenter, shown_values, states
from notebook_agent.ui.http.inbox import desk, lists, record

TARGET = Path(__file__).parents[1] / "notebook_agent/ui/cards/front/types.js"
ROOTS = [
    messages.Envelope,
    messages.Reply,
    presenter.Activity,
    states.CardState,
    states.QueueState,
    states.ChatState,
    states.ChatWindowState,
    states.StoppedRunState,
    states.Results,
    desk.Overview,
    lists.Lists,
    record.RecordPage,
]
UNIONS = {"Message": messages.Message, "Query": messages.Query, "Shown": shown_values.Shown}
PLAIN = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    NoneType: "null",
    object: "unknown",
    Any: "any",
}
HEADER = """\
// @ts-check
// What passes between Python and the front end. Do not edit: scripts/front_types.py writes it from the Python types.
"""


class Typedefs:
    def __init__(self) -> None:
        self.comments: dict[str, str] = {}
        self._classes: dict[str, type] = {}

    def spell(self, hint: Any) -> str:
        """Return the type as TypeScript spells it, and define the classes that it names."""
        origin, arguments = get_origin(hint), get_args(hint)
        if hint in PLAIN:
            return PLAIN[hint]
        if origin is Literal:
            return " | ".join(json.dumps(each) for each in arguments)
        if origin in (Union, UnionType):
            return " | ".join(self.spell(each) for each in arguments)
        if origin is dict:
            return f"Record<string, {self.spell(arguments[1])}>"
        if origin is list or (origin is tuple and arguments[-1] is ...):
            item = self.spell(arguments[0])
            return f"({item})[]" if " | " in item else f"{item}[]"
        if origin is tuple:
            return f"[{', '.join(self.spell(each) for each in arguments)}]"
        return self._define(hint)

    def alias(self, name: str, spelt: str) -> None:
        self.comments[name] = f"/** @typedef {{{spelt}}} {name} */"

    def _define(self, cls: Any) -> str:
        name: str = cls.__name__
        if name in self._classes:
            if self._classes[name] is not cls:
                raise TypeError(f"two types are called {name}")
            return name
        self._classes[name] = cls
        hints = get_type_hints(cls, include_extras=True)
        if is_dataclass(cls) or is_typeddict(cls):
            self._object(name, hints, getattr(cls, "__optional_keys__", frozenset()))
        elif issubclass(cls, tuple):  # A named tuple travels as an array, to which the reader puts the names back.
            self.alias(name, f"[{', '.join(self.spell(hint) for hint in hints.values())}]")
            self.alias(f"{name}Names", json.dumps(list(hints)))
            self._object(f"{name}Fields", hints, frozenset())
        else:
            raise TypeError(f"{name} cannot be sent as JSON")
        return name

    def _object(self, name: str, hints: dict[str, Any], optional: frozenset[str]) -> None:
        lines = ["/**", f" * @typedef {{object}} {name}"]
        for key, hint in hints.items():
            is_marked = get_origin(hint) is NotRequired
            spelt = self.spell(get_args(hint)[0] if is_marked else hint)
            label = f"[{key}]" if is_marked or key in optional else key
            lines.append(f" * @property {{{spelt}}} {label}")
        self.comments[name] = "\n".join([*lines, " */"])


def source() -> str:
    typedefs = Typedefs()
    for root in ROOTS:
        typedefs.spell(root)
    for name, union in UNIONS.items():
        typedefs.alias(name, typedefs.spell(union))
    return "\n".join([HEADER, *(f"{comment}\n" for _, comment in sorted(typedefs.comments.items())), "export {};\n"])


if __name__ == "__main__":
    TARGET.write_text(source(), "utf-8")
