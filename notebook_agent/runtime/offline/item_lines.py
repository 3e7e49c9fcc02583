"""The fixture of an `each` step: a line for each item, in the shape of a saved row."""

from __future__ import annotations

from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.engine.requests import Item
from notebook_agent.errors import Place
from notebook_agent.runtime.offline import entries
from notebook_agent.runtime.offline.folders import SPECIAL_FILES, Raw, RawCase, row_case

INSIDE = "/"  # Between an `each` step and a step of its child. No name of a step or a case holds it.


def rows(raw: Raw, group: str = "") -> list[RawCase]:
    fields = Fields(raw.value, "", entries.FixturePlace(raw.label))
    fields.only(("items",), entries.COMMENTS)
    if not isinstance(lines := fields.given.get("items"), list):
        raise fields.fault(None, '"items" must be a list.', next_step='Write {"items": [{"fixtures": {…}}, …]}.')
    return [row_case(line, Place(f"{raw.label}, item {n}"), group) for n, line in enumerate(lines, 1)]


def files_of(line: Data) -> Data:
    """The line as the files of a scenario, by their names."""
    return (line.get("fixtures") or {}) | {file: line[part] for file, part in SPECIAL_FILES.items() if part in line}


def with_files(line: Data, files: Data) -> Data:
    fixtures = {name: value for name, value in files.items() if name not in SPECIAL_FILES}
    changed = {"fixtures": fixtures} if fixtures or "fixtures" in line else {}
    return line | changed | {part: files[file] for file, part in SPECIAL_FILES.items() if file in files}


def for_item(line: Data, item: Item) -> Data:
    """The line with the item's key and input, where it states any."""
    stated: dict[str, Any] = {"input": item.data} if "input" in line else {}
    if item.has_key and line.get("key") is not None and str(line["key"]) != item.key:
        stated["key"] = item.key
    return line | stated
