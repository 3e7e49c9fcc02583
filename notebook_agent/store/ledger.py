"""The day's budget, shared by every run: reserved before a call and settled after it."""

from __future__ import annotations

import sqlite3
import time

from notebook_agent.base.values import Data
from notebook_agent.engine.requests import Failure
from notebook_agent.store import leases


class Wait(Failure):
    """Another run's effect is in flight, and its end decides this one. It is the failure if waiting does not help."""


def over_budget(name: str, limit: float, used: float, needed: float) -> Failure:
    def amount(number: float) -> str:
        return f"${number:,.4f}" if name.endswith("cost") else f"{number:,.0f} tokens"

    later = ", or wait for the next day (UTC)" if "day" in name else ""
    return Failure(
        f"budgets.{name} allows {amount(limit)}; {amount(used)} used, and this call may take {amount(needed)}. "
        f"Raise the budget or lower max_tokens{later}; then resume",
        "budget",
    )


def reserve(connection: sqlite3.Connection, run: str, wanted: Data) -> Failure | None:
    settle(connection, run, {"unmetered": True})  # An attempt that was killed may have been billed.
    day = time.strftime("%Y-%m-%d", time.gmtime())
    if wanted["limits"]:
        for (other,) in connection.execute("SELECT run FROM reservations").fetchall():
            if not leases.is_driven(connection, other):
                settle(connection, other, {"unmetered": True})
        spent = connection.execute("SELECT total(tokens), total(cost) FROM days WHERE day = ?", (day,)).fetchone()
        held = connection.execute(
            "SELECT total(tokens), total(cost) FROM reservations WHERE day = ?", (day,)
        ).fetchone()
        for at, unit in enumerate(("tokens", "cost")):
            limit = wanted["limits"].get(name := f"per_day_{unit}")
            if limit is not None and spent[at] + held[at] + wanted[unit] > limit:
                failure = over_budget(name, limit, spent[at], wanted[unit])
                return failure if spent[at] + wanted[unit] > limit else Wait(*failure)
    connection.execute("INSERT INTO reservations VALUES (?, ?, ?, ?)", (run, day, wanted["tokens"], wanted["cost"]))
    return None


def settle(connection: sqlite3.Connection, run: str, meter: Data) -> None:
    row = connection.execute("SELECT day, tokens, cost FROM reservations WHERE run = ?", (run,)).fetchone()
    if row is None:
        return
    day, tokens, cost = row
    if not meter.get("unmetered"):
        tokens, cost = meter.get("input_tokens", 0) + meter.get("output_tokens", 0), meter.get("cost") or 0.0
    else:
        connection.execute("UPDATE runs SET cost = NULL WHERE id = ?", (run,))
    connection.execute("DELETE FROM reservations WHERE run = ?", (run,))
    connection.execute(
        "INSERT INTO days VALUES (?, ?, ?) "
        "ON CONFLICT (day) DO UPDATE SET tokens = tokens + excluded.tokens, cost = cost + excluded.cost",
        (day, tokens, cost),
    )
