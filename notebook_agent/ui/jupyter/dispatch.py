"""Chooses the screen for something that is displayed while a person is there."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from notebook_agent.api.chat import Chat, Proposal, Turn
from notebook_agent.api.internals import control_of, static_bundle
from notebook_agent.api.run import Run
from notebook_agent.ui.cards.presenter import Bundle, Presenter
from notebook_agent.ui.cards.run_card import RunCard
from notebook_agent.ui.cards.stopped_run import StoppedRunCard
from notebook_agent.ui.jupyter.widget import Output, Widget


def show(subject: object) -> bool:
    """Display it under the running cell. False if static output will do."""
    if (presenter := _presenter(subject)) is None:
        return False
    Output(presenter, partial(_next_card, subject) if isinstance(subject, Run) else None).display()
    return True


def widget_for(subject: object) -> Widget | None:
    """Return a widget for the subject, or None if static output will do.

    It is for marimo, which shows the value of a cell and has no display handles.
    """
    presenter = _presenter(subject)
    return None if presenter is None else Widget(presenter)


def _presenter(subject: object) -> Presenter | None:
    if isinstance(subject, Run):
        return _for_run(subject)
    if isinstance(subject, Chat | Turn | Proposal):
        return _for_chat(subject)
    if type(subject).__name__ == "Review":  # Its module imports pandas.
        return _for_queue(subject)
    return None


def _for_run(run: Run) -> Presenter | None:
    if run.status != "waiting":
        return _if_stopped(run, partial(static_bundle, run))
    waits_for_children = run.pending is None
    return _for_queue(run) if waits_for_children else RunCard(control_of(run))


def _if_stopped(run: Run, static: Callable[[], Bundle]) -> Presenter | None:
    if not run.live or run.status in ("completed", "skipped", "waiting", "running"):
        return None
    card = StoppedRunCard(control_of(run), static)
    return card if card.has_buttons else None


def _next_card(run: Run, ended: Presenter) -> Presenter | None:
    """Return the card that takes the place of one that has ended, if the run needs more of this person."""
    if isinstance(ended, RunCard):
        error, printed = ended.error, ended.printed
        ended.error = ended.printed = ""  # They move to the next card, where the next click clears them.
        if card := _if_stopped(run, ended.ending_now):
            card.error, card.printed = error, printed
        return card
    if isinstance(ended, StoppedRunCard) and ended.was_clicked and run.status == "waiting":
        return _for_run(run)
    return None


def _for_queue(subject: object) -> Presenter | None:
    from notebook_agent.ui.jupyter import queue_presenters

    return queue_presenters.presenter_for(subject)


def _for_chat(subject: Chat | Turn | Proposal) -> Presenter | None:
    from notebook_agent.ui.jupyter import chat_presenters

    return chat_presenters.presenter_for(subject)
