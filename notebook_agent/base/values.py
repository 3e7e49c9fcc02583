"""What run data may hold, and how such values are copied, compared and shown."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from notebook_agent.base import file_value, limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_value import FILE_KEY, File
from notebook_agent.base.wording import shorten

Data = dict[str, Any]
FRAME_KEY = "$frame"
MISSING: Any = type("Missing", (), {"__repr__": lambda _: "missing"})()
_BRACKETS = re.compile(r"""\[(["']?)([^][]+?)\1\]""")
_ATOMS = frozenset({str, int, bool, type(None)})


class Frame:
    """A DataFrame inside run data. It is held as JSON, so it cannot change and needs no pickle."""

    def __init__(self, body: Data) -> None:
        self.body = body
        self._digest = ""

    @property
    def digest(self) -> str:
        self._digest = self._digest or digest(self.body)
        return self._digest

    @cached_property
    def files(self) -> list[File]:
        return files_in([column["values"] for column in self.body["data"] if column["dtype"] == "object"])

    def to_pandas(self) -> Any:
        from notebook_agent.base import frames

        return frames.decode(self.body)

    def records(self) -> list[Data]:
        """A dict for each row, with the levels of the index that have a name."""
        from notebook_agent.base import frames

        return list(clean(frames.records(self.to_pandas())))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frame) and (self.digest == other.digest or same(self.body, other.body))

    def __repr__(self) -> str:
        table = self.to_pandas()
        head = shorten(table.iloc[:5, :12].to_csv(lineterminator="\n").rstrip(), 600)
        return f"DataFrame, {len(table):,} rows × {table.shape[1]} columns\n{head}" + ("\n…" if len(table) > 5 else "")


def clean(value: Any, path: str = "", depth: int = 0) -> Any:
    """A private copy of `value` that holds only JSON values, frames and files that can be read."""
    kind = type(value)
    if kind in _ATOMS or kind is Frame:
        return value
    if isinstance(value, File):
        if error := value.error:
            raise Unfit(f"{path or 'the value'} cannot be used: {error}")
        return value
    if depth > limits.NESTING:
        raise Unfit(f"{shorten(path, 60)} is nested deeper than the limit of {limits.NESTING} levels, or holds itself")
    if kind is dict or isinstance(value, Mapping):
        copy = {}
        for key, item in value.items():
            name = key if type(key) is str else _key(key, path)
            if name == FRAME_KEY or name in copy or (name == FILE_KEY and file_value.is_reference(item)):
                raise Unfit(f'the key "{name}" in {path or "the value"} is reserved or appears twice. Rename it')
            copy[name] = item if type(item) in _ATOMS else clean(item, f"{path}.{name}" if path else name, depth + 1)
        return copy
    if isinstance(value, list | tuple):
        return [item if type(item) in _ATOMS else clean(item, f"{path}.{n}", depth + 1) for n, item in enumerate(value)]
    if isinstance(value, float):
        if math.isinf(value):
            raise Unfit(f"{path or 'the value'} is infinite, which JSON cannot hold. Use None or a finite number")
        return None if math.isnan(value) else float(value)
    return _convert(value, path or "the value", depth)


def _key(key: Any, path: str) -> str:
    name = clean(key, f"a key of {path or 'the value'}")
    if not isinstance(name, str | int):
        raise Unfit(f"{path or 'the value'} has the key {key!r}. Keys must be text")
    return str(name)


def _convert(value: Any, path: str, depth: int) -> Any:
    import dataclasses
    import datetime
    import decimal
    import enum
    import pathlib
    import uuid

    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.DataFrame):
            from notebook_agent.base import frames

            return Frame(frames.encode(value, path, clean))
        if isinstance(value, pandas.Period | pandas.Interval):
            return str(value)
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic):
        if isinstance(value, numpy.datetime64 | numpy.timedelta64):
            return None if numpy.isnat(value) else str(value)
        return clean(float(value) if isinstance(value, numpy.floating) else value.item(), path)
    if isinstance(value, enum.Enum):
        return clean(value.value, path)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return None if value.is_nan() else str(value)
    if isinstance(value, str | datetime.timedelta | uuid.UUID | pathlib.PurePath):
        return str(value)
    if isinstance(value, int):
        return int(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return clean({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, path, depth)
    if (pydantic := sys.modules.get("pydantic")) and isinstance(value, pydantic.BaseModel):
        try:
            dumped = value.model_dump(mode="json")
        except ValueError as error:
            raise Unfit(f"{path} is a {type(value).__name__} that pydantic cannot write as JSON ({error})") from None
        return clean(dumped, path, depth)
    if isinstance(value, bytes | bytearray | memoryview):
        raise Unfit(f"{path} is raw bytes, which run data cannot hold. Use na.File(path), or na.File(bytes, name=…)")
    raise Unfit(
        f"{path} is a {type(value).__name__}, but run data holds only JSON values, DataFrames and files. "
        "Convert it to a dict, a list, text or a number"
    )


def thaw(value: Any) -> Any:
    """A copy for user code, with frames as DataFrames."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _ATOMS else thaw(item) for key, item in value.items()}
    if kind is list:
        return [item if type(item) in _ATOMS else thaw(item) for item in value]
    return value.to_pandas() if kind is Frame else value


def files_in(value: Any) -> list[File]:
    """Each file anywhere in the value, in order."""
    kind = type(value)
    if kind is dict or kind is list:
        items = value.values() if kind is dict else value
        return [file for item in items if type(item) not in _ATOMS for file in files_in(item)]
    return [value] if isinstance(value, File) else value.files if kind is Frame else []


def revive(value: Any, depth: int = 0) -> Any:
    """Turn the stored frames and files in freshly parsed JSON back into what they were."""
    if depth > limits.NESTING + 10:  # Room for the envelope that a file puts around the deepest allowed value.
        raise RecursionError
    if type(value) is list:
        return [item if type(item) in _ATOMS else revive(item, depth + 1) for item in value]
    if type(value) is not dict:
        return value
    if file_value.is_reference(value.get(FILE_KEY)):
        return file_value.referred_to(value[FILE_KEY])
    if FRAME_KEY not in value:
        return {key: item if type(item) in _ATOMS else revive(item, depth + 1) for key, item in value.items()}
    frame = Frame(revive(value[FRAME_KEY]))
    frame.to_pandas()
    return frame


def dumps(value: Any, indent: int | None = None, sort_keys: bool = False) -> str:
    """JSON for a file: frames are written whole, and files as references."""
    return json.dumps(value, ensure_ascii=False, indent=indent, sort_keys=sort_keys, default=_spelt)


def _spelt(value: Frame | File) -> Data:
    return {FILE_KEY: file_value.reference(value)} if isinstance(value, File) else {FRAME_KEY: value.body}


def _by_content(value: Frame | File) -> Data:
    return {FILE_KEY: file_value.identity(value)} if isinstance(value, File) else {FRAME_KEY: value.digest}


def preview(value: Any, indent: int | None = None) -> str:
    """JSON for a person: frames are cut short."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=repr)


_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_by_content)
_FOR_MODELS = json.JSONEncoder(ensure_ascii=False, default=lambda frame: as_text(frame))


def digest(value: Any) -> str:
    import hashlib

    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:32]


def untyped(value: Any) -> Any:
    """The value with 7, 7.0 and "7" made one. Which of them a cell becomes depends on the other cells of its column."""
    if type(value) is dict:
        return {key: untyped(item) for key, item in value.items()}
    if type(value) is list:
        return [untyped(item) for item in value]
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value) if type(value) in (int, float) else value


def as_text(value: Any) -> str:
    """The value as a model reads it: text as it is, frames as CSV, files as labels and the rest as JSON."""
    if type(value) is str:
        return value
    if isinstance(value, File):
        return file_value.label(value)
    if type(value) is Frame:
        table = value.to_pandas()
        labelled = any(table.index.names) or table.index.dtype.kind not in "iu"
        return str(table.to_csv(index=labelled, lineterminator="\n"))
    return _FOR_MODELS.encode(value)


def same(a: Any, b: Any) -> bool:
    """Equality as JSON means it: 1 is not true."""
    if a is b:
        return True
    if isinstance(a, dict):
        if not isinstance(b, dict) or a.keys() != b.keys():
            return False
        for key, item in a.items():
            if not same(item, b[key]):
                return False
        return True
    if isinstance(a, list):
        return isinstance(b, list) and len(a) == len(b) and all(map(same, a, b))
    return bool(a == b) and (type(a) is bool) == (type(b) is bool)


def lookup(value: Any, path: str) -> Any:
    """Follow a dotted path, or return MISSING. A key may itself hold dots.

    A field wins over such a key, so a run's own `ai_output` wins over an input column "ai_output.reply".
    """
    if isinstance(value, File):
        return file_value.field(value, path) if path in file_value.TEMPLATE_FIELDS else MISSING
    if isinstance(value, list):
        head, dot, rest = path.partition(".")
        if not (head.isascii() and head.isdigit() and len(head) < 10 and int(head) < len(value)):
            return MISSING
        return lookup(value[int(head)], rest) if dot else value[int(head)]
    if isinstance(value, dict):
        at = path.find(".")
        while at >= 0:
            if path[:at] in value and (found := lookup(value[path[:at]], path[at + 1 :])) is not MISSING:
                return found
            at = path.find(".", at + 1)
        if path in value:
            return value[path]
        if "[" in path and dotted(path) != path:
            return lookup(value, dotted(path))
    return MISSING


def dotted(path: str) -> str:
    """`a.b.0` for `a["b"][0]`, as a condition would write it."""
    return _BRACKETS.sub(r".\2", path)


def alike(a: Any, b: Any) -> bool:
    """Equality as a test means it: floats count to 12 significant digits."""
    return same(a, b) or not differences(a, b)


def _is_close(a: Any, b: Any) -> bool:
    if not {type(a), type(b)} <= {int, float} or max(abs(a), abs(b)) > sys.float_info.max:
        return False
    if type(a) is type(b) is int or (a % 1 == b % 1 == 0 and abs(a) <= 2**53):
        return False  # A long id is a float in a column that has gaps, and each of its digits counts.
    # Two neighbours can lie on either side of a rounding.
    return f"{a:.12g}" == f"{b:.12g}" or math.isclose(a, b, rel_tol=1e-13)


def differences(old: Any, new: Any, path: str = "") -> list[tuple[str, Any, Any]]:
    """The innermost places where two values are not `alike`, as (dotted path, old, new)."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(key, old.get(key, MISSING), new.get(key, MISSING)) for key in old | new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = [(str(n), a, b) for n, (a, b) in enumerate(zip(old, new, strict=True))]
    elif isinstance(old, Frame) and isinstance(new, Frame):
        return [] if alike(old.body, new.body) else [(path, old, new)]
    else:
        return [] if same(old, new) or _is_close(old, new) else [(path, old, new)]
    return [found for key, a, b in pairs for found in differences(a, b, f"{path}.{key}" if path else key)]


def brief(value: Any, most: int = 300) -> str:
    return "missing" if value is MISSING else shorten(preview(value), most)


def contrast(actual: Any, expected: Any) -> str:
    """'3, expected 4', showing the part where long values differ."""
    if isinstance(actual, Frame) and isinstance(expected, Frame) and not alike(actual, expected):
        path, got, wanted = differences(actual.body, expected.body)[0]
        return f"a DataFrame whose {path} is {contrast(got, wanted)}"
    if actual is MISSING or expected is MISSING:
        return f"{brief(actual)}, expected {'nothing there' if expected is MISSING else brief(expected)}"
    a, b = preview(actual), preview(expected)
    common = next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    if common > 200:
        a, b = "…" + a[common - 60 :], "…" + b[common - 60 :]
    return f"{shorten(a, 300)}, expected {shorten(b, 300)}"
