"""The actions of the support pipeline. The CRM is a SQLite file, and mail goes out by SMTP."""

import os
import smtplib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from email.message import EmailMessage
from pathlib import Path
from typing import Any

import notebook_agent as na

SCHEMA = """
CREATE TABLE IF NOT EXISTS customers (email TEXT PRIMARY KEY, name TEXT, plan TEXT, takes_email INTEGER);
CREATE TABLE IF NOT EXISTS tickets (ticket_id TEXT, email TEXT, urgency INTEGER, reply TEXT);
INSERT OR IGNORE INTO customers VALUES
    ('orders@cafe.example', 'Corner Cafe', 'wholesale', 1), ('desk@hotel.example', 'Harbour Hotel', 'standard', 0);
"""


@contextmanager
def crm() -> Iterator[sqlite3.Connection]:
    path = os.environ.get("SHOP_CRM") or Path(__file__).with_name("crm.db")
    with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
        connection.executescript(SCHEMA)
        yield connection


@na.action(effect="read")
def find_customer(email: str) -> dict[str, Any]:
    with crm() as connection:
        row = connection.execute("SELECT name, plan, takes_email FROM customers WHERE email = ?", (email,)).fetchone()
    if row is None:
        raise LookupError(f"no customer has the address {email}")
    return {"name": row[0], "plan": row[1], "takes_email": bool(row[2])}


@na.action
def log_ticket(ticket_id: str, email: str, ai_output: dict[str, Any]) -> dict[str, Any]:
    with crm() as connection:
        ticket = ticket_id, email, ai_output["urgency"], ai_output["body"]
        return {"crm_row": connection.execute("INSERT INTO tickets VALUES (?, ?, ?, ?)", ticket).lastrowid}


def send_mail(to: str, subject: str, body: str) -> None:
    message = EmailMessage()
    message["From"], message["To"] = "help@tea.example", to
    message["Subject"] = " ".join(subject.split())
    message.set_content(body)
    host, port = os.environ.get("SHOP_SMTP_HOST", "127.0.0.1"), int(os.environ.get("SHOP_SMTP_PORT", "8025"))
    with smtplib.SMTP(host, port, local_hostname="tea.example", timeout=30) as server:
        server.send_message(message)


@na.action
def send_reply(email: str, ai_output: dict[str, Any]) -> dict[str, Any]:
    send_mail(email, ai_output["subject"], ai_output["body"])
    return {"sent": True}
