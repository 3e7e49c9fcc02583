"""The model server's Message Batches. A batch ends when the test says so."""

from __future__ import annotations

import json
import random
import re
import threading
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from support.answers import Answer, Json, as_json, fails, invalid

PATH = "/v1/messages/batches"
_CUSTOM_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_NOT_FOUND = fails(404, "there is no such batch", kind="not_found_error")


@dataclass
class Batch:
    requests: list[Json]
    size: int = 0  # Of the body that created it, in bytes.
    id: str = field(default_factory=lambda: f"msgbatch_{uuid.uuid4().hex}")
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
    results: list[Json] | None = None


def _go_on() -> Answer | None:
    return None


class MessageBatches:
    """Each hook may block, and may return an answer to send in place of the proper one."""

    def __init__(self, url: str, answer: Callable[[Json], Answer], refuse: Callable[[str], Answer]) -> None:
        self.made: list[Batch] = []
        self.before_create = self.after_create = self.before_list = self.before_retrieve = _go_on
        self.before_results = _go_on
        self.page_size = 1000
        self._url, self._answer, self._refuse = url, answer, refuse
        self._lock = threading.Lock()

    @property
    def requests(self) -> list[Json]:
        """The parameters of every call that was submitted."""
        return [request["params"] for batch in self.made for request in batch.requests]

    def end(self, expires: Callable[[Json], bool] = lambda request: False) -> None:
        """End the open batches. The server's script answers each call, and one that `fails` is errored."""
        with self._lock:
            for batch in self.made:
                if batch.results is None:
                    results = [
                        {"custom_id": request["custom_id"], "result": self._result(request["params"], expires)}
                        for request in batch.requests
                    ]
                    random.Random(0).shuffle(results)
                    batch.results = results

    def _result(self, request: Json, expires: Callable[[Json], bool]) -> Json:
        if expires(request):
            return {"type": "expired"}
        answer = self._refuse("stream: a batch cannot stream") if request.get("stream") else self._answer(request)
        if answer.status != 200:
            return {"type": "errored", "error": json.loads(answer.body)}
        return {"type": "succeeded", "message": answer.message}

    def create(self, body: Json, size: int) -> Answer:
        names = [request["custom_id"] for request in body["requests"]]
        if not 0 < len(names) <= 100_000:
            return self._refuse("requests: a batch takes from 1 to 100,000")
        if not all(map(_CUSTOM_ID.fullmatch, names)) or len(set(names)) < len(names):
            return self._refuse(f"requests: each custom_id must be unique, and match {_CUSTOM_ID.pattern}")
        if instead := self.before_create():
            return instead
        self.made.append(batch := Batch(body["requests"], size))
        return self.after_create() or as_json(self._describe(batch))

    def get(self, path: str, query: dict[str, str]) -> Answer:
        batch_id, _, part = path.removeprefix(PATH).strip("/").partition("/")
        if not batch_id:
            return self.before_list() or self._page(query)
        if instead := self.before_results() if part else self.before_retrieve():
            return instead
        batch = next((batch for batch in self.made if batch.id == batch_id), None)
        if batch is None:
            return _NOT_FOUND
        if not part:
            return as_json(self._describe(batch))
        if batch.results is None:
            return invalid("the batch has not ended")
        return Answer("".join(json.dumps(result) + "\n" for result in batch.results), kind="application/x-jsonl")

    def _page(self, query: dict[str, str]) -> Answer:
        rest = self.made[::-1]
        if "after_id" in query:
            rest = rest[[batch.id for batch in rest].index(query["after_id"]) + 1 :]
        page = rest[: min(int(query.get("limit", 20)), self.page_size)]
        first, last = (page[0].id, page[-1].id) if page else (None, None)
        data = [self._describe(batch) for batch in page]
        return as_json({"data": data, "has_more": len(page) < len(rest), "first_id": first, "last_id": last})

    def _describe(self, batch: Batch) -> Json:
        has_ended = batch.results is not None
        counts = Counter(line["result"]["type"] for line in batch.results or [])
        counts["processing"] = 0 if has_ended else len(batch.requests)
        kinds = ("processing", "succeeded", "errored", "canceled", "expired")
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended" if has_ended else "in_progress",
            "request_counts": {kind: counts[kind] for kind in kinds},
            "created_at": batch.created.isoformat(),
            "expires_at": (batch.created + timedelta(days=1)).isoformat(),
            "ended_at": datetime.now(UTC).isoformat() if has_ended else None,
            "archived_at": None,
            "cancel_initiated_at": None,
            "results_url": f"{self._url}{PATH}/{batch.id}/results" if has_ended else None,
        }
