"""Starts a run, or finds the one that its key stands for."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from notebook_agent.base.values import Data, files_in
from notebook_agent.definitions.parts import rehearsal_of
from notebook_agent.engine import commands, jobs, writes
from notebook_agent.engine.events import Started
from notebook_agent.engine.jobs import OtherRun
from notebook_agent.errors import Busy, DecisionError, Overtaken
from notebook_agent.runtime import environment, staging
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.runtime.run_setup import RunSetup


class Opening(NamedTuple):
    data: Data
    key: str | None = None
    row: str | None = None
    fresh: bool = False  # Start a new run even if the key has one.
    scenario: str | None = None
    stepped: bool = False
    job_key: str | None = None  # By default the row's key, or else the run's.


class Opened(NamedTuple):
    session: RunSession
    is_reopened: bool


def open_run(setup: RunSetup, opening: Opening) -> Opened:
    """A new run of a job closes the older one that still waits."""
    context, live, opening = setup.context, setup.case is None, _kept_apart(setup, opening)
    if live and (files := files_in(opening.data)):
        from notebook_agent.store import kept_files

        kept_files.keep(context.database.path, files)  # Also for a run that is reopened, and whose copy was lost.
    job_key = opening.job_key or opening.row or opening.key
    others = _runs_under(setup, job_key) if job_key else []
    if not opening.fresh and (earlier := jobs.to_reopen(others, opening.key, opening.data, setup.steps)):
        found = RunSession(context, earlier.id) if live else context.offline[earlier.id]
        assert isinstance(found, RunSession)
        return Opened(found, is_reopened=True)
    if in_doubt := writes.run_in_doubt(others):
        raise DecisionError(
            f"a write of run {in_doubt.id}, which has the same key, is under way or in doubt, so no run was started.",
            next_step=f"Find out whether it happened, then say `resolve {in_doubt.id} --done` or `--retry`.",
        )
    start = Started(
        id=context.new_id(live),
        name=setup.pipeline.name,
        live=live,
        variant=setup.variant,
        **opening._replace(job_key=job_key)._asdict(),
    )
    session = RunSession.create(setup, replace(start, limits=setup.limits) if opening.row else start)
    if live and (older := jobs.to_supersede(others, opening.data, setup.variant)):
        session.apply(lambda _: [])  # The new run is on disk before the old one is closed in its favour.
        _supersede(session, older)
    return Opened(session, is_reopened=False)


def _kept_apart(setup: RunSetup, opening: Opening) -> Opening:
    """An evaluation's run is of no real job, so it stands for none and supersedes none. Only replies are shared."""
    if (mark := rehearsal_of(setup.variant)) is None:
        return opening
    job = f"evaluation\n{mark.rehearsal}\n{mark.repeat}\n{opening.job_key or opening.row}"
    return opening._replace(key=job, job_key=job, row=f"{opening.row}\n{mark.repeat}" if mark.repeat else opening.row)


def would_reopen_queued(setup: RunSetup, opening: Opening, queued_keys: set[str]) -> bool:
    if (opening := _kept_apart(setup, opening)).job_key is None or opening.job_key not in queued_keys:
        return False
    earlier = jobs.to_reopen(_runs_under(setup, opening.job_key), opening.key, opening.data, setup.steps)
    return bool(earlier and earlier.state.queued)


def _runs_under(setup: RunSetup, key: str) -> Sequence[OtherRun]:
    context, name = setup.context, setup.pipeline.name
    if setup.case:
        return [OtherRun(run.state) for run in context.started if (run.name, run.state.start.key) == (name, key)]
    from notebook_agent.store.event_log import KeyHistory

    return KeyHistory(context.database, name, key).runs()


def _supersede(new: RunSession, older: Sequence[OtherRun]) -> None:
    for other in older:
        # Somebody is deciding it at this very moment. The job still makes each write once.
        with suppress(Busy, Overtaken):
            (old := RunSession(new.context, other.id)).apply(partial(commands.supersede, by=new.id))
            if old.state.is_superseded and old.state.spawned:
                children = filter(None, (old.child(child.run) for child in old.state.spawned.children))
                _supersede(new, [OtherRun(child.state) for child in children if child.state.status == "waiting"])
            if old.state.is_superseded and (gates := dict.fromkeys(each.step for each in old.state.approvals)):
                environment.say(
                    f"Run {new.id} supersedes run {old.id}, which had been approved at {', '.join(gates)} and still "
                    "waited. Those approvals do not carry over, nor does any edit that came with them."
                )
            if old.state.is_superseded:
                _tell_of_staged(new, old)


def _tell_of_staged(new: RunSession, old: RunSession) -> None:
    if staged := staging.read([old], who=None).get(old.id):
        what = f"the decision to {staged.action}" if staged.action else "an edit or a note"
        environment.say(
            f"Run {new.id} supersedes run {old.id}, for which {what} was staged in a review and not sent. "
            "That does not carry over: review the new run."
        )
