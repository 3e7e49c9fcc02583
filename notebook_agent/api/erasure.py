"""`Erasure`: what `forget` or `prune` has erased, or would."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from datetime import timedelta

from notebook_agent.api.display import Shown
from notebook_agent.base.wording import count, printable
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.engine.safety import keys
from notebook_agent.errors import CheckFailed, Place, ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.store.erasing import choosing, erasing
from notebook_agent.store.erasing.choosing import Selection, Stored
from notebook_agent.store.erasing.searching import Search
from notebook_agent.views import html

_SHORTEST_TEXT = 3
_MOST_LISTED = 20


class Erasure(Shown):
    """What `Project.forget` or `Project.prune` has erased, or without `yes` would erase.

    Example:
        >>> project.forget(key="T-1").runs
    """

    def __init__(self, selection: Selection, fixtures: list[str], is_done: bool) -> None:
        self._selection, self._fixtures, self._is_done = selection, fixtures, is_done

    @property
    def runs(self) -> list[str]:
        """The ids of the runs and chats.

        Example:
            >>> len(project.prune("90d").runs)
        """
        return [run.id for run in self._selection.doomed]

    @property
    def spared(self) -> dict[str, str]:
        """For the id of each run that matches and must stay, why.

        Example:
            >>> project.forget(key="T-1").spared
        """
        return dict(self._selection.spared)

    @property
    def fixtures(self) -> list[str]:
        """The fixtures and saved evaluations that hold the text or the key. They are left for you to edit.

        Example:
            >>> project.forget(containing="orders@cafe.example").fixtures
        """
        return list(self._fixtures)

    def _lines(self) -> list[str]:
        by_name = Counter(run.name for run in self._selection.doomed)
        names = ", ".join(f"{number:,} of {name}" for name, number in by_name.items())
        did = f"{'Erased' if self._is_done else 'Would erase'} {count(len(self.runs), 'run')}"
        lines = [f"{did}: {names}." if names else f"{did}."]
        lines += [] if self._is_done else _some([f"  {run}" for run in self.runs])
        lines += _some([f"Spared run {run}, because {why}." for run, why in self.spared.items()])
        lines += _some([f"Still in {path}. Edit or remove it, also in git's history." for path in self.fixtures])
        flag = "--yes" if environment.shell() is None else "--yes (yes=True)"
        return lines if self._is_done else [*lines, f"Nothing was erased. Add {flag} to erase for good."]

    def _text(self) -> str:
        return printable("\n".join(self._lines()))

    def _html(self) -> str:
        return html.page(*(html.tag("div", line) for line in self._lines()))


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LISTED
    return lines[:_MOST_LISTED] + [f"And {more:,} more."] * (more > 0)


def forget(context: Context, key: object, containing: object, yes: bool) -> Erasure:
    if (key is None) == (containing is None):
        raise UsageError("say what to forget, with either --key or --containing.")
    if key is not None:
        if not (given := keys.given_key(key)):
            raise UsageError("the key is empty.")
        done = _erase(context, choosing.has_key(given), Search(given), yes, is_by_key=True)
    elif isinstance(containing, str) and len(containing.strip()) >= _SHORTEST_TEXT:
        done = _erase(context, choosing.holds(search := Search(containing.strip())), search, yes, is_by_key=False)
    else:
        raise UsageError(f"--containing takes text of {_SHORTEST_TEXT} characters or more, since less is in every run.")
    if yes and done.spared:
        raise CheckFailed(f"not all could be erased.\n{done._text()}", done)
    return done


def prune(context: Context, older_than: object, yes: bool) -> Erasure:
    age = f"{older_than.total_seconds():f}s" if isinstance(older_than, timedelta) else older_than
    try:
        # A bare number would be seconds, where days are most likely meant.
        seconds = Fields({"age": str(age)}, "", Place("")).duration("age")
    except ProjectError:
        raise UsageError(f"--older-than takes a duration above zero, such as 30d or 12h, not {older_than!r}.") from None
    before = time.time() - seconds
    return _erase(context, lambda run: run.updated < before, None, yes, is_by_key=False)


def _erase(
    context: Context, is_wanted: Callable[[Stored], bool], search: Search | None, yes: bool, is_by_key: bool
) -> Erasure:
    database = context.database
    found = list(choosing.survey(database, is_wanted))
    doomed, spared = choosing.choose(found, with_parents=search is not None, with_items=is_by_key)
    if yes and database.exists():
        moved = erasing.erase(database, doomed, None if is_by_key else search)
        doomed = [run for run in doomed if run.id not in moved]
        spared = spared | dict.fromkeys(moved, "it went on meanwhile: try again")
    return Erasure(Selection(doomed, spared), list(search.in_project(context.layout)) if search else [], yes)
