"""One person's hold on a run: what they have seen of it, and their commands with what follows from each."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from notebook_agent.base.values import as_text
from notebook_agent.engine import commands, redefining
from notebook_agent.engine.event_fields import Action
from notebook_agent.engine.event_queries import notified
from notebook_agent.engine.events import Asked, Spawned, of_type
from notebook_agent.engine.reopening import expired_request
from notebook_agent.errors import DecisionError, ProjectError
from notebook_agent.runtime import announcing, environment, interrupts, obstacles, parents, reopening, spent_keys
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.runtime.run_setup import Decides, RunSetup, every_gate
from notebook_agent.runtime.seen_requests import SeenRequests
from notebook_agent.views import advice, fixture_advice, progress, provenance
from notebook_agent.views.runs import RunView


def _audience() -> advice.Audience:
    return advice.Audience(environment.shell() is not None, environment.is_attended())


class RunControl:
    def __init__(self, session: RunSession, is_reopened: bool = False) -> None:
        self.session, self.seen = session, SeenRequests(session, is_reopened)
        self._focus: str | None = None
        self._events_seen: int | None = None
        self.taken_on: list[RunSession] = []  # The ancestors that went on after its last command, from its parent up.
        self.has_decided = False  # Whether a decision was recorded through this object, whatever failed after it.

    def show_request(self) -> Asked | None:
        """The open request, which the person is taken to see from now on."""
        self.seen.saw(asked := self.session.request_to_show())
        return asked

    def begin(self, setup: RunSetup, stepped: bool) -> None:
        with self._driving():
            if not stepped:
                self.session.resume(setup)

    def step(self, name: str, again: bool) -> bool:
        """False if the run waits at a gate before that step."""
        session = self.session
        setup = session.setup()
        target, index = session.index(setup, name), setup.pipeline.index
        with self._driving():
            session.step(
                setup, name, again, self._fixtures_decide(lambda question: index.get(question.step, -1) < target)
            )
        self._focus = name
        if (asked := session.state.pending) and asked.step == name:
            self.show_request()
        awaited = asked or (None if session.state.ending else session.state.spawned)
        return not (awaited and index.get(awaited.step, -1) < target)

    def resume(self, again: bool) -> None:
        session = self.session
        with self._driving():
            asked = session.state.pending or (None if session.state.ending else session.state.spawned)
            decides = self._fixtures_decide(lambda question: question.step == asked.step) if asked else None
            session.resume(session.setup(), again, decides)
        self._focus = None

    def finish_from_fixtures(self) -> None:
        """Offline, and with nobody there to ask, go on through every gate."""
        if not self.session.live and self.session.look() in ("ready", "waiting"):
            self.session.resume(self.session.setup(), decides=self._fixtures_decide(every_gate))

    def decide(self, action: Action, *, via: str, text: str = "", edit: Any = None, request: str | None = None) -> None:
        session = self.session
        choice = session.choice(action, via, text, edit)
        if request is None and self.seen.repeats(choice):
            environment.say(
                f'This {action} was made when "{session.name}" first ran with this key, and is not made again.'
            )
            return
        if action == "skip" and request is None and session.look() == "queued" and session.state.queued:
            session.apply(lambda state: commands.withdraw(state, text))
            return
        with obstacles.commands_withheld(session), self._driving():
            asked = self.seen.meant(request)
            commands.decide(session.state, asked.id, choice)  # What is wrong with the answer itself is said first.
            setup = obstacles.setup_to_carry_out(session, choice)
            session.record_decision(asked.id, choice)
            self.has_decided = True
            self.seen.decided(asked, choice)
            if not (session.state.pending or session.state.ending):
                with parents.after("The decision", in_notebook=obstacles.is_for_its_notebook(session)):
                    session.after_decision(asked, setup or session.setup())
                obstacles.refuse_failed_rewrite(session)
        self._focus = None

    def reopen(self, via: str = "code") -> None:
        """Ask its expired request again, or those of the children that it waits for. Raises DecisionError.

        A request that waits is asked again if the definitions after it have changed.
        """
        session = self.session
        may_redefine = session.live and not (session.reviewer or obstacles.is_for_its_notebook(session))
        if may_redefine and session.look() == "waiting" and session.state.pending:
            if session.ask_under_new_definitions():
                announcing.announce([session])
                return
        if not (runs := reopening.expired([session])) and via == "code" and self.seen.repeats_reopening:
            environment.say(
                f'"{session.name}" was reopened when it first ran with this key, and is not reopened again.'
            )
            return
        expired = expired_request(session.state)
        outcome = reopening.reopen(runs or [session], via)
        if not outcome.reopened:
            with obstacles.commands_withheld(session):
                raise outcome.refused[0]
        if outcome.refused:
            environment.say(outcome.remark())
        if expired and self.seen.has_seen(expired):
            self.seen.saw(session.state.pending)
        self._focus = None

    def resolve(self, done: bool, result: Any) -> None:
        session = self.session
        if session.look() != "skipped" and (child := self._unsettled_child()):
            RunControl(child).resolve(done, result)
            return
        with self._driving():
            session.record_resolution(done, result, "code")
            if not session.state.stepped:
                with parents.after("Your answer"):
                    session.resume(session.setup())

    def _unsettled_child(self) -> RunSession | None:
        stuck = [child for child in self.session.descendants() if child.look() in ("in_doubt", "failed")]
        if len(found := [child for child in stuck if child.state.history.unsettled()]) > 1:
            raise DecisionError(
                f'{len(found)} items of "{self.session.name}" have a write in doubt.',
                next_step=f"Resolve each by its own id: {', '.join(child.id for child in found)}.",
            )
        return found[0] if found else None

    def _in_doubt_advice(self) -> str:
        runs = [self.session, *self.session.descendants()]
        return "\n".join(advice.next_step(run.state, _audience()) for run in runs if run.state.status == "in_doubt")

    def error(self) -> str | None:
        status, state = self.session.look(), self.session.state
        if status == "in_doubt":
            return self._in_doubt_advice()
        return state.failure.fault.located() if status == "failed" and state.failure else None

    def next_step(self) -> str:
        session, audience = self.session, _audience()
        has_fixture_files = not (session.live or session.row)
        if has_fixture_files and (mend := fixture_advice.next_step(session.state, audience)):
            return mend
        if past_changes := self.way_past_changes() or obstacles.changes_in_the_way(session):
            return past_changes
        if session.state.spawned is None or session.state.status == "skipped":
            return advice.next_step(session.state, audience)
        if (status := session.look()) == "in_doubt":
            return self._in_doubt_advice()
        idle = [child.state for child in session.descendants() if child.look() != "running"]
        return advice.for_parent(session.state, status, [child for child in idle if not child.spawned], audience)

    def way_past_changes(self) -> str | None:
        """Return how to go on if `resume` would be refused because the definitions have changed, and else None."""
        session, state = self.session, self.session.state
        if not (session.live and session.look() in ("ready", "failed")):
            return None
        again = state.failure is not None and state.failure.needs_again
        try:
            setup = session.setup()
        except ProjectError as error:
            return None if again else f"It cannot go on here: {error}"
        mended = redefining.mended(state, setup.steps, again)
        if redefining.first_changed_ahead(mended, len(state.done), setup.steps) is None:
            return None
        return advice.after_changes(state, session.step_past_changes(setup), _audience())

    @contextmanager
    def only_at(self, events: int) -> Iterator[None]:
        """Refuse a command in here unless the run has this many events, as it had when the person saw it."""
        self._events_seen = events
        try:
            yield
        finally:
            self._events_seen = None

    def _after_interrupt(self) -> str:
        session = self.session
        status = session.look()
        then = advice.how_to_go_on(session.state, _audience()) if status == "ready" else self.next_step()
        stands = f'The run of "{session.name}" is {status.replace("_", " ")}, and keeps what it has finished'
        return ". ".join([stands, *then.splitlines()])

    def view(self) -> RunView:
        # A headless notebook's saved output must not change when a prompt is reworded.
        prompts = self.session.live or not environment.is_headless_kernel()
        status = self.session.look()
        state = self.session.state
        traced = provenance.of(self.session, state.pending) if state.pending else None
        return RunView(state, status, self.next_step(), self._focus, prompts, traced)

    def _fixtures_decide(self, which: Decides) -> Decides | None:
        return which if environment.fixtures_decide(self.session.live) else None

    @contextmanager
    def _driving(self) -> Iterator[None]:
        session = self.session
        with interrupts.explained(self._after_interrupt), session.held() as state:
            began, written, is_streamed = len(state.events), len(state.history.writes), False
            if self._events_seen not in (None, began):
                raise DecisionError("the run has moved on since this was shown, so nothing was done.")
            if not session.live or session.journal.listener:
                yield
            else:
                with progress.streaming(session.speaker) as listener, session.listening(listener):
                    is_streamed = True
                    yield
        unguarded = [
            write for write in session.state.history.writes[written:] if not (write.claim or write.is_borrowed)
        ]
        for repeat in spent_keys.of_same_input(session, {write.target.action for write in unguarded}):
            environment.say(repeat)  # With no gate, or an approval from code, nobody has read a request.
        if of_type(Spawned, state.events[began:]) and session.look() == "ready":
            parents.go_on([session])  # Whoever decided its last child meanwhile found it busy.
        self.taken_on = parents.go_on_after([session])
        announcing.announce([session, *self.taken_on])
        if is_streamed and environment.shell() is None:  # A notebook shows them with the run.
            for shown in notified(state.events[began:]):
                environment.say(f"[notify] {as_text(shown)}")
