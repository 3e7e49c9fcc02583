"""A copy of the example project whose model and mail server are on loopback."""

from __future__ import annotations

import shutil
import socket
import sqlite3
from contextlib import closing
from email import message_from_bytes
from email.message import Message
from pathlib import Path
from typing import Any

from aiosmtpd.controller import Controller

REPOSITORY = Path(__file__).parents[2]
TICKET = {"ticket_id": "T-1", "email": "orders@cafe.example", "text": "Our tea is late."}


def copy_example(folder: Path) -> Path:
    litter = shutil.ignore_patterns("crm.db", "__pycache__", ".*")
    shutil.copytree(REPOSITORY / "notebooks", folder, ignore=litter, dirs_exist_ok=True)
    for name in ("fixtures", "evals"):
        shutil.copytree(REPOSITORY / name, folder / name)
    return folder


def crm_rows(folder: Path, table: str = "tickets") -> list[Any]:
    with closing(sqlite3.connect(folder / "crm.db", timeout=30)) as connection:
        exists = connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchone()
        return connection.execute(f"SELECT * FROM {table}").fetchall() if exists else []


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Mailbox:
    def __init__(self) -> None:
        self.mails: list[Message] = []
        self._controller = Controller(
            self, hostname="127.0.0.1", port=free_port(), server_hostname="mail.example", ready_timeout=30
        )
        self._controller.start()

    def environment(self) -> dict[str, str]:
        return {"SHOP_SMTP_HOST": "127.0.0.1", "SHOP_SMTP_PORT": str(self._controller.port)}

    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        self.mails.append(message_from_bytes(envelope.content))
        return "250 OK"

    def stop(self) -> None:
        self._controller.stop()
