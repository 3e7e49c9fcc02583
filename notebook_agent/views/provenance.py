"""Where the arguments of a request's writes came from, and what in them an approver should check.

It is worked out from a run's events when a request is shown, and is never stored.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from notebook_agent.base import addresses
from notebook_agent.base.addresses import Address
from notebook_agent.base.values import MISSING, Data, Frame, dotted, same
from notebook_agent.base.wording import clip, code_point, count, hidden_in, printable
from notebook_agent.engine.event_fields import ShownWrite
from notebook_agent.engine.events import Acted, Asked, Bypassed, Decided, Gathered, Spawned, approval_changes, of_type
from notebook_agent.engine.state import Done, State
from notebook_agent.errors import Error
from notebook_agent.runtime import spent_keys
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.run_session import RunSession

Source = Literal["the record", "a model", "a person", "the pipeline"]
_OF_AN_EARLIER_BATCH = re.compile(r"(run\.)*(ai_output|ai_raw|model_output)(\..*)?", re.DOTALL)
_FREE_TEXT = re.compile(r"(?i)(subject|title|text|body|content|message|comment|note|description|summary|name)s?$")
_MOST_LISTED, _MOST_CHARS = 20, 300


@dataclass(frozen=True, slots=True)
class Origin:
    """Who had a hand in a value."""

    sources: frozenset[Source]
    through: str = ""  # The action that made the value of them.

    def __str__(self) -> str:
        named = " and ".join(sorted(self.sources))
        if self.sources == {"a model", "a person"}:
            named = "a model, edited by a person"
        return f"{named}, through {self.through}" if self.through else named


RECORD, MODEL = Origin(frozenset(["the record"])), Origin(frozenset(["a model"]))
PERSON, PIPELINE = Origin(frozenset(["a person"])), Origin(frozenset(["the pipeline"]))
EDITED = Origin(MODEL.sources | PERSON.sources)


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing to check: an address, a link, a number or hidden characters."""

    subject: str
    remark: str
    stands_out: bool

    def __str__(self) -> str:
        return f"{'Check' if self.stands_out else 'Known'}: {self.subject} ({self.remark})"


class Provenance(NamedTuple):
    origins: list[str]  # A line for each of the request's writes. It is empty if the write has no arguments yet.
    findings: list[Finding]  # Those that stand out come first.
    spent: tuple[str, ...] = ()  # Warnings of what other runs have written already.

    @property
    def alerts(self) -> list[str]:
        return [f"{finding}." for finding in self.findings if finding.stands_out]


def of(session: RunSession | ChatSession, asked: Asked) -> Provenance:
    """Trace the arguments of the request's writes, and find what to check in them and in its draft."""
    trace = _Trace(session, asked.before or asked.step)
    if asked.edit:
        trace.set(asked.edit.changes, EDITED)
    if not (asked.before or asked.proposal):
        trace.set(approval_changes(asked.save_as), PERSON)
    origins = [trace.of_arguments(write) for write in asked.writes]
    values = [
        _Value(name, value, origin[name])
        for write, origin in zip(asked.writes, origins, strict=True)
        for name, value in write.all_args.items()
    ]
    values += [_Value("what it applies", write.preview, MODEL) for write in asked.writes]
    if any(write.later for write in asked.writes):  # A later step may make an argument of any of these.
        values += [value for value in trace.values.values() if value.is_a_models]
    # A gate's template mixes sources, so only the reply behind it counts as the model's.
    values.append(_Value("the draft", asked.draft, MODEL if asked.proposal else PIPELINE))
    if asked.drafted:
        values.append(_Value("the draft", asked.edit.value if asked.edit else asked.drafted.output, MODEL))
    findings = [*_hidden(values), *_addresses(values, trace, _typed_by_people(session.state, asked))]
    lines = [_origin_line(write, origin, session.state) for write, origin in zip(asked.writes, origins, strict=True)]
    return Provenance(lines, _shortlist(findings), tuple(spent_keys.warnings(session, asked)))


class _Value(NamedTuple):
    name: str
    value: Any
    origin: Origin

    @property
    def is_a_models(self) -> bool:
        return "a model" in self.origin.sources


class _Trace:
    """The run's data as a step meets it, with the origin of each name. What cannot be traced is a model's."""

    def __init__(self, session: RunSession | ChatSession, step: str) -> None:
        self.state = state = session.state
        self.values: dict[str, _Value] = {}
        self.record: list[_Value] = []  # All that no model had a hand in, even if a step has since replaced it.
        self.steps = {each.name: each.content for each in state.definitions}
        given = self._of_item(session) if state.start.parent else RECORD
        for name, value in state.start.data.items():
            self.set({name: value}, MODEL if _OF_AN_EARLIER_BATCH.fullmatch(name) else given)
        for done in state.done:
            if done.step == step:
                break
            self.set(self._changed(done), self._of_result(done))

    def set(self, changes: Data, origin: Origin) -> None:
        for name, given in changes.items():
            self.values[name] = value = _Value(name, given, origin)
            self.record += [] if value.is_a_models else [value]

    def of(self, name: str, value: Any, step: str) -> Origin:
        """Return the origin of what this step was given under this name."""
        if name in self.steps.get(step, {}).get("vars", {}):
            return PIPELINE
        known = self.values.get(name)
        return known.origin if known and same(known.value, value) else MODEL

    def of_arguments(self, write: ShownWrite) -> dict[str, Origin]:
        found = dict.fromkeys(write.all_args, PIPELINE)
        for name, value in write.args.items():
            if name not in write.fixed:
                found[name] = self.of(name, value, "") if write.kind == "action" else MODEL
        return found

    def _changed(self, done: Done) -> Data:
        """Return what the step set, without what an action only handed back."""
        changes = done.event.changes if not isinstance(done.event, Bypassed) else {}
        if not isinstance(done.event, Acted):
            return changes
        return {name: value for name, value in changes.items() if not same(done.before.get(name, MISSING), value)}

    def _of_result(self, done: Done) -> Origin:
        match done.event:
            case Acted(call=call):
                given = [self.of(name, value, done.step) for name, value in call.args.items()]
                sources = frozenset(source for origin in given for source in origin.sources) - PIPELINE.sources
                return Origin(sources or RECORD.sources, call.name or "")
            case Decided():
                return PERSON
            case Gathered() if not _may_call_model(self.steps.get(done.step, {})):
                return replace(self._of_list(done.step), through=done.step)
        return EDITED if done.is_edited else MODEL

    def _of_list(self, step: str) -> Origin:
        """Return the origin of the list that this `each` step goes over."""
        name = dotted(self.steps.get(step, {}).get("over", "")).partition(".")[0]
        return self.of(name, self.values[name].value if name in self.values else None, step)

    def _of_item(self, session: RunSession | ChatSession) -> Origin:
        """Return the origin of the list that this run is an item of, and take in its parent's record."""
        parent = None
        with suppress(Error):
            parent = session.parent() if isinstance(session, RunSession) else None
        if parent is None or parent.id != session.state.start.parent:
            return MODEL
        for event in of_type(Spawned, parent.state.current):
            if any(child.run == session.id for child in event.children):
                above = _Trace(parent, event.step)
                self.record += above.record
                return above._of_list(event.step)
        return MODEL


def _may_call_model(step: Data) -> bool:
    if step.get("type") == "each":
        return any(map(_may_call_model, step.get("steps", [{}])))
    return step.get("type") not in ("deterministic", "approval")


def _origin_line(write: ShownWrite, origins: dict[str, Origin], state: State) -> str:
    names: dict[str, list[str]] = {}
    for name, origin in origins.items():
        names.setdefault(str(origin), []).append(name)
    models = {step.name for step in state.definitions if _may_call_model(step.content)}
    if write.kind == "action" and (later := [name for name, step in write.later.items() if step in models]):
        names["a model, after you approve"] = later
    line = " ".join(f"From {origin}: {', '.join(some)}." for origin, some in names.items())
    return _one_line(line)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", code_point("\n"))


def _texts(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Give each text in a value, with its path. Keys and whole numbers count as texts."""
    value = value.records() if isinstance(value, Frame) else value
    if isinstance(value, dict):
        for key, item in value.items():
            yield path, str(key)
            yield from _texts(item, f"{path}.{key}")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, path)
    elif isinstance(value, str):
        yield path, value
    elif isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        yield path, str(int(value))


def _found_in(value: Any) -> dict[str, Address]:
    return {found.key: found for _, text in _texts(value) for found in addresses.find(text)}


def _typed_by_people(state: State, asked: Asked) -> set[str]:
    """Return the keys of the addresses that an edit added to a draft."""
    edits = filter(None, [asked.edit, *(decided.edit for decided in of_type(Decided, state.current))])
    return {key for edit in edits for key in _found_in(edit.value).keys() - _found_in(edit.original).keys()}


def _hidden(values: list[_Value]) -> Iterator[Finding]:
    told: set[str] = set()
    for name, value, _ in values:
        found = dict.fromkeys(each for _, text in _texts(value) for each in hidden_in(text))
        if found.keys() - told:
            told.update(found)
            spelt = " ".join(map(code_point, list(found)[:5])) + " …" * (len(found) > 5)
            yield Finding(spelt, _one_line(f"hidden in {name}"), True)


def _addresses(values: list[_Value], trace: _Trace, typed: set[str]) -> Iterator[Finding]:
    written = _found_in([each.value for each in values if each.is_a_models])
    written = {key: found for key, found in written.items() if key not in typed}
    places = _places(trace) if written else {}
    for key, found in written.items():
        place, is_trusted = places.get(key, ("not in the record", False))
        yield _finding(found, f"{found.kind} that a model wrote, {place}", is_trusted)
    for name, value, _ in values:
        # A sender chooses their own address, so one that no model wrote may be a look-alike too.
        for found in (found for _, text in _texts(value) if not text.isascii() for found in addresses.find(text)):
            if found.key not in written and _may_deceive(found):
                written[found.key] = found
                yield _finding(found, f"{found.kind} in {name}", False)


def _places(trace: _Trace) -> dict[str, tuple[str, bool]]:
    """Say where the run holds each address, and whether that vouches for it.

    A stranger can put anything in free text. So a field vouches for an address only if it holds nothing else, and is
    not named like a subject or a body.
    """
    places: dict[str, tuple[str, bool]] = {}
    if conversation := trace.state.conversation:
        heard = [each["content"] for each in conversation.messages if each["role"] == "user"]
        places = dict.fromkeys(_found_in(heard), ("only in a message or a tool's result", False))
    whole: dict[str, tuple[str, bool]] = {}
    first_met: dict[str, Origin] = {}
    for name, value, origin in trace.record:
        for path, text in _texts(value, name):
            for found in addresses.find(text):
                places.setdefault(found.key, (f"only mentioned in the record's {path}", False))
                # An action that picks it out of free text makes it no safer.
                is_first_hand = first_met.setdefault(found.key, origin) is origin
                if is_first_hand and found.text == text.strip() and not _FREE_TEXT.search(path):
                    whole.setdefault(found.key, (f"same as the record's {path}", True))
    own = [step.get(key) for step in trace.steps.values() for key in ("vars", "prompt", "system", "draft")]
    return places | dict.fromkeys(_found_in(own), ("given in the pipeline", True)) | whole


def _may_deceive(found: Address) -> bool:
    """Say whether its host has a letter from beyond Western Europe's alphabets."""
    return any(letter > "\xff" for letter in found.odd_letters)


def _finding(found: Address, remark: str, is_trusted: bool) -> Finding:
    if found.kind == "link" and f"@{found.host}" in found.text:
        remark += f"; it goes to {clip(found._replace(text=found.host).plain(), _MOST_CHARS)}"
    for letter in found.odd_letters[:3]:
        remark += f"; {code_point(letter)} is {unicodedata.name(letter, 'no letter').lower()}"
    return Finding(clip(found.plain(), _MOST_CHARS), _one_line(remark), not is_trusted or _may_deceive(found))


def _shortlist(findings: list[Finding]) -> list[Finding]:
    findings = sorted(findings, key=lambda finding: not finding.stands_out)
    listed, rest = findings[:_MOST_LISTED], findings[_MOST_LISTED:]
    if rest:
        listed.append(Finding(count(len(rest), "other"), "too many to list", rest[0].stands_out))
    return listed
