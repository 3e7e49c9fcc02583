"""Sends work that may be repeated to the user's executor or Dask client."""

from __future__ import annotations

import pickle
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

from notebook_agent.errors import UsageError

T = TypeVar("T")
_PICKLING = threading.Lock()


class WorkerTrouble(Exception):
    """The work could not be sent, or its worker was lost."""


def _unpack_and_call(payload: bytes) -> Any:
    call, args = pickle.loads(payload)
    return call(*args)


class Workers:
    def __init__(self, executor: Any, modules: tuple[str, ...]) -> None:
        self._is_dask = hasattr(executor, "get_executor") and hasattr(executor, "submit")
        if not self._is_dask and not isinstance(executor, Executor):
            raise UsageError(f"executor takes a concurrent.futures.Executor or a Dask client, not {executor!r}.")
        self._executor, self._modules = executor, modules

    def call(self, call: Callable[..., T], *args: Any) -> T:
        try:
            if isinstance(self._executor, ThreadPoolExecutor):
                return self._executor.submit(call, *args).result()
            # Dask would merge two tasks with equal arguments, unless they are called impure.
            options = {"pure": False} if self._is_dask else {}
            return self._executor.submit(_unpack_and_call, self._pack(call, args), **options).result()  # type: ignore[no-any-return]
        except Exception as error:
            raise WorkerTrouble(f"{type(error).__name__}: {error}") from None

    def _pack(self, call: Callable[..., Any], args: tuple[Any, ...]) -> bytes:
        """Pickle a function and its arguments for a worker.

        Functions from cells and from the project's modules travel as code, since workers cannot import them.
        """
        import cloudpickle

        with _PICKLING:
            known = cloudpickle.list_registry_pickle_by_value()
            ours = [sys.modules[name] for name in self._modules if name in sys.modules and name not in known]
            for module in ours:
                cloudpickle.register_pickle_by_value(module)
            try:
                return bytes(cloudpickle.dumps((call, args)))
            finally:
                for module in ours:
                    cloudpickle.unregister_pickle_by_value(module)
