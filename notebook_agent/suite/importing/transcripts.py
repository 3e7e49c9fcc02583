"""Reads message lists in OpenAI's and Anthropic's formats. It knows nothing of the agent."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.values import Data, brief, files_in
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.errors import Place, ProjectError, UsageError
from notebook_agent.models.history import THINKING

_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}  # By a part's type.
_FORMATS = "Only messages of OpenAI's Chat Completions and Anthropic's Messages can be imported."


class ToolResult(NamedTuple):
    text: str
    data: Any  # What the text holds, if it is a JSON object or list. Otherwise the text.
    is_error: bool
    message: int


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: Data
    message: int
    result: ToolResult | None = None


@dataclass
class Reply:
    """All that the assistant says before a result or the user comes."""

    message: int
    texts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)


@dataclass
class Exchange:
    """All that the user says before a reply, and the replies to it."""

    message: int
    texts: list[str] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)

    @property
    def calls(self) -> list[ToolCall]:
        return [call for reply in self.replies for call in reply.calls]


@dataclass
class Transcript:
    """One conversation. A `message` is a place in its list, from 1."""

    name: str
    place: Place
    greeting: list[str] = field(default_factory=list)  # What the assistant says before the user has spoken.
    exchanges: list[Exchange] = field(default_factory=list)
    unanswered: Exchange | None = None  # A request body ends in one.


class Failed(NamedTuple):
    """A transcript that cannot be imported."""

    place: Place
    faults: list[str]  # Each with its place.


def read_all(given: Any) -> list[Transcript | Failed]:
    """Return the conversations of the files that a path, a pattern or a list of those names."""
    patterns = given if isinstance(given, list | tuple | Iterator) else [given]
    paths = dict.fromkeys(path for pattern in patterns for path in _paths(pattern))
    if not paths:
        raise UsageError("there are no files to import.", next_step='Give a pattern such as "logs/*.json".')
    return [transcript for path in paths for transcript in _in_file(path)]


def _paths(pattern: Any) -> list[Path]:
    if not isinstance(pattern, str | os.PathLike):
        raise UsageError(f'transcripts are named by a path or a pattern such as "logs/*.json", not {brief(pattern)}.')
    path = Path(pattern).expanduser()
    if path.is_dir():
        found = [*path.glob("*.json"), *path.glob("*.jsonl")]
    else:
        found = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))
    if not (found := sorted(each for each in found if each.is_file())):
        raise UsageError(f'no file matches "{pattern}".', next_step="A path starts from the current folder.")
    return found


def _in_file(path: Path) -> list[Transcript | Failed]:
    label = path.as_posix()
    text = files.decode(files.read_bytes(path, label, limits.CASES_BYTES), label)
    if path.suffix.lower() != ".jsonl" or not text.strip():
        return [_read(text, path.stem, Place(label))]
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    return [_read(line, f"{path.stem}-{n}", Place(label, n)) for n, line in lines]


def _read(text: str, name: str, place: Place) -> Transcript | Failed:
    try:
        return _transcript(jsondoc.load(text, place.file, place.line), name, place)
    except ProjectError as error:
        return Failed(place, [str(error)])


def _transcript(value: Any, name: str, place: Place) -> Transcript:
    messages = value.get("messages") if isinstance(value, dict) else value
    if not isinstance(messages, list):
        raise ProjectError(
            'it is neither a list of messages nor an object with "messages".', place=place, next_step=_FORMATS
        )
    reader = _Reader(Transcript(name, place))
    for number, message in enumerate(messages, 1):
        reader.read(Fields(message, f"message {number}", place), number)
    return reader.finished()


class _Reader:
    """Takes one message after another. The two formats differ in their keys, so neither has to be recognised."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._waiting: dict[str, ToolCall] = {}  # The calls that have no result yet.
        self._reply: Reply | None = None  # The one that the assistant's next message would go on with.

    def read(self, message: Fields, number: int) -> None:
        match message.given.get("role"):
            case "system" | "developer":
                pass
            case "user":
                self._user(message, number)
            case "assistant":
                self._assistant(message, number)
            case "tool":
                self._result(message, message.needed("tool_call_id"), number)
            case role:
                raise message.fault(
                    None, f'"role" must be system, user, assistant or tool, not {brief(role)}.', _FORMATS
                )

    def finished(self) -> Transcript:
        self._refuse_waiting()
        transcript = self._transcript
        if transcript.exchanges and not transcript.exchanges[-1].replies:
            transcript.unanswered = transcript.exchanges.pop()
        if not transcript.exchanges:
            cause = "it has no message of the user that the assistant answers."
            raise ProjectError(cause, place=transcript.place, next_step="Add the reply, or leave it out.")
        return transcript

    def _user(self, message: Fields, number: int) -> None:
        parts = _parts(message)
        results = [part for part in parts if part.given.get("type") == "tool_result"]
        for part in results:
            self._result(part, part.needed("tool_use_id"), number)
        texts = _texts([part for part in parts if part not in results])
        if not texts and not results:
            raise message.fault(None, "the user says nothing.", "Add the text, or remove the message")
        if texts:
            self._refuse_waiting()
            exchanges, self._reply = self._transcript.exchanges, None
            if not exchanges or exchanges[-1].replies:
                exchanges.append(Exchange(number))
            exchanges[-1].texts += texts

    def _assistant(self, message: Fields, number: int) -> None:
        if message.given.get("function_call"):
            raise message.fault(None, '"function_call" cannot be imported.', 'Write it under "tool_calls"')
        # Thinking is bound to the request that it answered, so it is left out.
        parts = [part for part in _parts(message) if part.given.get("type") not in THINKING]
        uses = [part for part in parts if part.given.get("type") == "tool_use"]
        said = "".join(_text(part) for part in parts if part not in uses) or message.word("refusal") or ""
        texts = [said] if said.strip() else []
        calls = [_anthropic_call(part, number) for part in uses]
        calls += [_openai_call(Fields(it, message.what, message.place), number) for it in message.items("tool_calls")]
        if not self._transcript.exchanges:
            if calls:
                raise message.fault(None, "a tool is called before the user has spoken.", "Add the user's message")
            self._transcript.greeting += texts
        elif texts or calls:
            self._add_to_reply(message, number, texts, calls)

    def _add_to_reply(self, message: Fields, number: int, texts: list[str], calls: list[ToolCall]) -> None:
        if self._reply is None:
            self._refuse_waiting()
            self._reply = Reply(number)
            self._transcript.exchanges[-1].replies.append(self._reply)
        self._reply.texts += texts
        for call in calls:
            if call.id in self._waiting:
                raise message.fault(None, f'two calls have the id "{call.id}".', "Give each its own")
            self._waiting[call.id] = call
            exchange = self._transcript.exchanges[-1]
            if any(call.id == earlier.id for earlier in exchange.calls):  # Some servers number each round's from 0.
                call.id = f"{call.id}_round_{len(exchange.replies)}"
            self._reply.calls.append(call)

    def _result(self, result: Fields, call_id: str, number: int) -> None:
        if (call := self._waiting.pop(call_id, None)) is None:
            cause = f'it is a result for "{call_id}", but no call with that id waits for one.'
            raise result.fault(None, cause, "Add the call, or remove the result")
        content = result.given.get("content")
        text = content if isinstance(content, str) else "\n".join(map(_text, _parts(result)))
        data = _as_data(text)
        is_error = result.typed("is_error", (bool,), "true or false", _reads_as_error(data))
        call.result, self._reply = ToolResult(text, data, is_error, number), None

    def _refuse_waiting(self) -> None:
        for call_id, call in self._waiting.items():
            raise ProjectError(
                f'message {call.message}: the call "{call_id}" of {call.name} has no result.',
                place=self._transcript.place,
                next_step="Add the result, or end the transcript before that message.",
            )


def _parts(message: Fields) -> list[Fields]:
    content = message.typed("content", (str, list), "text or a list of parts", [])
    listed = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [Fields(part, message.what, message.place) for part in listed]


def _text(part: Fields) -> str:
    kind = part.needed("type")
    if kind not in _TEXT_KEYS:
        raise part.fault(None, f'a part of the type "{kind}" cannot be imported.', "Put text in its place")
    if (text := part.typed(_TEXT_KEYS[kind], (str,), "text")) is None:
        raise part.fault(None, f'a part lacks its "{_TEXT_KEYS[kind]}".', "Add it")
    return str(text)


def _texts(parts: list[Fields]) -> list[str]:
    return [text for text in map(_text, parts) if text.strip()]


def _anthropic_call(part: Fields, number: int) -> ToolCall:
    arguments = part.typed("input", (dict,), "a mapping of the arguments", {})
    return ToolCall(part.needed("id"), part.needed("name"), arguments, number)


def _openai_call(call: Fields, number: int) -> ToolCall:
    function = call.section("function", call.what)
    name, arguments = function.needed("name"), function.given.get("arguments") or {}
    if isinstance(arguments, str):
        arguments = _as_data(arguments)
    if not isinstance(arguments, dict):
        cause = f"the arguments of {name} are not a JSON object: {brief(arguments, 80)}."
        raise call.fault(None, cause, "Correct them, or leave this transcript out")
    return ToolCall(call.needed("id"), name, arguments, number)


def _as_data(text: str) -> Any:
    """Return the JSON object or list that the text is, or else the text. No text can name a file of the project."""
    try:
        value = jsondoc.load(text, "")
    except ProjectError:
        return text
    return value if isinstance(value, dict | list) and not files_in(value) else text


def _reads_as_error(data: Any) -> bool:
    """Whether a result with no `is_error` is an error. OpenAI's format has no such mark."""
    if isinstance(data, dict):
        return bool(data.get("error"))
    return isinstance(data, str) and bool(re.match(r"\s*\w*(error|exception)\b[^\n:.]*:", data, re.IGNORECASE))
