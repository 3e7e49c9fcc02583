"""A skill's examples, and which of them a row is shown."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple

from notebook_agent.base import likeness
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import MISSING, Data, as_text, digest, files_in, lookup
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.expressions.template import ROOT, Template, bare_name
from notebook_agent.errors import Place

NAME = "examples"  # In a template.
_ONE_SEARCH_AT_A_TIME = threading.Lock()
_index = lru_cache(maxsize=4)(likeness.Index)


class ExampleSource(NamedTuple):
    """A skill's `examples:`, as it is written."""

    place: Place
    file: str | None  # None for labels.
    nearest: int | None
    by: tuple[str, ...]

    @property
    def behaviour(self) -> Data:
        given = {"file": self.file, "labels": not self.file, "nearest": self.nearest, "by": list(self.by)}
        return {key: value for key, value in given.items() if value}


class Example(NamedTuple):
    values: Data
    key: str | None = None  # Of the record that it is a label of.
    key_columns: tuple[str, ...] = ()

    @classmethod
    def of_label(cls, data: Data, output: Any, key: str | None, key_columns: tuple[str, ...]) -> Example:
        """Return the input with the right output, as `ai_output` and under the name of each of its fields."""
        return cls(data | (output if isinstance(output, dict) else {}) | {"ai_output": output}, key, key_columns)


@dataclass(frozen=True, eq=False)
class Examples:
    source: ExampleSource
    rows: Sequence[Example] | None  # None for labels that have not been read from a store.
    embedding: str | None
    is_for_live_runs: bool = False
    _pools: dict[object, Pool] = field(default_factory=dict, init=False)

    @property
    def work_offline(self) -> bool:
        """Whether they can be chosen with no store and no download."""
        return bool(self.source.file) and not self.embedding

    @cached_property
    def digest(self) -> str:
        model = PurePath(self.embedding).name if self.embedding else None  # A folder's path differs by checkout.
        return digest([[row.values for row in self.rows or ()], model])[:16]

    def pool(self, templates: Iterable[Template], fixed: Iterable[str]) -> Pool:
        """Return them as these templates use them, beside the `fixed` vars. Raises Unfit if they do not fit."""
        uses = tuple(use for template in templates for use in template.uses()), frozenset(fixed)
        if uses not in self._pools:
            self._pools[uses] = Pool(self, *uses)
        return self._pools[uses]


class Pool:
    """The examples that have every value which a step needs of them."""

    def __init__(self, examples: Examples, uses: Sequence[str], fixed: frozenset[str]) -> None:
        self._source, self._embedding = examples.source, examples.embedding
        if not any(map(is_of_examples, uses)):
            raise Unfit("the prompt never shows them. Add {{#examples}}…{{/examples}}")
        rows = examples.rows or ()
        columns = {name for row in rows for name in row.values}
        of_the_row = {_root(use.split(" > ")[0]) for use in uses} - fixed - {NAME, "ai_output"}
        self.by = self._source.by or tuple(sorted(name for name in of_the_row if name in columns))
        if rows and not self.by:
            raise Unfit("they share no column with the prompt, so a row could be shown itself. Name one with `by`")
        within = [use.split(" > ")[1:] for use in uses if use.startswith(f"#{NAME} > ")]
        within = [path for path in within if ROOT not in path[-1] and _root(path[-1]) not in {"", *fixed}]
        needed = [*self.by, *(path[0] for path in within if len(path) == 1 and path[0][0] not in "#^")]
        self._rows = self._with_values(rows, needed, columns)
        if not self._source.file:  # A record with no key is known by its text, and its latest label counts.
            latest = {(row.key, row.key_columns) if row.key else self._text_of(row.values): row for row in self._rows}
            self._rows = list(latest.values())
        # A name that an example lacks would be filled in from the row, which may hold the right answer.
        blanks = dict.fromkeys(_root(path[-1]) for path in within)
        self.everything = [blanks | row.values if blanks.keys() - row.values else row.values for row in self._rows]
        self._texts = [self._text_of(row.values) for row in self._rows]
        self._places: dict[tuple[str, ...], dict[str, list[int]]] = {}
        self._own_keys = {row.key_columns for row in self._rows if row.key_columns}
        self._by_key = _places_by(row.key for row in self._rows)
        self._by_text = _places_by(map(_loosely, self._texts))

    def _with_values(self, rows: Sequence[Example], needed: Sequence[str], columns: set[str]) -> Sequence[Example]:
        """Return the rows that have these values. Of a file, all must."""
        for name in dict.fromkeys(needed):
            lacking = {at for at, row in enumerate(rows) if _is_absent(lookup(row.values, name))}
            if rows and len(lacking) == len(rows):
                where = self._source.file or "every label"
                hint = suggest(name, columns) or f" For the row's own value, write {{{{{ROOT}{name}}}}}"
                raise Unfit(f'{where} lacks "{name}".{hint}')
            if lacking and self._source.file:
                raise Unfit(f'example {min(lacking) + 1} of {self._source.file} has no "{name}". Fill it in')
            rows = [row for at, row in enumerate(rows) if at not in lacking]
        if self._source.nearest and any(files_in(lookup(row.values, name)) for row in rows for name in self.by):
            raise Unfit("`nearest` compares texts, and not files. Name a column of text with `by`")
        return rows

    def _text_of(self, data: Data) -> str:
        values = (lookup(data, name) for name in self.by)
        return "\n".join("" if _is_absent(value) else as_text(value) for value in values)

    def prepare(self) -> None:
        """Do now what finding the nearest needs, and raise a ProjectError if that cannot be done."""
        if self._source.nearest:
            likeness.require(self._embedding, "Choosing the nearest examples")
            self._nearest("", 1)

    @cached_property
    def _index(self) -> likeness.Index:
        return _index(tuple(self._texts), self._embedding)

    def _nearest(self, text: str, count: int) -> list[int]:
        with _ONE_SEARCH_AT_A_TIME:
            return [match.position for match in self._index.nearest([text], count)[0]] if self._rows else []

    def for_row(self, data: Data, key: str | None = None, key_columns: Sequence[str] = ()) -> list[Data]:
        """Return the examples that a row is shown, with the nearest last, where a model heeds it most."""
        for name in self.by:
            if lookup(data, name) is MISSING:
                raise Unfit(f'its examples are compared by "{name}", which nothing supplies. Add it to the input')
        text, itself = self._text_of(data), self._places_of(data, key, key_columns)
        if count := self._source.nearest:
            found = [at for at in self._nearest(text, count + len(itself)) if at not in itself]
            return [self.everything[at] for at in reversed(found[:count])]
        return [values for at, values in enumerate(self.everything) if at not in itself]

    def without(self, rows: Iterable[Data], key_columns: Sequence[str]) -> list[Example]:
        """Return the examples that are none of these rows."""
        theirs = {at for data in rows for at in self._places_of(data, None, key_columns)}
        return [row for at, row in enumerate(self._rows) if at not in theirs]

    def _places_of(self, data: Data, key: str | None, key_columns: Sequence[str]) -> set[int]:
        """Return the examples that are this row, by its key or by its text."""
        found = {*self._by_text.get(_loosely(self._text_of(data)), ()), *self._by_key.get(key or "", ())}
        for columns in {tuple(key_columns), *self._own_keys} - {()}:
            if columns not in self._places:
                self._places[columns] = _places_by(_key_in(row.values, columns) for row in self._rows)
            found.update(self._places[columns].get(_key_in(data, columns) or "", ()))
        return found


def is_of_examples(use: str) -> bool:
    """Whether one of a template's `uses` is filled in from its examples, and not from the row."""
    *outer, last = use.split(" > ")
    return _root(last) == NAME or (outer[:1] == [f"#{NAME}"] and ROOT not in last)


@lru_cache(maxsize=64)
def without_examples(template: Template) -> Template:
    """Return the template with a mark wherever it shows its examples."""
    for use in template.uses():
        last = use.rpartition(" > ")[2]
        if _root(last) == NAME and not last.startswith("^"):
            template = template.without(use, f"[{NAME}]\n")
    return template


def _root(name: str) -> str:
    return bare_name(name).partition(".")[0]


def _is_absent(value: Any) -> bool:
    return value is MISSING or value is None


def _loosely(text: str) -> str:
    """Return the text without case or spacing, and without the apostrophe that guards a cell of a CSV."""
    return " ".join(text.casefold().lstrip("'").split())


def _key_in(data: Data, columns: Sequence[str]) -> str | None:
    """Return a key that is the same whether a number has been through a CSV or a column of floats."""
    values = [data.get(name) for name in columns]
    return None if None in values else "\n".join(as_text(value).strip().removesuffix(".0") for value in values)


def _places_by(names: Iterable[str | None]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for at, name in enumerate(names):
        if name:
            places[name].append(at)
    return dict(places)
