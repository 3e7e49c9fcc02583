"""A real PostgreSQL server of our own, on a free loopback port. Tests share one, and scripts can start theirs.

with Server() as server:
    url = server.new_database()
"""

import atexit
import importlib.util
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

USER, PASSWORD = "analyst", "password-for-tests"
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "max_connections": "300",
    "shared_buffers": "64MB",
    "password_encryption": "md5",  # SCRAM takes milliseconds for each connection.
}


def programs():
    """The folder of the newest server that Debian's package has installed, or of the one on the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = found[-1] if found else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


def why_missing():
    if not importlib.util.find_spec("psycopg"):
        return "psycopg is not installed: pip install -e '.[postgres]'"
    return None if programs() else "PostgreSQL is not installed: apt-get install postgresql"


class Server:
    """Unless it `is_durable`, it does not wait for the disk. It still loses nothing when only it is killed."""

    def __init__(self, is_durable=False, **settings):
        self._settings = _SETTINGS | {"fsync": "on" if is_durable else "off"} | settings
        self._numbers, self._process, self._owner = itertools.count(1), None, os.getpid()
        self._home = Path(tempfile.mkdtemp(prefix="postgres-"))
        self.data, self.log = self._home / "data", self._home / "log"
        self._as = {"cwd": self._home, "stdin": subprocess.DEVNULL}
        (self._home / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._home, self._home / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        atexit.register(self.close)
        flags = f"--username={USER} --pwfile=password --auth=md5 --encoding=UTF8 --locale=C --no-sync".split()
        made = subprocess.run([programs() / "initdb", *flags, self.data], capture_output=True, timeout=120, **self._as)
        assert made.returncode == 0, made.stderr.decode()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def url(self, database="postgres", port=None):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def connect(self, url=None):
        import psycopg

        return psycopg.connect(url or self.url(), autocommit=True, connect_timeout=10)

    def execute(self, statement, url=None):
        """Run it as an administrator would, and return its rows."""
        with self.connect(url) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_database(self, options=""):
        """Return the URL of an empty database."""
        name = f"store_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE IF EXISTS {url.rpartition('/')[2]} WITH (FORCE)")

    def files_holding(self, text, url):
        """The files of that database that have this text in their bytes. Of the catalog, only the statistics count."""
        self.execute("CHECKPOINT")
        ((number,),) = self.execute("SELECT oid FROM pg_database WHERE datname = current_database()", url)
        query = "SELECT pg_relation_filenode(oid)::text FROM pg_class WHERE oid < 16384 AND oid NOT IN (2619, 2840)"
        catalog = {name for (name,) in self.execute(query, url)}  # 2619 is pg_statistic, and 2840 its long values.
        files = [path for path in (self.data / "base" / str(number)).glob("[0-9]*") if path.name not in catalog]
        return [path.name for path in files if text.encode() in path.read_bytes()]

    def start(self):
        import psycopg

        if self._process:
            return
        flags = [f"--{name}={value}" for name, value in self._settings.items()]
        command = [programs() / "postgres", "-D", self.data, "-p", str(self.port), *flags]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as)
        deadline = time.monotonic() + 60
        while True:
            try:
                return self.connect().close()
            except psycopg.OperationalError:
                assert self._process.poll() is None and time.monotonic() < deadline, self.log.read_text()
                time.sleep(0.05)

    def stop(self, crash=True):
        """Stop it. After a `crash`, it has to recover from its write-ahead log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait(60)
            self._process = None

    def restart(self, crash=True):
        self.stop(crash)
        self.start()

    def close(self):
        if os.getpid() == self._owner:
            self.stop()
            shutil.rmtree(self._home, ignore_errors=True)


@cache
def _session_server():
    return Server()


def close_shared():
    if _session_server.cache_info().currsize:
        _session_server().close()


def shared():
    """The server of this test session, running. Skips the test where there can be none."""
    import pytest

    if reason := why_missing():
        pytest.skip(reason)
    _session_server().start()
    return _session_server()
