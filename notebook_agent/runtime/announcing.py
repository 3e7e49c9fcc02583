"""Tells people, through Apprise, that requests wait. A notice has no draft, no key and no token, and fails no run."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlencode

from notebook_agent.base import extras
from notebook_agent.base.values import digest
from notebook_agent.base.wording import count
from notebook_agent.definitions.parts import Notices
from notebook_agent.engine.events import Decided, Reopened, of_type
from notebook_agent.errors import Error
from notebook_agent.runtime import environment
from notebook_agent.runtime.family import FamilySession

_GATHERED: ContextVar[list[FamilySession] | None] = ContextVar("gathered", default=None)


@contextmanager
def gathered() -> Iterator[None]:
    """Hold back the notices of all that comes to wait in here, and announce them as one at the end."""
    if _GATHERED.get() is not None:
        yield
        return
    token = _GATHERED.set(runs := list[FamilySession]())
    try:
        yield
    finally:
        _GATHERED.reset(token)
        announce(runs)


def announce(runs: Iterable[FamilySession]) -> None:
    """Send a notice of those of these runs and their children that wait, and that nobody has been told of.

    Inside `gathered`, it is put off until the end.
    """
    if (later := _GATHERED.get()) is not None:
        later += runs
    elif unfinished := [run for run in runs if run.live and not run.state.ending]:
        try:
            if notices := unfinished[0].context.workspace.settings.notices:
                family = {each.id: each for run in unfinished for each in (run, *run.descendants())}
                _send(notices, [each for each in family.values() if each.state.pending])
        except Error as error:
            environment.say(f"No notice was sent: {error}")


def _send(notices: Notices, waiting: list[FamilySession]) -> None:
    from notebook_agent.store import noticed

    if not waiting:
        return
    database = waiting[0].context.database
    for number, service in enumerate(_services(notices), 1):
        address = _address_id(service)
        if not (new := noticed.unsent(database, {run.id: _notice_id(run, address) for run in waiting})):
            continue
        if _delivers(service, *_message([run for run in waiting if run.id in new], notices.link)):
            noticed.note_sent(database, new)
        else:
            environment.say(
                f"The notice to {service.service_name} (URL {number} in {notices.urls_env}) could not be sent. "
                "The requests wait all the same. Running or resuming them tries it again."
            )


def _services(notices: Notices) -> list[Any]:
    if not (urls := os.environ.get(notices.urls_env, "").strip()):
        raise Error(f"{notices.urls_env} is not set.", next_step="Put one or more Apprise URLs in it.")
    extras.require("notices", "a notice")
    import apprise

    services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, interpret_escapes=False))
    if not services.add(urls):  # The URLs are secrets, so none is quoted.
        environment.say(f"Apprise cannot use a URL in {notices.urls_env}, so no notice goes there.")
    return list(services)


def _address_id(service: Any) -> str:
    """Return a digest that names a notice service and its recipients.

    `url_id` leaves out the recipients. The URL has them, in an order that differs between processes.
    """
    return digest([service.url_id(), sorted(re.split(r"%2C|\W", service.url(privacy=True)))])


def _notice_id(run: FamilySession, service: str) -> str:
    """Return the id of the notice that tells this service of the run's present wait.

    A rewrite or a new warning is the same wait. It is a new one if it was reopened, or follows an approval, as when a
    gate asks again. So it is after an edit that undoes an approval towards a quorum.
    """
    state, asked = run.state, run.state.pending
    assert asked is not None
    endorsed = {each.counts_for for each in state.endorsements}
    approvals = [
        *(each for each in of_type(Decided, state.events) if each.action == "approve"),
        *(each for each in state.endorsements if each.approval.edit and each.approval.request.id in endorsed),
    ]
    wait = [asked.step, asked.before, asked.proposal, len(of_type(Reopened, state.events)), service]
    return digest([*wait, len(approvals)] if approvals else wait)[:16]


def _message(waiting: list[FamilySession], link: str | None) -> tuple[str, str]:
    places = Counter((run.name, asked.step, asked.panel) for run in waiting if (asked := run.state.pending))
    lines = [
        f"{name}: {number:,} at {step}" + (f", for {panel}" if panel.approvers else "")
        for (name, step, panel), number in places.items()
    ]
    title = f"{count(len(waiting), 'request')} {'waits' if len(waiting) == 1 else 'wait'} for a decision"
    return title, "\n".join([*lines, *([_link_to(waiting, link)] if link else [])])


def _link_to(waiting: list[FamilySession], inbox: str) -> str:
    """Return the address of the one request, or else of the list that has them all."""
    if len(waiting) == 1 and (asked := waiting[0].state.pending):
        place = {"request": asked.id}
    else:
        names = {run.name for run in waiting}
        place = {"list": "waiting"} | ({"name": min(names)} if len(names) == 1 else {})
    return f"{inbox.rstrip('/')}/#{urlencode(place)}"


def _delivers(service: Any, title: str, body: str) -> bool:
    import apprise

    return bool(apprise.Apprise(service).notify(body=body, title=title, body_format=apprise.NotifyFormat.TEXT))
