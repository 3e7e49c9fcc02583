"""Brings a store to format 5, in which each copy names the run that it goes with, and labels have a table."""

from __future__ import annotations

from contextlib import suppress

from notebook_agent.engine.events import Replied, ReplyRejected, Spoke
from notebook_agent.errors import StoreError
from notebook_agent.store import claims, codec, event_log, labels, payloads
from notebook_agent.store.transaction import Transaction


def run(transaction: Transaction) -> None:
    query = (
        "SELECT run, json_extract(body, '$.reuse_key') FROM events "
        "WHERE kind = 'model_call_began' AND json_valid(body) ORDER BY at"
    )
    calls = transaction.read(query)
    transaction.execute_many("UPDATE replies SET run = ? WHERE key = ?", calls)
    transaction.execute_many("UPDATE deferred_calls SET run = ? WHERE key = ?", calls)
    _name_replies_of_release_1(transaction)
    transaction.execute("DELETE FROM deferred_calls WHERE run IS NULL")  # Their runs have been erased.
    claims.salt_those_of_erased_runs(transaction)
    for (run_id,) in transaction.read("SELECT DISTINCT run FROM events WHERE kind IN ('decided', 'labelled')"):
        with suppress(StoreError):  # A damaged run stops only whoever opens it.
            labels.keep_of_run(transaction, event_log.state_of(transaction, run_id))


def _name_replies_of_release_1(transaction: Transaction) -> None:
    """Give these replies their runs, whose events have no reuse key. A reply is known by its text and its duration."""
    unnamed = {}
    for key, body in transaction.read("SELECT key, body FROM replies WHERE run IS NULL"):
        with suppress(StoreError, *codec.MALFORMED):
            reply = codec.decode_reply(payloads.Unpacker(transaction).unpack(body))
            unnamed[reply.text, reply.meter.seconds] = key
    named = []
    for (run_id,) in transaction.read("SELECT id FROM runs WHERE predates_receipts") if unnamed else ():
        with suppress(StoreError):
            for event in event_log.EventLog(transaction, run_id).fetch():
                if not isinstance(event, Replied | ReplyRejected | Spoke):
                    continue
                if key := unnamed.pop((event.text, event.meter.seconds), None):
                    named.append((run_id, key))
    transaction.execute_many("UPDATE replies SET run = ? WHERE key = ?", named)
