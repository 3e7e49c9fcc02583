"""Sends deferred calls in batches, and collects them, so that no call is lost or paid for twice.

A submission is journalled before its batch is created. If its process dies in between, the batch is looked for among
those that the service lists. Where that cannot settle it, nothing is sent again until a person says so.
"""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data
from notebook_agent.base.wording import count
from notebook_agent.models import message_batches
from notebook_agent.models.endpoints import Endpoint
from notebook_agent.models.message_batches import Batches, Listed, Part, Trouble
from notebook_agent.models.planning import Plan
from notebook_agent.models.traffic import Traffic
from notebook_agent.store.database import Database
from notebook_agent.store.deferred_calls import DeferredCalls, Submission

_CLOCK_SKEW = 86_400.0
# How long the service may need to list a new batch.
_SETTLING_SECONDS, _SETTLING_BYTES_A_SECOND = 5.0, 2_000_000


class CallQueue:
    """For one pass over some runs. `defers` says whether new calls are queued. `again` is that person's word."""

    def __init__(
        self, database: Database, traffic: Traffic, patience: float, defers: bool, again: bool = False
    ) -> None:
        self._calls, self._traffic, self._patience = DeferredCalls(database), traffic, patience
        self.defers, self._again = defers, again
        self.trouble: Fault | None = None
        self._is_in_use = defers or self._calls.any()
        self._unsent: dict[str, Plan] = {}
        self._probes: dict[str, str] = {}  # For each step, the call that goes ahead as an ordinary one.
        self._checked: dict[str, Fault | None] = {}  # By submission.
        self._swept: set[Endpoint] = set()
        self._lock = threading.Lock()
        self._refused = self._calls.refused_schemas() if self._is_in_use else set()
        traffic.refused_schemas |= self._refused

    def holds(self, key: str) -> bool:
        return self._is_in_use and self._calls.find(key) is not None

    def is_probe(self, step: str, key: str, fresh: bool) -> bool:
        """Whether this is the step's first paid call, which is sent at once to try out the parameters.

        Bad ones would otherwise show only when the batch has ended.
        """
        if step not in self._probes and not fresh and self._calls.has_reply(key):
            return False
        return self._probes.setdefault(step, key) == key

    def release_reservations(self, endpoint: Endpoint) -> None:
        """Collect every batch that has ended, also one whose prompt has since been changed."""
        if not self._is_in_use:
            return
        with self._lock:
            if endpoint not in self._swept:
                self._swept.add(endpoint)
                batches = self._batches(endpoint)
                for name in self._calls.running(batches.account):
                    self._check_once(name, batches)

    def result(self, key: str, plan: Plan) -> Data | None:
        """Return the result of a deferred call, or None while it is queued.

        One that is unsent is noted for `submit`.
        """
        entry = self._calls.find(key)
        if entry and entry.submission and entry.result is None:
            with self._lock:
                self.trouble = self._check_once(entry.submission, self._batches(plan.endpoint)) or self.trouble
            entry = self._calls.find(key)
        if entry and entry.submission is None:
            self._unsent[key] = plan
        return entry.result if entry else None

    def _batches(self, endpoint: Endpoint) -> Batches:
        return Batches(endpoint, self._traffic.throttle(endpoint), self._patience)

    def _check_once(self, name: str, batches: Batches) -> Fault | None:
        if name not in self._checked:
            submission = self._calls.submission(name)
            self._checked[name] = (
                self._check(submission, batches) if submission and not submission.is_under_way else None
            )
        return self._checked[name]

    def _check(self, submission: Submission, batches: Batches) -> Fault | None:
        if submission.batch is None and submission.account != batches.account:
            return self._unless_told_to_repeat(submission, "the key or the server has changed since")
        try:
            if submission.batch is None:
                self._look_for(submission, batches)
            elif _has_ended(submission, submission.batch, batches, self._calls.now):
                self._keep(submission, batches.results(submission.batch))
                if missing := self._calls.uncollected(submission.id):
                    return self._unless_told_to_repeat_missing(submission, missing)
        except Trouble as trouble:
            if submission.batch and trouble.status != 404:
                return Fault(f"the queued rows could not be collected: {trouble}", next_step="Try again later")
            return self._unless_told_to_repeat(submission, str(trouble))
        return None

    def _unless_told_to_repeat(self, submission: Submission, why: str) -> Fault | None:
        if not self._again:
            return _in_doubt(submission, why)
        return self._repeat(submission)

    def _repeat(self, submission: Submission) -> Fault | None:
        if failure := self._calls.charge_repeat(submission.id):
            return failure.fault
        self._calls.withdraw(submission.id)
        return None

    def _unless_told_to_repeat_missing(self, submission: Submission, missing: int) -> Fault | None:
        """Return the fault for calls that a batch's results lack, or with `again` mark them unsent and return None.

        They are not sent again unasked, since they are paid for, and a download can be cut short.
        """
        if self._again:
            return self._repeat(submission)
        return Fault(
            f"the results of the batch {submission.batch} lack {count(missing, 'call')}",
            next_step="To fetch them, repeat the same command or call. If they never come, batch.resume(again=True) "
            "or --again sends those calls again",
        )

    def _look_for(self, submission: Submission, batches: Batches) -> None:
        """Look for the batch of a submission whose batch is not known, and mark its calls unsent if there is none.

        A batch has no label, so only its results can show that it is ours.
        """

        def candidates() -> list[Listed]:
            listed, known = batches.created_since(submission.at - _CLOCK_SKEW), self._calls.known_batches()
            return [batch for batch in listed if batch.size == submission.size and batch.id not in known]

        if self._adopt(submission, batches, candidates()):
            return
        time.sleep(_settling_seconds(submission))
        if not self._adopt(submission, batches, candidates()):
            self._calls.withdraw(submission.id)

    def _adopt(self, submission: Submission, batches: Batches, candidates: list[Listed]) -> bool:
        """Take the results of the candidate that is the submission's batch, if one has ended.

        False if none of them is that batch, or could turn out to be.
        """
        keys = self._calls.keys_of(submission.id)
        for batch in candidates:
            if batch.has_ended and (results := batches.results(batch.id)).keys() >= keys:
                self._calls.end_submission(submission.id, batch.id)
                self._keep(submission, results)
                return True
        return not all(batch.has_ended for batch in candidates)

    def _keep(self, submission: Submission, results: dict[str, Data]) -> None:
        tokens = {key: message_batches.tokens_of(result) for key, result in results.items()}
        self._calls.keep_results(submission.id, results, tokens)

    def submit(self) -> None:
        """Send the calls that this pass has found unsent."""
        refused = self._traffic.refused_schemas
        if self._is_in_use and not refused <= self._refused:
            self._calls.keep_refused_schemas(set(refused))
        by_endpoint: dict[Endpoint, list[tuple[str, Plan]]] = defaultdict(list)
        for key, plan in self._unsent.items():
            by_endpoint[plan.endpoint].append((key, plan))
        self._unsent = {}
        for endpoint, calls in by_endpoint.items():
            for part in message_batches.split((key, plan.params(plan.schema_key in refused)) for key, plan in calls):
                if not self._create(part, self._batches(endpoint)):
                    return

    def _create(self, part: Part, batches: Batches) -> bool:
        while (submission := self._calls.begin_submission(part.keys, part.bytes, batches.account)) is None:
            unsent = self._calls.unsent()
            part = Part([request for request in part.requests if request["custom_id"] in unsent], part.bytes)
            if not part.requests:
                return True
        batch = None
        try:
            batch = batches.create(part)
        except Trouble as trouble:
            if trouble.may_have_arrived:
                cause = f"it is not known whether the service took {count(submission.size, 'call')}: {trouble}"
                self.trouble = Fault(cause, next_step="Resume, which looks for them before it sends anything again")
            else:
                self._calls.withdraw(submission.id)
                advice = trouble.fault.next_step or "Mend that"
                self.trouble = Fault(f"the service took no batch: {trouble}", next_step=advice, can_retry=True)
        finally:
            self._calls.end_submission(submission.id, batch)
        return batch is not None


def _settling_seconds(submission: Submission) -> float:
    return _SETTLING_SECONDS + submission.bytes / _SETTLING_BYTES_A_SECOND


def _has_ended(submission: Submission, batch: str, batches: Batches, now: Callable[[], float]) -> bool:
    """Whether the batch has ended. The service may not know a new one yet, so that is asked about again."""
    while True:
        try:
            return batches.has_ended(batch)
        except Trouble as trouble:
            if trouble.status != 404 or not 0 <= now() - submission.at < _settling_seconds(submission):
                raise
        time.sleep(0.5)


def _in_doubt(submission: Submission, why: str) -> Fault:
    when, calls = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(submission.at)), count(submission.size, "call")
    what = f"the batch {submission.batch} of {calls} is not found" if submission.batch else None
    return Fault(
        f"{what or f'it is not known whether the service took {calls}'}, sent at {when} ({why})",
        next_step="Look for it in the provider's console, and check that the key is of the same workspace. To send "
        "those calls again, and perhaps pay twice, use batch.resume(again=True) or --again",
    )
