"""`Run`: one run of a pipeline, as its user holds it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from notebook_agent.api.display import Shown
from notebook_agent.api.run_control import RunControl
from notebook_agent.base.values import Data, thaw
from notebook_agent.engine.events import Asked, Defined, of_type
from notebook_agent.errors import ApprovalPending, RunFailed, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.views import html, provenance, requests, trace

if TYPE_CHECKING:
    import pandas as pd

    from notebook_agent.api.batch import Batch


@dataclass(frozen=True, repr=False)
class Request:
    """What waits for a decision. Get one from `Run.pending`. Print it to see its warnings too.

    Attributes:
        id: Names this request and no other. Pass it as `request=` to be sure of what you answer.
        step: The gate, or the agent step, that asks.
        draft: What is to be approved: the gate's `draft`, or else `ai_output`.
        writes: A dict for each write that may follow, with its `step`, its `action` and the `args` known so far.

    Example:
        >>> request = run.pending
        >>> run.approve(request=request.id)
    """

    id: str
    step: str
    draft: Any
    writes: list[Data]
    _asked: Asked
    _data: Data
    _traced: provenance.Provenance

    def __repr__(self) -> str:
        return requests.as_text(self._asked, self._traced)

    def _repr_html_(self) -> str:
        return str(html.page(requests.as_html(self._asked, self._traced, data=self._data)))


class Run(Shown):
    """One run of a pipeline. Get one from `Pipeline.run`, `Pipeline.start` or `Project.open`.

    Displayed in JupyterLab while it waits, it is an approval card. Its methods return the run, so they can be chained.

    Example:
        >>> run = pipeline.run(ticket)
        >>> run.approve().result["ai_output"]
    """

    def __init__(self, session: RunSession, is_reopened: bool = False) -> None:
        self._session, self._control = session, RunControl(session, is_reopened)

    @property
    def id(self) -> str:
        """The id by which `Project.open` and the commands find this run.

        Example:
            >>> project.open(run.id)
        """
        return self._session.id

    @property
    def name(self) -> str:
        """The name of its pipeline.

        Example:
            >>> project.test(run.name)
        """
        return self._session.name

    @property
    def live(self) -> bool:
        """True if it calls the model and the real actions, and False if fixtures answer.

        Example:
            >>> assert not pipeline.run(ticket).live
        """
        return self._session.live

    @property
    def status(self) -> str:
        """One of "ready", "running", "waiting", "queued", "completed", "skipped", "failed" and "in_doubt", as of now.

        A run is "ready" if it can go on, "queued" if its model call is deferred, and "in_doubt" if a write started and
        never ended.

        Example:
            >>> assert run.status == "waiting"
        """
        return self._session.look()

    @property
    def data(self) -> Data:
        """A copy of the run data so far: the input, and what each step has added.

        Example:
            >>> run.data["ai_output"]["reply"]
        """
        self._session.look()
        return dict(thaw(self._session.state.data))

    @property
    def error(self) -> str | None:
        """Why the run failed or is in doubt, or else None.

        Example:
            >>> assert run.error is None
        """
        return self._control.error()

    @property
    def trace(self) -> pd.DataFrame:
        """A DataFrame with a row for each step attempt or tool call, also those that a rewind has set aside.

        Its columns are step, type, attempt, status, source, input, output, error, model, input_tokens, output_tokens,
        cost and seconds. What is not known is NA.

        Example:
            >>> run.trace[["step", "status", "cost"]]
        """
        from notebook_agent.views import frames

        is_driven, events = self.status == "running", self._session.state.events
        types = {step.name: step.type for defined in of_type(Defined, events) for step in defined.steps}
        return frames.of_trace(trace.rows(events, types, is_driven=is_driven))

    @property
    def pending(self) -> Request | None:
        """The `Request` that waits for a decision, or None. Reading it counts as having seen it.

        Example:
            >>> run.pending.draft
        """
        if (asked := self._control.show_request()) is None:
            return None
        writes = [{"step": each.step, "action": each.action, "args": thaw(each.all_args)} for each in asked.writes]
        session = self._control.session
        traced = provenance.of(session, asked)
        return Request(asked.id, asked.step, thaw(asked.draft), writes, asked, session.state.data, traced)

    @property
    def children(self) -> Batch:
        """A `Batch` with a row for each item of the last `each` step that the run has reached.

        When its last row is decided, this run goes on.

        Raises:
            UsageError: The run has not reached an `each` step.

        Example:
            >>> step = {"name": "replies", "type": "each", "over": "tickets", "pipeline": "tickets", "key": "ticket_id"}
            >>> project.define(pipelines=[{"name": "inbox", "steps": [step]}])
            >>> inbox = project.pipeline("inbox").run({"tickets": [ticket]}, live=True)
            >>> inbox.children.decide(inbox.children.pending.assign(decision="approve"))
        """
        from notebook_agent.api.batch import Batch
        from notebook_agent.tables.child_rows import ChildRows

        return Batch(ChildRows(self._session))

    @property
    def result(self) -> Data:
        """The final data of a run that was completed or skipped. Offline, with nobody there, fixtures answer its gates.

        Raises:
            ApprovalPending: The run waits for a decision.
            RunFailed: It failed, or a write is in doubt.
            UsageError: It is live, and has not been run to its end.

        Example:
            >>> run.approve().result["ai_output"]
        """
        self._require_end()
        self._raise_if_broken()
        return self.data

    def step(self, name: str, again: bool = False) -> Run:
        """Run up to and including a step. If that step or an earlier one has changed, go back to it first.

        Args:
            name: The name of the step.
            again: Repeat the step although nothing has changed, even if it is a write.

        Returns:
            This run. A step that fails does not raise: see `status` and `error`.

        Raises:
            ApprovalPending: A gate before that step waits for a decision.
            UsageError: The pipeline has no such step.
            ProjectError: A definition is broken, or cannot run live.

        Example:
            >>> pipeline.start(ticket).step("triage").data["ai_output"]
        """
        if not self._control.step(name, environment.boolean(again, "again")):
            raise self._pending_error()
        return self

    def resume(self, again: bool = False) -> Run:
        """Go on to the end, or to the next gate. A failed step is tried again, unless that could repeat a write.

        Args:
            again: Repeat the write that raised or was held back. If you have mended its code, the new code is taken,
                and its gate asks again.

        Returns:
            This run.

        Raises:
            ProjectError: The remaining steps of a live run have changed since it started.
            StoreError: Another process is driving the run.

        Example:
            >>> pipeline.start(ticket).resume().status
        """
        self._control.resume(environment.boolean(again, "again"))
        return self

    def approve(self, edit: Any = None, *, note: str = "", request: str | None = None) -> Run:
        """Approve what the run waits for. It then goes on, unless you are stepping through it.

        Args:
            edit: A correction: a dict with some of the draft's fields, or the whole text of a draft that is text.
                Earlier gates that approved this draft ask again.
            note: Anything to keep with the decision. It shows in `trace` and `Project.approvals`, and no model sees it.
            request: The id of the request, or the name of the gate, that you mean. By default it is the one that waits.

        Returns:
            This run.

        Raises:
            DecisionError: Nothing waits, you have not seen what waits, or the edit does not fit the schema.
            ProjectError: It could not be carried out, as after a change of code. The request still waits.

        Example:
            >>> run.approve(edit={"reply": "We are on it."})
        """
        self._control.decide("approve", via="code", text=note, edit=edit, request=request)
        return self

    def skip(self, reason: str = "", *, request: str | None = None) -> Run:
        """End the run at its gate, or while it is queued, as "skipped". No later step runs.

        Args:
            reason: Why. It is kept with the decision, and a later request of the same record quotes it.
            request: The id of the request, or the name of the gate, that you mean. By default it is the one that waits.

        Returns:
            This run.

        Raises:
            DecisionError: Nothing waits, or you have not seen what waits.

        Example:
            >>> run.skip("Answered by phone.")
        """
        self._control.decide("skip", via="code", text=reason, request=request)
        return self

    def adjust(self, text: str, *, request: str | None = None) -> Run:
        """Have the model rewrite its draft. The gate then asks again.

        Args:
            text: What should change, in words for the model.
            request: The id of the request, or the name of the gate, that you mean. By default it is the one that waits.

        Returns:
            This run.

        Raises:
            DecisionError: Nothing waits, no ai step wrote the draft, or the gate's `max_adjust` is used up. Or the
                rewrite failed, and the request still waits.

        Example:
            >>> run.adjust("Shorter, please.").pending
        """
        self._control.decide("adjust", via="code", text=text, request=request)
        return self

    def reopen(self) -> Run:
        """Ask an expired request again, with a new id and deadline. The draft is the same, and no model is called.

        At an `each` step, it reopens the expired requests of the items. A request that still waits is asked again if
        the steps after it have changed.

        Returns:
            This run, which waits again.

        Raises:
            DecisionError: Nothing has expired, the record has a newer run, or a parent has gone on without this one.

        Example:
            >>> if "expired" in set(run.trace["status"]):
            ...     run.reopen().approve()
        """
        self._control.reopen()
        return self

    def resolve(self, *, done: bool, result: Data | None = None) -> Run:
        """Say whether the write that raised, or is in doubt, has happened. The run then goes on.

        Args:
            done: True if it happened. False if it did not, and so is to be made now.
            result: With `done=True`, what the write would have returned, if a later step needs that.

        Returns:
            This run.

        Raises:
            DecisionError: No write of this run raised or is in doubt.

        Example:
            >>> if run.status == "in_doubt":
            ...     run.resolve(done=True, result={"sent": True})
        """
        self._control.resolve(done, result)
        return self

    def fork(self, at: str) -> Run:
        """Make a new run that has this one's results before a step, and none of its decisions.

        A fork of a run with a key belongs to the same record, so it repeats none of that record's writes.

        Args:
            at: The name of the first step that the fork runs for itself.

        Returns:
            The new run, to go through with `step` or `resume`. The magics now mean this one.

        Raises:
            UsageError: The pipeline has no such step.

        Example:
            >>> other = run.fork(at="triage").step("triage")
        """
        self._session.look()
        return adopt(self._session.fork(self._session.setup(), at))

    def save(
        self,
        scenario: str | None = None,
        overwrite: bool = False,
        *,
        redact: Sequence[str] | None = None,
        accept_failures: bool = False,
    ) -> list[str]:
        """Write this run as a test: its input, a fixture for each step, what to expect, and the contract.

        Args:
            scenario: The name of the case. By default it is the one that the run played, or the folder's own.
            overwrite: Replace files that differ.
            redact: Names of fields, such as `["email"]`. Their values become stable stand-ins wherever they occur.
            accept_failures: Let a failed run replace a case that passed.

        Returns:
            The paths of the files, from the project's root.

        Raises:
            ApprovalPending: The run still waits for a decision.
            CheckFailed: The files would not replay as the run went, or a case that passed would expect a failure.
            UsageError: The name is taken, or no field has a name in `redact`.
            ProjectError: A file differs, and `overwrite` is not set. The message has the diff.

        Example:
            >>> run.approve().save("login")
        """
        from notebook_agent.suite.save import saving

        self._require_end()
        self._session.descendants(of_every_step=True)
        return saving.save_run(self._session, scenario, saving.SaveOptions.of(overwrite, redact, accept_failures))

    def _require_end(self) -> None:
        self._control.finish_from_fixtures()
        if (status := self.status) == "waiting":
            raise self._pending_error()
        if status == "in_doubt":
            self._raise_if_broken()
        if status in ("ready", "running", "queued"):
            then = "Wait for it." if status == "running" else self._control.next_step() or "Call resume() first."
            raise UsageError(f'the run of "{self.name}" is {status}, and has not ended.', next_step=then)

    def _raise_if_broken(self) -> None:
        if error := self.error:
            raise RunFailed(error, self, next_step=self._control.next_step() if self.status == "failed" else "")

    def _pending_error(self) -> ApprovalPending:
        state = self._session.state
        asked = state.pending or state.spawned
        assert asked is not None
        if environment.has_widgets() and not (isinstance(asked, Asked) and self._control.seen.has_seen(asked)):
            self._announce()
        return ApprovalPending(f'"{self.name}" waits at "{asked.step}".', self, next_step=self._control.next_step())

    def _text(self) -> str:
        return self._control.view().as_text()

    def _html(self) -> str:
        return self._control.view().as_html()

    def _looked_at(self) -> None:
        self._control.show_request()


def adopt(session: RunSession, is_reopened: bool = False) -> Run:
    """Hand out a run, and make it the one that the magics mean."""
    session.context.make_current(session, run := Run(session, is_reopened))
    return run
