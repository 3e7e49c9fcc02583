"""The two safety rules. A record is a pipeline and a key.

1. A record makes each write once: `writes.py`, and across records `once.py`.
2. A write that a request has stood before happens only as it was approved: `approvals.py`, and `quorum.py`.

Start at `admission.py`, which every write passes, and `record.py`, which holds what the rules know of earlier runs.
`keys.py`, `equality.py` and `seals.py` say when two keys or values are the same, and `recognition.py` finds a record
again under a new key. `rows.py` chooses the run for a row, and `notices.py` what a request tells.
"""
