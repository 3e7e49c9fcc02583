"""The inbox's three lists of records, a page at a time, and the search through them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple, get_args

from notebook_agent.base.wording import clip, printable
from notebook_agent.definitions.panel import ANYBODY, Panel
from notebook_agent.engine import commands
from notebook_agent.engine.safety import quorum
from notebook_agent.errors import StoreError
from notebook_agent.store import event_log, listing
from notebook_agent.store.database import Database
from notebook_agent.store.listing import Listed
from notebook_agent.store.word_search import WordSearch
from notebook_agent.ui.http.inbox import standing
from notebook_agent.ui.http.inbox.desk import Desk
from notebook_agent.ui.http.inbox.standing import Badge
from notebook_agent.views.titles import Titles

ListName = Literal["waiting", "attention", "done"]
LISTS: tuple[ListName, ...] = get_args(ListName)
ON_A_PAGE, FOUND_IN_EACH = 50, 10
_KEY_CHARS, _ANSWER_CHARS = 60, 120


@dataclass(frozen=True, slots=True)
class RecordRow:
    run_id: str
    name: str
    key: str
    title: str
    status: Badge
    writes: list[Badge]
    answer: str
    updated: float


@dataclass(frozen=True, slots=True)
class ListPage:
    name: ListName
    rows: list[RecordRow]
    has_more: bool


@dataclass(frozen=True, slots=True)
class WaitingName:
    """A pipeline or an agent, and how many of its runs ask for a decision."""

    name: str
    waiting: int
    has_queue: bool


@dataclass(frozen=True, slots=True)
class Lists:
    """`counts` and `names` are empty in a search."""

    pages: list[ListPage]
    counts: dict[str, int]
    names: list[WaitingName]


class ListQuery(NamedTuple):
    list_name: ListName | None  # With none, the start of each list.
    name: str  # Of one pipeline or agent, if not of all.
    words: str
    page: int  # From 0.


def show(desk: Desk, wanted: ListQuery) -> Lists:
    database = desk.context.database
    search = WordSearch(database, wanted.words) if wanted.words else None
    runs = listing.listed(database, search.candidates() if search else None)
    if wanted.name:
        runs = [run for run in runs if run.name == wanted.name]
    by_list, titles, pages = _by_list(database, runs), Titles(), []
    size = ON_A_PAGE if wanted.list_name else FOUND_IN_EACH
    for name in [wanted.list_name] if wanted.list_name else LISTS:
        ordered: Iterable[Listed] = by_list[name]
        if search:
            key_first = sorted(ordered, key=lambda run: (run.key or "").lower() != wanted.words.lower())
            ordered = (run for run in key_first if search.matches(run.run_id))
        if name == "waiting":
            ordered = _own_first(desk, ordered)
        page = list(islice(ordered, wanted.page * size, (wanted.page + 1) * size + 1))
        pages.append(ListPage(name, [_row(desk, run, titles) for run in page[:size]], len(page) > size))
    if search:
        return Lists(pages, {}, [])
    asking = Counter((run.name, run.kind) for run in by_list["waiting"] if run.standing == "asking")
    names = [WaitingName(name, number, kind == "pipeline" and number > 1) for (name, kind), number in asking.items()]
    return Lists(pages, {name: len(some) for name, some in by_list.items()}, names)


def _by_list(database: Database, runs: list[Listed]) -> dict[ListName, list[Listed]]:
    """Sort the runs into the lists. The oldest waits first, and in the other two the latest change comes first."""
    by_list: dict[ListName, list[Listed]] = {name: [] for name in LISTS}
    for run in runs:
        if run.standing == "asking" or run.standing == "under_way":
            by_list["waiting"].append(run)
        elif run.standing == "chat":
            by_list["attention" if _facts(database, run.run_id, run.updated).is_troubled else "done"].append(run)
        else:
            by_list[run.standing].append(run)
    for name in ("attention", "done"):
        by_list[name].sort(key=lambda run: run.updated, reverse=True)
    return by_list


def _own_first(desk: Desk, waiting: Iterable[Listed]) -> Iterator[Listed]:
    """Give what this reviewer can decide, then what others can, then what is under way."""
    of_others, under_way = list[Listed](), list[Listed]()
    for run in waiting:
        if run.standing != "asking":
            under_way.append(run)
            continue
        facts = _facts(desk.context.database, run.run_id, run.updated)
        if facts.panel.includes(desk.reviewer) and desk.reviewer.casefold() not in facts.approved_by:
            yield run
        else:
            of_others.append(run)
    yield from of_others
    yield from under_way


class _Facts(NamedTuple):
    """What the order of a list needs from a run's events. It outlives an erasure, so it has nothing of the record."""

    panel: Panel = ANYBODY
    approved_by: tuple[str, ...] = ()
    is_troubled: bool = False


@lru_cache(maxsize=100_000)
def _facts(database: Database, run: str, updated: float) -> _Facts:
    """Read the facts of a run. `updated` only tells the cache when to read them again."""
    try:
        state = event_log.state_of(database, run)
    except StoreError:
        return _Facts(is_troubled=True)
    if asked := state.pending:
        return _Facts(asked.panel, tuple(name.casefold() for name in quorum.approved_by(state, asked)))
    return _Facts(is_troubled=bool(standing.trouble_of_chat(state)))


def _row(desk: Desk, run: Listed, titles: Titles) -> RecordRow:
    database, is_under_way = desk.context.database, run.standing == "under_way"
    name, key = printable(run.name), printable(clip(run.key or "", _KEY_CHARS))
    try:
        state = standing.state_now(database, run.run_id)
        earlier = desk.writes_of_other_runs(state)
        needs_a_look = bool(commands.open_requests(state)) and desk.has_alerts(run.run_id, state.start.kind)
    except StoreError:  # One damaged run must not hide the others.
        return RecordRow(run.run_id, name, key, "", Badge("cannot be read", "bad"), [], "", run.updated)
    return RecordRow(
        run_id=run.run_id,
        name=name,
        key=key,
        title=titles.of(state, desk.context.workspace),
        status=standing.status(state, is_under_way, desk.reviewer),
        writes=[Badge("check", "warn")] * needs_a_look + standing.writes(state, earlier, is_under_way),
        answer=clip(standing.last_answer(state), _ANSWER_CHARS),
        updated=run.updated,
    )
