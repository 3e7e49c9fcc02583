"""Whether the holder of a run's lease is still alive."""

from __future__ import annotations

import os
import socket
import sqlite3
import time
from contextlib import suppress
from functools import cache

HELD_HERE: set[str] = set()  # The tokens of the leases that this process holds.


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
            return holder in HELD_HERE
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


def driven_run(connection: sqlite3.Connection) -> str | None:
    rows = connection.execute("SELECT id, holder, host, pid, until FROM runs WHERE holder IS NOT NULL").fetchall()
    return next((str(run) for run, *lease in rows if is_alive(*lease)), None)
