"""What the day's calls have spent and reserved. A call is reserved before it is sent, and settled after it."""

from __future__ import annotations

import sqlite3
import time

from notebook_agent.engine import budgets
from notebook_agent.engine.event_fields import Meter, Reservation
from notebook_agent.engine.requests import Failure
from notebook_agent.store import families, liveness

UNKNOWN = Meter(unmetered=True)
PART = "/"  # A run with several calls in flight names each reservation RUN/N.


def today() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime())


def reserve(connection: sqlite3.Connection, run: str, wanted: Reservation) -> Failure | None:
    settle(connection, run, UNKNOWN)  # An attempt that was killed may have been billed.
    if failure := _family_refusal(connection, run, wanted) or refusal(connection, wanted):
        return failure
    connection.execute("INSERT INTO reservations VALUES (?, ?, ?, ?)", (run, today(), wanted.tokens, wanted.cost))
    return None


def refusal(connection: sqlite3.Connection, wanted: Reservation) -> Failure | None:
    if wanted.day_tokens is None and wanted.day_cost is None:
        return None
    _settle_abandoned(connection)
    return budgets.for_day(wanted, _total(connection, "days", today()), _total(connection, "reservations", today()))


def _family_refusal(connection: sqlite3.Connection, run: str, wanted: Reservation) -> Failure | None:
    if (wanted.run_tokens is None and wanted.run_cost is None) or not (above := families.ancestors(connection, run)):
        return None
    _settle_abandoned(connection)
    in_flight = connection.execute("SELECT run, tokens, cost FROM reservations").fetchall()
    ours = [row for row in in_flight if above[-1] in families.ancestors(connection, row[0])]
    reserved = budgets.Amount(sum(row[1] for row in ours), sum(row[2] for row in ours))
    return budgets.for_family(wanted, families.spent(connection, above[-1]), reserved)


def _settle_abandoned(connection: sqlite3.Connection) -> None:
    for (other,) in connection.execute("SELECT run FROM reservations").fetchall():
        if not liveness.is_driven(connection, other.partition(PART)[0]):
            settle(connection, other, UNKNOWN)


def _total(connection: sqlite3.Connection, table: str, day: str) -> budgets.Amount:
    query = f"SELECT total(tokens), total(cost) FROM {table} WHERE day = ?"
    return budgets.Amount(*connection.execute(query, (day,)).fetchone())


def settle(connection: sqlite3.Connection, run: str, meter: Meter) -> None:
    row = connection.execute("SELECT day, tokens, cost FROM reservations WHERE run = ?", (run,)).fetchone()
    if row is None:
        return
    day, tokens, cost = row
    if meter.unmetered:
        connection.execute("UPDATE runs SET cost = NULL WHERE id = ?", (run,))
    else:
        tokens, cost = meter.tokens, meter.cost or 0.0
    connection.execute("DELETE FROM reservations WHERE run = ?", (run,))
    charge(connection, day, amount := budgets.Amount(tokens, cost))
    families.charge(connection, run, amount)


def charge(connection: sqlite3.Connection, day: str, amount: budgets.Amount) -> None:
    connection.execute(
        "INSERT INTO days VALUES (?, ?, ?) "
        "ON CONFLICT (day) DO UPDATE SET tokens = tokens + excluded.tokens, cost = cost + excluded.cost",
        (day, *amount),
    )


def add_to_run(connection: sqlite3.Connection, run: str, meter: Meter) -> None:
    """An unknown cost makes the run's cost unknown."""
    connection.execute(
        "UPDATE runs SET input_tokens = input_tokens + ?, output_tokens = output_tokens + ?, cost = cost + ? "
        "WHERE id = ?",
        (meter.input_tokens or 0, meter.output_tokens or 0, meter.cost, run),
    )
