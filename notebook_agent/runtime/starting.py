"""Starts a run, or finds the one that its key stands for."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from notebook_agent.base.values import Data, files_in
from notebook_agent.base.wording import how_to_resolve
from notebook_agent.engine import commands
from notebook_agent.engine.events import Started
from notebook_agent.engine.safety import rows
from notebook_agent.engine.safety.rows import Candidate, EarlierRun
from notebook_agent.errors import Busy, DecisionError, Overtaken
from notebook_agent.runtime import environment, staging
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.runtime.run_setup import RunSetup


class Opened(NamedTuple):
    session: RunSession
    is_reopened: bool


def open_run(
    setup: RunSetup, data: Data, key: str | None = None, scenario: str | None = None, stepped: bool = False
) -> Opened:
    """Find the run that the key stands for, or start a new one, for `run` and `start`.

    With the same key, data and definitions it is the same run.
    """
    keep_files(setup, data)
    earlier = _runs_under(setup, key) if key else []
    if earlier and (found := rows.for_run(Candidate(data, setup.pipeline, setup.steps, setup.variant), earlier)):
        session = setup.context.offline[found.id] if setup.case else RunSession(setup.context, found.id)
        assert isinstance(session, RunSession)
        return Opened(session, is_reopened=True)
    if in_doubt := next((run for run in earlier if run.status == "in_doubt"), None):
        raise DecisionError(
            f"a write of run {in_doubt.id}, which has the same key, is under way or in doubt, so no run was started.",
            next_step=f"Find out, then {how_to_resolve(in_doubt.id)}.",
        )
    start = Started(id="", name="", data=data, key=key, record_key=key, scenario=scenario, stepped=stepped)
    return Opened(start_run(setup, start, earlier), is_reopened=False)


def keep_files(setup: RunSetup, data: Data) -> None:
    """Copy the files in a live run's data into the store.

    That is done also for a run that is found again, whose copy may be lost.
    """
    if setup.case is None and (files := files_in(data)):
        from notebook_agent.store import kept_files

        kept_files.keep(setup.context.database, files)


def start_run(setup: RunSetup, start: Started, earlier: Sequence[EarlierRun]) -> RunSession:
    """Start a run with a new id, and with the name and the variant of `setup`.

    A new run of a record closes the `earlier` ones that wait. Raises Raced.
    """
    live = setup.case is None
    start = replace(start, id=setup.context.new_id(live), name=setup.pipeline.name, live=live, variant=setup.variant)
    if not (start.live and start.record_key):
        return RunSession.create(setup, start)
    older = tuple(run.id for run in rows.to_supersede(earlier, setup.variant) if not start.is_trial)
    follows = earlier[0].id if earlier else None
    session = RunSession.create(setup, replace(start, follows=follows, supersedes=older, by=setup.login))
    if older:
        session.apply(lambda _: [])  # The new run is on disk before an old one is closed in its favour.
        _supersede(session, older)
    return session


def _runs_under(setup: RunSetup, key: str) -> list[EarlierRun]:
    """Return the pipeline's runs under this key, the newest first."""
    if setup.case is None:
        from notebook_agent.store import records

        return records.runs(setup.context.database, setup.record_id(key))
    found = []
    for run in reversed(setup.context.started):
        if (run.name, run.state.start.key) == (setup.pipeline.name, key):
            fingerprint = rows.fingerprint_of(run.state)
            found.append(EarlierRun(run.id, run.state.status, fingerprint, False, partial(getattr, run, "state")))
    return found


def _supersede(new: RunSession, older: Sequence[str]) -> None:
    for run in older:
        # Whoever holds it finds the store's mark, and closes it if it comes to wait.
        with suppress(Busy, Overtaken):
            if (old := RunSession(new.context, run)).look() != "running":
                old.apply(partial(commands.supersede, by=new.id))
            if old.state.is_superseded:
                _after_superseding(new, old)


def _after_superseding(new: RunSession, old: RunSession) -> None:
    if old.state.spawned:
        children = filter(None, (old.child(child.run) for child in old.state.spawned.children))
        _supersede(new, [child.id for child in children if child.state.status == "waiting"])
    if gates := dict.fromkeys(each.step for each in old.state.approvals):
        environment.say(
            f"Run {new.id} supersedes run {old.id}, which had been approved at {', '.join(gates)} and still "
            "waited. Those approvals do not carry over, nor does any edit that came with them."
        )
    if staged := staging.read([old], who=None).get(old.id):
        what = f"the decision to {staged.action}" if staged.action else "an edit or a note"
        environment.say(
            f"Run {new.id} supersedes run {old.id}, for which {what} was staged in a review and not sent. "
            "That does not carry over: review the new run."
        )
