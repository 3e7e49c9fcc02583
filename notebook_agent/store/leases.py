"""Who is driving a run, and whether they are still alive."""

from __future__ import annotations

import os
import socket
import sqlite3
import threading
import time
from contextlib import suppress
from functools import cache

from notebook_agent.errors import StoreError
from notebook_agent.store.database import Database

SECONDS = 60.0
_held: dict[str, tuple[Database, str]] = {}
_starting = threading.Lock()
_renewer: threading.Thread | None = None


@cache
def host() -> str:
    """Containers can share a host name and still number their processes apart."""
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def is_alive(holder: str | None, where: str | None, pid: int, until: float) -> bool:
    if holder is None:
        return False
    if where == host():
        if pid == os.getpid():
            return holder in _held
        if os.name == "posix" and not _is_running(pid):
            return False
    return until > time.time()


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except OSError:
        pass
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as status:
        return status.read().rpartition(b")")[2].split()[:1] != [b"Z"]  # Killed, and not yet collected.
    return True


def is_driven(connection: sqlite3.Connection, run: str) -> bool:
    row = connection.execute("SELECT holder, host, pid, until FROM runs WHERE id = ?", (run,)).fetchone()
    return bool(row) and is_alive(*row)


def keep(token: str, database: Database, run: str) -> None:
    """Renew this lease in the background until it is dropped, however long one effect takes."""
    global _renewer
    with _starting:
        _held[token] = database, run
        if _renewer is None or not _renewer.is_alive():
            _renewer = threading.Thread(target=_renew, name="notebook-agent-leases", daemon=True)
            _renewer.start()


def drop(token: str) -> None:
    _held.pop(token, None)


def _renew() -> None:
    while True:
        time.sleep(SECONDS / 4)
        held = _held.copy()
        for database in {database for database, _ in held.values()}:
            rows = [(time.time() + SECONDS, run, token) for token, (of, run) in held.items() if of is database]
            with suppress(StoreError):  # The driver meets the same trouble at its next write, and reports it.
                query = "UPDATE runs SET until = ? WHERE id = ? AND holder = ?"
                database.write(lambda connection: connection.executemany(query, rows).rowcount)  # noqa: B023
