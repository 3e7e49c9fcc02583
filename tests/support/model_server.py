"""A loopback server that speaks Messages, Message Batches and Chat Completions to the real SDKs."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from support import chat_completions, message_batches
from support.answers import (
    Answer,
    Json,
    as_events,
    as_json,
    event,
    fails,
    fitting,
    in_one_piece,
    invalid,
    prompt_of,
    says,
    schema_of,
    system_of,
)
from support.billing import Billing, count_tokens
from support.service_rules import Rules

__all__ = ["Answer", "Json", "ModelServer", "event", "fails", "fitting", "prompt_of", "says", "schema_of", "system_of"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ModelServer

    def do_POST(self) -> None:
        body, path = self.rfile.read(int(self.headers["content-length"])), urlsplit(self.path).path
        request = json.loads(body)
        if path == message_batches.PATH:
            self._send(self.server.batches.create(request, len(body)))
        elif path.endswith("/count_tokens"):
            self._send(as_json({"input_tokens": count_tokens(request)}))
        elif path.endswith(chat_completions.PATH):
            self._send(self.server.complete(request, dict(self.headers)))
        else:
            self._send(self.server.answer(request, dict(self.headers)))

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        self._send(self.server.batches.get(address.path, dict(parse_qsl(address.query))))

    def _send(self, answer: Answer) -> None:
        self.send_response(answer.status)
        for name, value in (
            ("content-type", answer.kind),
            ("content-length", len(answer.body.encode())),
            *answer.headers,
        ):
            self.send_header(name, str(value))
        self.end_headers()
        for line in answer.body.splitlines(keepends=True) if answer.pause else [answer.body]:
            self.wfile.write(line.encode())
            time.sleep(answer.pause if line == "\n" else 0)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class ModelServer(ThreadingHTTPServer):
    """Answers from `script` in order, and after that with `otherwise`.

    A request that the real service would refuse gets a 400, and the reason goes into `refused`.
    `requests` holds the ordinary calls, and `batches.requests` the deferred ones.
    """

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script: list[Answer] = []
        self.otherwise: Callable[[Json], Answer] = fitting
        self.requests: list[Json] = []
        self.headers: list[dict[str, str]] = []
        self.refused: list[str] = []
        self.billing: Billing | None = None
        self.batches = message_batches.MessageBatches(self.url, self._answer_batched, self._refuse)
        self._rules = Rules()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def environment(self) -> dict[str, str]:
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "key-for-loopback-only"}

    def start_billing(self) -> Billing:
        """Begin a new bill, with an empty cache. From now on, a reply's input tokens are counted and not scripted."""
        self.billing = Billing()
        return self.billing

    def answer(self, request: Json, headers: dict[str, str]) -> Answer:
        answer = self._choose(request, headers, next(self._rules.faults(request), None))
        self._rules.note_signatures(request, answer)
        answer = self._begin(request, answer)
        return in_one_piece(answer, answer.message) if answer.message and not request.get("stream") else answer

    def complete(self, request: Json, headers: dict[str, str]) -> Answer:
        answer = self._choose(request, headers, next(chat_completions.faults(request), None))
        time.sleep(answer.delay)
        return chat_completions.render(answer, request)

    def _answer_batched(self, request: Json) -> Answer:
        answer = self._choose(request, None, next(self._rules.faults(request), None))
        self._rules.note_signatures(request, answer)
        return self._begin(request, answer._replace(delay=0), is_batched=True)

    def _choose(self, request: Json, headers: dict[str, str] | None, fault: str | None) -> Answer:
        """A call from a batch has no headers."""
        with self._lock:
            if headers is not None:
                self.requests.append(request)
                self.headers.append(headers)
            if fault:
                return self._refuse(fault)
            scripted = self.script.pop(0) if self.script else None
        return scripted or self.otherwise(request)

    def _begin(self, request: Json, answer: Answer, is_batched: bool = False) -> Answer:
        """Wait until the reply begins. Only then can another call read what this one cached."""
        if (billing := self.billing) is None or answer.message is None:
            time.sleep(answer.delay)
            return answer
        charge = billing.charge(request, answer.message["usage"]["output_tokens"], is_batched)
        time.sleep(answer.delay)
        billing.publish(charge)
        message = answer.message | {"model": request["model"], "usage": charge.usage}
        return answer._replace(body=as_events(message), message=message)

    def _refuse(self, fault: str) -> Answer:
        self.refused.append(fault)
        return invalid(fault)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients are killed on purpose here."""

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
