"""Imports jsonschema without the second or two that it takes beside JupyterLab.

JupyterLab installs rfc3987_syntax, which builds its parsers when it is imported, and jsonschema imports it for two
formats that we never check. Here that import waits until somebody does check one.
"""

from __future__ import annotations

import importlib
import sys
import threading
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_SLOW = "rfc3987_syntax"
_LOCK = threading.Lock()


def _is_valid_syntax(*args: Any, **named: Any) -> Any:
    return importlib.import_module(_SLOW).is_valid_syntax(*args, **named)


def jsonschema() -> Any:
    with _LOCK:
        if "jsonschema" in sys.modules or _SLOW in sys.modules or not find_spec(_SLOW):
            return importlib.import_module("jsonschema")
        sys.modules[_SLOW] = stand_in = ModuleType(_SLOW)
        vars(stand_in)["is_valid_syntax"] = _is_valid_syntax
        try:
            return importlib.import_module("jsonschema")
        finally:
            del sys.modules[_SLOW]
