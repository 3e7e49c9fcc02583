"""Serves the routes on loopback."""

from __future__ import annotations

import socket
import threading

import uvicorn
from starlette.applications import Starlette

from notebook_agent.errors import ProjectError


class Server:
    def __init__(self, app: Starlette, port: int) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise ProjectError(
                f"port {port} cannot be used: {error.strerror}.", next_step="Choose another with --port."
            ) from None
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none"))

    def run(self) -> None:
        self._server.run([self._socket])

    def run_in_background(self) -> None:
        threading.Thread(target=self.run, name="notebook-agent-http", daemon=True).start()
