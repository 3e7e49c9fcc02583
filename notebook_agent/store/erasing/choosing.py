"""Chooses the runs to erase, and says why some must be spared."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from notebook_agent import wherever
from notebook_agent.base.values import Frame, digest, thaw
from notebook_agent.base.wording import how_to_resolve
from notebook_agent.engine import commands
from notebook_agent.engine.events import Gathered, Spawned
from notebook_agent.engine.safety import keys
from notebook_agent.engine.state import State
from notebook_agent.store import liveness, records
from notebook_agent.store.database import Database
from notebook_agent.store.erasing.searching import Search, Unread, is_whole
from notebook_agent.store.event_log import state_of
from notebook_agent.store.transaction import Reader

_LINE = 100


class Stored(NamedTuple):
    """A run as its row and its events have it."""

    id: str
    keys: list[str]
    began: float
    updated: float
    is_driven: bool
    state: State

    @property
    def children(self) -> set[str]:
        families = (event for event in self.state.events if isinstance(event, Spawned | Gathered))
        return {child.run for event in families for child in event.children if child.run}

    @property
    def given_key(self) -> str | None:
        """The key that a person gave the run or its row, if anybody did."""
        start = self.state.start
        return start.record_key if start.key_columns else keys.key_for_fork(start.record_key, start.row, start.data)


class Finding(NamedTuple):
    """Whether a run is wanted for its own sake, and which of its items are wanted with it."""

    is_wanted: bool
    words: str = ""  # What matched. For a run that is not wanted, a near match.
    items: Literal["all", "all unless one matches", "none"] = "none"
    is_unread: bool = False  # It has a file that could not be searched, which `words` names.


@dataclass(frozen=True, slots=True)
class Found:
    """What choosing needs of a run. A store may have too many to keep them all in memory."""

    id: str
    name: str
    key: str | None
    record_keys: tuple[str, ...]
    events: int
    finding: Finding
    why_spared: str
    children: frozenset[str]
    reply: str  # The digest of its reply, if it was given `rows`, as a call of a reduce is.
    rows: frozenset[str]  # The digests of those. A call that combines has replies for rows.


def read(database: Reader, run: str) -> Stored | None:
    query = "SELECT created, updated, holder, host, pid, until FROM runs WHERE id = ?"
    for began, updated, *lease in database.read(query, (run,)):
        return Stored(
            run,
            records.keys_of(database, run),
            began,
            updated,
            liveness.is_alive(database, *lease),
            state_of(database, run),
        )
    return None


def why_spared(run: Stored, now: float) -> str:
    state = run.state
    if run.is_driven:
        return "it is running"
    if state.history.unsettled():
        return wherever.reworded(f"a write may have happened: {how_to_resolve(run.id)}")
    open_requests = commands.open_requests(state)
    if any(asked.expires_at is None or asked.expires_at >= now for asked in open_requests):
        return "it waits for a decision: approve or skip it"
    has_ended = state.ending or open_requests or state.start.kind == "chat"
    if has_ended or (state.start.is_trial and not state.queued):
        return ""
    resume = wherever.command(f"resume {run.id}")
    return f"it is {'waiting for its items' if state.spawned else state.status}: finish it with `{resume}`"


def has_key(key: str) -> Callable[[Stored], Finding]:
    """Return a test of whether a run has this key, or has been recognised by it."""
    search = Search(key)

    def test(run: Stored) -> Finding:
        if keys.with_plain_times(key) in map(keys.with_plain_times, run.keys):
            return Finding(True, items="all")
        alike = (own for own in run.keys if keys.loose(own) == keys.loose(key) or is_whole(search.in_text(own)))
        return Finding(False, next(alike, ""))

    return test


def holds(search: Search) -> Callable[[Stored], Finding]:
    """Return a test of whether a run holds the text.

    A parent may be one customer's, or a day's list of many. It is the customer's if its key or a field of one line
    names them, and then all its items go. A longer text or a file may be about many, so it counts only if no item does.
    """

    def test(run: Stored) -> Finding:
        match = search.in_value([run.keys, run.state.events])
        if match is None or not match.is_whole:
            return Finding(False, match.words if match else "", is_unread=isinstance(match, Unread))
        if not run.children:
            return Finding(True, match.words)
        fields = _own_fields(run)
        if is_whole(search.in_value([field for field in fields if _is_one_line(field)])):
            return Finding(True, match.words, "all")
        return Finding(True, match.words, "all unless one matches" if is_whole(search.in_value(fields)) else "none")

    return test


def _own_fields(parent: Stored) -> list[Any]:
    """Return a parent's keys, and the values outside lists and tables that it had before its first item began."""

    def leaves(value: Any) -> list[Any]:
        if isinstance(value, dict):
            return [leaf for item in value.values() for leaf in leaves(item)]
        return [] if isinstance(value, list | Frame) else [value]

    before = State(list(takewhile(lambda event: not isinstance(event, Spawned | Gathered), parent.state.events)))
    # A model's raw reply repeats its lists as one text.
    return [*parent.keys, *leaves(before.start.data), *leaves(before.data | {"ai_raw": None})]


def _is_one_line(value: Any) -> bool:
    return isinstance(value, str | int | float) and len(str(value)) <= _LINE and "\n" not in str(value).strip()


def survey(database: Database, test: Callable[[Stored], Finding]) -> Iterator[Found]:
    for (run_id,) in database.read("SELECT id FROM runs ORDER BY rowid"):
        if run := read(database, run_id):
            rows, reply = run.state.start.data.get("rows"), run.state.data.get("ai_output")
            rows = rows if isinstance(rows, list) else []
            yield Found(
                id=run.id,
                name=run.state.start.name,
                key=run.given_key,
                record_keys=tuple(run.keys),
                events=len(run.state.events),
                finding=test(run),
                why_spared=why_spared(run, database.now()),
                children=frozenset(run.children),
                reply=digest(thaw(reply)) if rows and reply else "",
                rows=frozenset(digest(thaw(row)) for row in rows),
            )


class Selection(NamedTuple):
    doomed: list[Found]
    spared: dict[str, str]  # For each run that is wanted and must stay, why.
    passed_over: list[Found]  # These have only a near match, or a file that could not be searched.
    other_items: list[Found]  # Items that stay, as other customers', although their parent is wanted.


def choose(found: list[Found], *, with_parents: bool) -> Selection:
    """Return the runs to erase, and the reason for each wanted one that is spared.

    A parent holds a copy of its items' data, and cannot be read without them. So no item goes before its parent.
    """
    children, parents = {run.id: set(run.children) for run in found}, defaultdict[str, set[str]](set)
    for run in found:
        for child in run.children:
            parents[child].add(run.id)
    matching = {run.id for run in found if run.finding.is_wanted}
    if with_parents:
        matching = _reached(matching, _made_from(found))
    owners = {run.id for run in found if _takes_its_items(run, children, matching)}
    wanted = _reached(matching, parents if with_parents else {}) | _reached(owners, children)
    reasons = {run.id: run.why_spared for run in found if run.why_spared}
    for parent in [run.id for run in found if run.children and (run.why_spared or run.id not in wanted)]:
        for child in _reached(children[parent], children):
            reasons.setdefault(child, f"it is an item of run {parent}, which must stay")
    return Selection(
        [run for run in found if run.id in wanted and run.id not in reasons],
        {run.id: reasons[run.id] for run in found if run.id in wanted and run.id in reasons},
        [run for run in found if run.id not in wanted and run.finding.words],
        [run for run in found if run.id not in wanted and not parents[run.id].isdisjoint(wanted)],
    )


def _made_from(found: list[Found]) -> dict[str, set[str]]:
    """Return, for each call of a reduce, the calls that were given its reply, and so may quote its rows."""
    readers = defaultdict[str, set[str]](set)
    for run in found:
        for row in run.rows:
            readers[row].add(run.id)
    return {run.id: readers[run.reply] for run in found if run.reply}


def families(runs: Sequence[Found]) -> list[list[Found]]:
    """Group these runs, so that each is with its parents and its items. A group keeps their order."""
    relatives = defaultdict[str, set[str]](set)
    for run in runs:
        for child in run.children:
            relatives[run.id].add(child)
            relatives[child].add(run.id)
    first_of, groups = dict[str, str](), defaultdict[str, list[Found]](list)
    for run in runs:
        if run.id not in first_of:
            first_of |= dict.fromkeys(_reached({run.id}, relatives), run.id)
        groups[first_of[run.id]].append(run)
    return list(groups.values())


def _takes_its_items(run: Found, children: Mapping[str, set[str]], matching: set[str]) -> bool:
    if run.finding.items == "all unless one matches":
        return matching.isdisjoint(_reached(children[run.id], children))
    return run.finding.items == "all"


def _reached(start: set[str], links: Mapping[str, set[str]]) -> set[str]:
    found, waiting = set(start), list(start)
    while waiting:
        new = links.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found
