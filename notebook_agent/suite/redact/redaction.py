"""Gathers the values of some fields, and replaces them with stand-ins in data, fixtures and traces."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, Frame, clean, files_in, untyped
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.schemas.reply_json import extract
from notebook_agent.errors import CheckFailed, UsageError
from notebook_agent.suite.redact.stand_ins import NUMBER, stand_in
from notebook_agent.suite.redact.text_search import TextSearch, folded

Path = tuple[str, ...]
_BLOCK_WORDS = ("type", "id", "name", "tool_use_id", "is_error")


def field_names(given: Any) -> tuple[str, ...]:
    """What a user passed as `redact`."""
    names = [] if given is None else given.split(",") if isinstance(given, str) else given
    listed = list(names) if isinstance(names, Iterable) else [names]
    if not all(isinstance(name, str) and name.strip() for name in listed):
        raise UsageError(f"redact takes the names of fields, not {given!r}.", next_step='Write redact=["email"].')
    return tuple(sorted({name.strip() for name in listed}))


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each plain value under the names that lead to it, also in frames and in the JSON of a reply."""
    if isinstance(value, Frame):
        table = value.to_pandas()
        is_labelled = any(table.index.names) or table.index.dtype.kind not in "iu"
        table = table.reset_index(allow_duplicates=True) if is_labelled else table
        for n, name in enumerate(table.columns):
            yield from _leaves(clean(table.iloc[:, n].tolist()), (*path, str(name)))
    elif isinstance(value, dict | list):
        yield path, None
        for name, item in value.items() if isinstance(value, dict) else ((None, item) for item in value):
            yield from _leaves(item, path if name is None else (*path, name))
    else:
        yield path, value
        if isinstance(value, str) and '":' in value:
            with suppress(Unfit):
                if isinstance(inner := extract(value, True), dict | list):
                    yield from _leaves(inner, path)


def _key(value: Any) -> str:
    """One spelling for 7, 7.0 and "7", and for any letter case."""
    return folded(untyped(value).strip()) if type(value) in (str, int, float) else ""


def _is_too_short(key: str) -> bool:
    """Whether a value is too short to be searched for in other text.

    A 3 in a reply may be the field's 3, or any other.
    """
    return sum(map(str.isdigit, key)) < 4 if NUMBER.fullmatch(key) else len(key) < 2 and key.isascii()


def refuse_files(sources: Any, what: str) -> None:
    if found := files_in(sources):
        raise UsageError(
            f'nothing was saved, because {what} holds the file "{found[0].name}", which cannot be redacted.',
            next_step="Run it with a made-up file, and save that without redact.",
        )


def refuse_unknown(fields: Iterable[str], sources: list[Any], where: str) -> None:
    """Raise if a field to redact is in none of the sources. A misspelt name would leave its values in the file."""
    paths = {path for path, _ in _leaves(sources)} if fields else set()
    for field in fields:
        if not any(_is_under(path, field) for path in paths):
            names = sorted({name for path in paths for name in path})
            raise UsageError(f'redact: there is no field "{field}" in {where}.', next_step=suggest(field, names))


def _is_under(path: Path, field: str) -> bool:
    return f".{field}." in f".{'.'.join(path)}."


class Redactor:
    """Replaces the values that `fields` have anywhere in `sources`."""

    def __init__(self, fields: Iterable[str], sources: Any) -> None:
        self.fields = tuple(fields)
        self._field_of = dict(self._values_in(sources))
        self._stand_ins = {key: stand_in(key) for key in self._field_of}
        self._search = TextSearch(key for key in self._field_of if not _is_too_short(key))

    def _field_at(self, path: Path) -> str | None:
        return next((field for field in self.fields if _is_under(path, field)), None)

    def _values_in(self, sources: Any) -> Iterator[tuple[str, str]]:
        for path, value in _leaves(sources) if self.fields else ():
            if field := self._field_at(path):
                if isinstance(value, bool):
                    cause = f'redact: "{".".join(path)}" is true or false, which no stand-in can hide.'
                    raise UsageError(cause, next_step="Name only fields that hold text or numbers.")
                if key := _key(value):
                    yield key, field

    def refuse_ambiguous(self, sources: Any, what: str) -> None:
        """Raise if a value that is too short to search for also appears outside the redacted fields.

        A short value is replaced only under its field's name, so this case may have it nowhere else.
        """
        short = {key: field for key, field in self._values_in(sources) if _is_too_short(key)}
        search = TextSearch(short)
        for path, value in _leaves(sources) if short else ():
            if not self._field_at(path) and (found := search.find(_key(value))):
                place = f'"{path[-1]}"' if path else "a recorded text"
                raise CheckFailed(
                    f'nothing was saved, because "{short[found[0].value]}" is too short to redact in {what}: '
                    f"{place} holds the same characters, which may or may not mean it.",
                    next_step="Leave that field out of redact, or take it out of the data before the run.",
                )

    def _spelt_like(self, key: str, original: str) -> str:
        made = self._stand_ins[key]
        is_code = len(made) == len(key) and "redacted" not in made
        return made.upper() if is_code and original.isupper() else made

    def text(self, text: str) -> str:
        pieces, at = [], 0
        for start, end, key in self._search.find(text):
            pieces += [text[at:start], self._spelt_like(key, text[start:end])]
            at = end
        return "".join(pieces) + text[at:]

    def row_key(self, key: str) -> str:
        return self._spelt_like(_key(key), key) if _key(key) in self._stand_ins else self.text(key)

    def input(self, data: Data) -> Data:
        """Return a run's input with its values redacted. Its names stay, since steps ask for them."""
        return {name: self.value(item, (name,)) for name, item in data.items()}

    def value(self, value: Any, path: Path = ()) -> Any:
        if isinstance(value, dict):
            return {self.text(name): self.value(item, (*path, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, path) for item in value]
        if isinstance(value, Frame):
            return self._frame(value, path)
        key = _key(value)
        is_value = key in self._stand_ins and (not _is_too_short(key) or self._field_at(path))
        if isinstance(value, str):
            return self._spelt_like(key, value) if is_value and _is_too_short(key) else self.text(value)
        if is_value and NUMBER.fullmatch(key):
            return type(value)(self._stand_ins[key])
        return value

    def _frame(self, frame: Frame, path: Path) -> Frame:
        def column(stored: Data, name: Any) -> Data:
            if "categories" in stored:
                return stored | {"categories": column(stored["categories"], name)}
            return (
                stored | {"values": self.value(stored["values"], (*path, str(name)))} if "values" in stored else stored
            )

        def axis(stored: Data) -> Data:
            if "levels" not in stored:
                return stored
            levels = list(map(column, stored["levels"], stored["names"]))
            return stored if levels == stored["levels"] else {"names": stored["names"], "levels": levels}

        body, names = frame.body, frame.to_pandas().columns
        cells = list(map(column, body["data"], names))
        made = Frame({"columns": axis(body["columns"]), "index": axis(body["index"]), "data": cells})
        try:
            made.to_pandas()
        except Unfit:
            cause = "nothing was saved, because the stand-ins do not fit the dtypes of a DataFrame."
            raise CheckFailed(cause, next_step="Convert the redacted columns with astype(str).") from None
        return made

    def fixture(self, recorded: Any) -> Any:
        """A step's fixture, as `as_fixtures` makes it."""
        if isinstance(recorded, list):
            return list(map(self.fixture, recorded))
        if "items" in recorded:
            return {"items": list(map(self._line, recorded["items"]))}
        return self.turn(recorded) if "script" in recorded else self._except(recorded, ("action",))

    def _line(self, line: Data) -> Data:
        """Return an item's line, redacted.

        Of its expectation only the way that it takes is kept. A replay works the values out again.
        """
        return ({"key": self.row_key(line["key"])} if "key" in line else {}) | {
            "input": self.input(line["input"]),
            "fixtures": {step: self.fixture(recorded) for step, recorded in line["fixtures"].items()},
            "expect": course(line["expect"]),
        }

    def _except(self, entry: Data, ours: Iterable[str]) -> Data:
        return {name: item if name in ours else self.value(item) for name, item in entry.items()}

    def turn(self, turn: Data) -> Data:
        made = turn | {"message": self.text(turn["message"]), "script": list(map(self._round, turn["script"]))}
        made["history"] = [said | {"content": self._content(said["content"])} for said in turn["history"]]
        for part in turn.keys() & {"results", "decisions"}:
            made[part] = {call: self._except(it, ("action", "refused")) for call, it in turn[part].items()}
        return made

    def _content(self, content: Any) -> Any:
        if not isinstance(content, list):
            return self.value(content)
        blocks = [self._except(block, _BLOCK_WORDS) for block in content]
        for block in blocks:  # These hold the model's thinking, encrypted.
            sealed = {"thinking": "signature", "redacted_thinking": "data"}.get(block["type"])
            block |= {sealed: ""} if sealed in block else {}
        texts = [block for block in blocks if block["type"] == "text"]
        whole = self.text("".join(block["text"] for block in content if block["type"] == "text"))
        if "".join(block["text"] for block in texts) == whole:
            return blocks
        texts[0]["text"] = whole  # A value is split between two blocks.
        return [block for block in blocks if block["type"] != "text" or block is texts[0]]

    def _round(self, recorded: Data) -> Data:
        whole = "".join(recorded["deltas"])
        deltas = recorded["deltas"] if (redacted := self.text(whole)) == whole else [redacted]
        return recorded | {"deltas": deltas, "blocks": self._content(recorded["blocks"])}

    @cached_property
    def _made(self) -> set[str]:
        return set(map(folded, self._stand_ins.values()))

    @cached_property
    def _search_past_stand_ins(self) -> TextSearch:
        return TextSearch(key for key in self._made | self._field_of.keys() if not _is_too_short(key))

    def refuse_left(self, saved: Any, where: str, next_step: str = "") -> None:
        """Raise if what would be written still holds a redacted value. A pure function can bring one back."""
        for path, value in _leaves(saved) if self._field_of else ():
            texts = [_key(value), *path[1:][-1:]]
            keys = [found.value for text in texts for found in self._search_past_stand_ins.find(text)]
            keys += [_key(value)] if self._field_at(path) else []
            if left := next((key for key in keys if key in self._field_of and key not in self._made), None):
                place = f', at "{self.text(".".join(path))}"' if path else ""
                raise CheckFailed(
                    f'nothing was saved, because {where} would still hold a value of "{self._field_of[left]}"{place}.',
                    next_step=next_step or "If a pure function makes it, redact the fields that it is made from.",
                )


def course(expect: Data) -> Data:
    """The part of an expectation that no stand-in may change."""
    kept = ("outcome", "stopped_at", "route", "refused_by", "reviews")
    return {key: value for key, value in expect.items() if key in kept}


def values_of(data: Data, fixtures: Data, expect: Data) -> list[Any]:
    """The values in a case or an item."""
    results = [expect["data"], *expect["calls"].values(), expect.get("drafts_contain"), expect.get("error_contains")]
    return [data, *payloads(list(fixtures.values())), *results]


def payloads(recorded: Any) -> list[Any]:
    """What people, models and functions put into a fixture or a turn, without the words of our own format."""
    if isinstance(recorded, list):
        return [each for entry in recorded for each in payloads(entry)]
    if "items" in recorded:
        return [
            each for line in recorded["items"] for each in values_of(line["input"], line["fixtures"], line["expect"])
        ]
    if "script" not in recorded:
        return [item for name, item in recorded.items() if name not in ("action", "refused", "ok", "proposed")]
    contents = [said["content"] for said in recorded["history"]] + [each["blocks"] for each in recorded["script"]]
    found = [recorded["message"], *(content for content in contents if isinstance(content, str))]
    for block in (block for content in contents if isinstance(content, list) for block in content):
        found += [item for name, item in block.items() if name not in (*_BLOCK_WORDS, "signature", "data")]
    return found + payloads([*recorded.get("results", {}).values(), *recorded.get("decisions", {}).values()])
