"""Serves the routes on loopback, unless it is told otherwise."""

from __future__ import annotations

import socket
import threading

import uvicorn
from starlette.applications import Starlette

from notebook_agent.errors import ProjectError, UsageError


class Server:
    def __init__(self, app: Starlette, port: int, host: str = "127.0.0.1") -> None:
        if not 0 <= port <= 65535:
            raise UsageError(f"--port takes a number from 0 to 65535, not {port}.")
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise ProjectError(
                f"port {port} of {host} cannot be used: {error.strerror}.", next_step="Choose another with --port."
            ) from None
        # Each connection inherits it. Otherwise a body waits some 40 ms for the client to acknowledge its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none"))

    def run(self) -> None:
        self._server.run([self._socket])

    def run_in_background(self) -> None:
        threading.Thread(target=self.run, name="notebook-agent-http", daemon=True).start()
