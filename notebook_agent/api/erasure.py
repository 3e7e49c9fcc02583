"""`Erasure`: what `forget` or `prune` has erased, or would."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from notebook_agent.api import project_copies
from notebook_agent.api.display import Shown
from notebook_agent.base.wording import clip, count, printable
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.engine.safety import keys
from notebook_agent.errors import CheckFailed, Place, ProjectError, UnlistedStore, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.store import labels
from notebook_agent.store.erasing import choosing, erasing, spelling
from notebook_agent.store.erasing.choosing import Finding, Found, Selection
from notebook_agent.store.erasing.searching import Search, Unread
from notebook_agent.views import html

_SHORTEST_TEXT = 3
_MOST_LISTED = 20
_MOST_SHOWN = 80  # Characters of a key, or of the words that matched.


@dataclass(frozen=True, slots=True)
class _Report:
    selection: Selection
    is_done: bool
    is_by_age: bool = False
    fixtures: list[str] = field(default_factory=list)
    holding: set[str] = field(default_factory=set)  # Those of the fixtures that have the text itself.
    unread: list[str] = field(default_factory=list)  # A line for each label or file that could not be searched.
    other_copies: list[str] = field(default_factory=list)  # A line for each that goes and is no part of an erased run.
    near_files: dict[str, str] = field(default_factory=dict)
    kept_labels: int = 0  # Those of the pruned runs.
    is_on_a_server: bool = False
    is_elsewhere: bool = False  # The project's writes were made from another store.


class Erasure(Shown):
    """What `Project.forget` or `Project.prune` has erased, or without `yes` would erase.

    Example:
        >>> project.forget(key="T-1").runs
    """

    def __init__(self, report: _Report) -> None:
        self._report, self._selection = report, report.selection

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
        """The fixtures, examples, saved evaluations and scorecards that hold the data. They are yours to edit.

        Example:
            >>> project.forget(containing="orders@cafe.example").fixtures
        """
        return list(self._report.fixtures)

    @property
    def passed_over(self) -> dict[str, str]:
        """For each run's id or file that nearly matches and stays, the words that it has instead.

        For a run with a picture or a scan, which cannot be searched, it gives that file's name.

        Example:
            >>> project.forget(containing="ann@example.com").passed_over
        """
        return {run.id: run.finding.words for run in self._selection.passed_over} | self._report.near_files

    def _lines(self) -> list[str]:
        report, doomed = self._report, self._selection.doomed
        names = ", ".join(f"{number:,} of {name}" for name, number in Counter(run.name for run in doomed).items())
        did = "Erased" if report.is_done else "Would erase"
        lines = [f"{did} {count(len(doomed), 'run')}{': ' if names else ''}{names}."]
        if not report.is_done:
            listed = [f"  {_named(run)}{_why(run)}" for run in doomed]
            lines += _some(listed) if report.is_by_age else listed
        lines += _some([f"{did} {copy}." for copy in report.other_copies])
        lines += _some([f"Spared run {run}, because {why}." for run, why in self.spared.items()])
        if report.kept_labels:
            kept = f"{'Kept' if report.is_done else 'Would keep'} {count(report.kept_labels, 'label')}"
            lines += [f"{kept}. A label holds its input, and only forget erases it."]
        lines += self._what_is_passed_over()
        for path in self.fixtures:
            where = f"Still in {path}" if path in report.holding else f"{path} belongs to a matching case or row"
            lines += [f"{where}. Edit or remove it, also in git's history."]
        if unread := self._unread():
            what = count(len(unread), "picture, scan or unreadable file", "pictures, scans or unreadable files")
            lines += [f"Could not search {what}. Look, and forget this customer's by key or file name:", *_some(unread)]
        if report.is_elsewhere:
            lines += ["The project's records are in another store. Pull the latest config, or forget there."]
        if report.is_on_a_server:
            lines += ["PostgreSQL's write-ahead log, backups and replicas keep their copies. Ask whoever runs it."]
        flag = "--yes" if environment.shell() is None else "--yes (yes=True)"
        return lines if report.is_done else [*lines, f"Nothing was erased. Add {flag} to erase for good."]

    def _unread(self) -> list[str]:
        runs = (run for run in self._selection.passed_over if run.finding.is_unread)
        return [f"  {_named(run)}: {_quoted(run.finding.words)}" for run in runs] + self._report.unread

    def _what_is_passed_over(self) -> list[str]:
        runs, items = self._selection.passed_over, self._selection.other_items
        near = [f"  {_named(run)}: {_quoted(run.finding.words)}" for run in runs if not run.finding.is_unread]
        near += [f"  {path}: {_quoted(words)}" for path, words in self._report.near_files.items()]
        lines = []
        if near:
            matches = count(len(near), "near match", "near matches")
            lines += [f"Passed over {matches}. If one is the same customer, forget that too:", *_some(near)]
        if items and not (self._report.is_done or self._report.is_by_age):
            lines += [f"Would keep {count(len(items), 'item')} of those runs, as other customers':"]
            lines += _some([f"  {_named(run)}" for run in items])
        return lines

    def _text(self) -> str:
        return printable("\n".join(self._lines()))

    def _html(self) -> str:
        return html.page(*(html.tag("div", line) for line in self._lines()))


def _named(run: Found) -> str:
    return f"{run.id}  {run.name}, {f'key {_quoted(run.key)}' if run.key else 'no key'}"


def _why(run: Found) -> str:
    if not run.finding.is_wanted:
        return ": it goes with its items" if run.children else ": it goes with its parent"
    return f": {_quoted(run.finding.words)}" if run.finding.words else ""


def _quoted(words: str) -> str:
    return f'"{clip(" ".join(words.split()), _MOST_SHOWN)}"'


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LISTED
    return lines[:_MOST_LISTED] + [f"And {more:,} more."] * (more > 0)


def forget(context: Context, key: object, containing: object, yes: bool) -> Erasure:
    if (key is None) == (containing is None):
        raise UsageError("say what to forget, with either --key or --containing.")
    if key is not None:
        if not (given := keys.given_key(key)):
            raise UsageError("the key is empty.")
        done = _forget(context, Search(given), given, yes)
    elif isinstance(containing, str) and _is_long_enough(containing.strip()):
        done = _forget(context, Search(containing), None, yes)
    else:
        raise UsageError(f"--containing takes text of {_SHORTEST_TEXT} characters or more, since less is in every run.")
    try:
        context.refuse_unlisted_store()
    except UnlistedStore:
        done = Erasure(replace(done._report, is_elsewhere=True))
    if yes and (done.spared or done._report.is_elsewhere):
        raise CheckFailed(f"not all could be erased.\n{done._text()}", done)
    if yes and done._unread():
        raise CheckFailed(f"not all could be searched.\n{done._text()}", done)
    return done


def _is_long_enough(text: str) -> bool:
    """Whether the text can be a name. In Chinese, two characters can."""
    return len(text) + any(map(spelling.has_no_spaces, text)) >= _SHORTEST_TEXT


def _forget(context: Context, search: Search, key: str | None, yes: bool) -> Erasure:
    """Forget the runs with this `key`, or with none, whatever holds the text of the `search`."""
    database, label = context.database, context.layout.label
    found = list(choosing.survey(database, choosing.has_key(key) if key else choosing.holds(search)))
    selection = choosing.choose(found, with_parents=True)
    record_keys = {key} if key else {own for run in found if run.finding.is_wanted for own in run.record_keys}
    copies = project_copies.find(context.layout, search, record_keys, _files_of_examples(context))
    doomed = {run.id for run in selection.doomed}
    strays = [] if key else [stray for stray in erasing.strays(database, search) if stray.run not in doomed]
    is_forgotten = erasing.labels_to_forget(selection.doomed, key, search)
    left_over = [each for each in labels.every(database) if each.label.run not in doomed]
    names = _new_names(context)
    its_labels = Counter(names.get(it.label.pipeline, it.label.pipeline) for it in left_over if is_forgotten(it))
    unread = [] if key else [f"  {label(path)}" for path in copies.unread]
    stored = {run.id for run in found}
    for kept in () if key else (it.label for it in left_over if it.label.run not in stored and not is_forgotten(it)):
        if isinstance(match := search.in_value(kept.data), Unread):
            name = names.get(kept.pipeline, kept.pipeline)
            unread += [f"  a label of {name}, key {_quoted(kept.key or '')}: {_quoted(match.words)}"]
    if yes:
        selection = _erase(context, selection, None if key else search, is_forgotten)
        for path in copies.unaccepted:
            path.unlink(missing_ok=True)
    other_copies = [f"{stray.what} with {_quoted(stray.words)}" for stray in strays]
    other_copies += [f"{count(number, 'label')} of {name}" for name, number in its_labels.items()]
    other_copies += [f"the unsaved scorecard {label(path)}" for path in copies.unaccepted]
    near_files = {} if key else {label(path): words for path, words in copies.near.items()}
    fixtures = list(map(label, copies.committed))
    report = _Report(selection, yes, fixtures=fixtures, other_copies=other_copies, near_files=near_files)
    return _erasure(context, replace(report, holding=set(map(label, copies.holding)), unread=unread))


def _erasure(context: Context, report: _Report) -> Erasure:
    names, chosen = _new_names(context), report.selection

    def renamed(runs: list[Found]) -> list[Found]:
        return [replace(run, name=names.get(run.name, run.name)) for run in runs]

    chosen = Selection(renamed(chosen.doomed), chosen.spared, renamed(chosen.passed_over), renamed(chosen.other_items))
    return Erasure(replace(report, selection=chosen, is_on_a_server=bool(context.store_address.url_env)))


def _new_names(context: Context) -> dict[str, str]:
    """Return each renamed pipeline's name, by its former ones."""
    return {former: name for name, pipeline in _defined(context, "pipeline").items() for former in pipeline.was}


def _defined(context: Context, kind: str) -> dict[str, Any]:
    with suppress(ProjectError):  # A broken config must not stop an erasure.
        context.workspace.refresh()
    return context.workspace.all(kind)


def _files_of_examples(context: Context) -> list[Path]:
    sources = (skill.examples for skill in _defined(context, "skill").values())
    paths = (context.layout.config.parent / source.file for source in sources if source and source.file)
    return [path for path in paths if path.is_file()]


def prune(context: Context, older_than: object, yes: bool) -> Erasure:
    age = f"{older_than.total_seconds():f}s" if isinstance(older_than, timedelta) else older_than
    try:
        # A bare number would be seconds, where days are most likely meant.
        seconds = Fields({"age": str(age)}, "", Place("")).duration("age")
    except ProjectError:
        raise UsageError(f"--older-than takes a duration above zero, such as 30d or 12h, not {older_than!r}.") from None
    before = context.database.now() - seconds
    found = list(choosing.survey(context.database, lambda run: Finding(run.updated < before)))
    selection = choosing.choose(found, with_parents=False)
    doomed = {run.id for run in selection.doomed}
    theirs = [each for each in labels.every(context.database) if each.label.run in doomed]
    approvals = {each.id for each in theirs if each.is_plain_approval}
    if yes:
        selection = _erase(context, selection, None, lambda each: each.id in approvals)
    return _erasure(context, _Report(selection, yes, is_by_age=True, kept_labels=len(theirs) - len(approvals)))


def _erase(context: Context, selection: Selection, search: Search | None, is_forgotten: erasing.LabelTest) -> Selection:
    """Erase the selected runs, and return the selection as it has turned out."""
    if not context.database.exists():
        return selection
    moved = erasing.erase(context.database, selection.doomed, search, is_forgotten)
    return selection._replace(
        doomed=[run for run in selection.doomed if run.id not in moved],
        spared=selection.spared | dict.fromkeys(moved, "it went on meanwhile: try again"),
    )
