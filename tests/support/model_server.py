"""A loopback server that speaks the Messages API to the real SDK."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

Json = dict[str, Any]


class Answer(NamedTuple):
    body: str
    status: int = 200
    kind: str = "text/event-stream"
    headers: tuple[tuple[str, str], ...] = ()
    delay: float = 0.0
    pause: float = 0.0  # Between the events of a stream.


def event(kind: str, **fields: Any) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"


def says(text: Any = "", *calls: tuple[str, str, Json], stop: str = "", tokens: tuple[int, int] = (20, 10)) -> Answer:
    """A streamed reply. Anything but text is sent as JSON, and a call is (id, tool, arguments)."""
    text = text if isinstance(text, str) else json.dumps(text)
    usage = {"input_tokens": tokens[0], "output_tokens": 1}
    start = {"id": "msg_1", "type": "message", "role": "assistant", "model": "example", "content": [], "usage": usage}
    blocks: list[tuple[Json, str, str, str]] = [({"type": "text", "text": ""}, "text_delta", "text", text)] * bool(text)
    for call_id, name, args in calls:
        block = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        blocks.append((block, "input_json_delta", "partial_json", json.dumps(args)))
    body = event("message_start", message=start)
    for index, (block, kind, field, whole) in enumerate(blocks):
        body += event("content_block_start", index=index, content_block=block)
        for part in (whole[: len(whole) // 2], whole[len(whole) // 2 :]):
            body += event("content_block_delta", index=index, delta={"type": kind, field: part})
        body += event("content_block_stop", index=index)
    delta = {"stop_reason": stop or ("tool_use" if calls else "end_turn")}
    return Answer(
        body + event("message_delta", delta=delta, usage={"output_tokens": tokens[1]}) + event("message_stop")
    )


def fails(status: int, message: str = "no", **headers: str) -> Answer:
    body = json.dumps({"type": "error", "error": {"type": "api_error", "message": message}})
    return Answer(body, status, "application/json", tuple((k.replace("_", "-"), v) for k, v in headers.items()))


def fitting(request: Json) -> Answer:
    """A reply that fits whatever schema the request has."""
    schema = request.get("output_config", {}).get("format", {}).get("schema")
    if schema is None:
        return says("Hello.")
    examples = {"integer": 4, "number": 4.0, "boolean": True, "string": "An example."}
    return says(
        {
            name: rule["enum"][0] if "enum" in rule else examples[rule["type"]]
            for name, rule in schema["properties"].items()
        }
    )


def prompt_of(request: Json) -> str:
    return str(request["messages"][0]["content"])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ModelServer

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = self.server.answer(request, dict(self.headers))
        time.sleep(answer.delay)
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
    """Answers from `script` in order, and after that with `otherwise`."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script: list[Answer] = []
        self.otherwise: Callable[[Json], Answer] = fitting
        self.requests: list[Json] = []
        self.headers: list[dict[str, str]] = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def environment(self) -> dict[str, str]:
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "key-for-loopback-only"}

    def answer(self, request: Json, headers: dict[str, str]) -> Answer:
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            scripted = self.script.pop(0) if self.script else None
        return scripted or self.otherwise(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients are killed on purpose here."""

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
