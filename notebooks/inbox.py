"""The actions of the morning pipeline. The mailbox is a CSV file, and mail goes out as in shop.py."""

import csv
from datetime import date
from pathlib import Path
from typing import Any

from shop import send_mail

import notebook_agent as na

OWNER = "owner@tea.example"


@na.action(effect="read")
def fetch_emails(day: str) -> dict[str, Any]:
    wanted = date.fromisoformat(day).isoformat()  # A mistyped day is an error, and not an empty inbox.
    with Path(__file__).with_name("inbox.csv").open(encoding="utf-8", newline="") as mailbox:
        return {"emails": [email for email in csv.DictReader(mailbox) if email["day"] == wanted]}


@na.action
def send_answer(email: str, subject: str, ai_output: dict[str, Any]) -> dict[str, Any]:
    send_mail(email, f"Re: {subject}", ai_output["reply"])
    return {"sent": True}


@na.action(effect="pure")
def write_digest(replies: list[dict[str, Any]]) -> dict[str, Any]:
    lines = [f"Answered {sum(reply['status'] == 'completed' for reply in replies)} of {len(replies)}."]
    for reply in replies:
        outcome = "answered" if reply["status"] == "completed" else reply["status"]
        lines.append(f"{outcome}: {reply['data']['subject']} ({reply['data']['email']})")
    return {"digest": "\n".join(lines)}


@na.action
def send_digest(day: str, digest: str) -> dict[str, Any]:
    send_mail(OWNER, f"The inbox of {day}", digest)
    return {"digest_sent": True}
