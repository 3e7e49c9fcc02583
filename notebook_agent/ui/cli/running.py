"""The commands that begin, drive and keep a run."""

from __future__ import annotations

from typing import Any

from notebook_agent.api.chat import Chat
from notebook_agent.api.internals import control_of, raise_if_broken, with_model
from notebook_agent.api.run import Run
from notebook_agent.errors import ApprovalPending, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.run_setup import every_gate
from notebook_agent.ui.cli import prompting
from notebook_agent.ui.cli.invocation import Exit, Invocation


def conclude(call: Invocation, run: Run) -> Run:
    """Show where the run stands. In a terminal, its gates are asked there and then."""
    if environment.at_terminal() and (not call.is_magic or environment.is_attended()):
        prompting.ask_at_gates(run)
    if not call.is_magic and not run.live and run.status == "waiting" and not environment.at_terminal():
        session = control_of(run).session  # An offline run ends with this process, so its fixtures answer.
        session.resume(session.setup(), decides=every_gate)
    if call.is_magic:
        raise_if_broken(run)
    call.show(run)
    if not call.is_magic and run.status != "waiting" and (ancestors := control_of(run).taken_on):
        conclude(call, Run(ancestors[-1]))
    if not call.is_magic and not run.live and run.status == "waiting":
        call.print("An offline run ends with this command, so it is left undecided.")
    if not call.is_magic and (code := {"waiting": 3, "queued": 3, "failed": 1, "in_doubt": 1}.get(run.status)):
        failure = control_of(run).session.state.failure
        raise Exit(3 if failure and failure.fault.cause == "held" else code)
    return run


def _begin(call: Invocation, how: str, **more: bool) -> Run:
    given = call.options
    begin = getattr(with_model(call.project.pipeline(given.name), given.model), how)
    return conclude(call, begin(call.value(given.data, "--data"), given.live, given.key, given.scenario, **more))


def run(call: Invocation) -> Any:
    return _begin(call, "run", trial=call.options.trial)


def start(call: Invocation) -> Any:
    if not call.is_magic and not environment.boolean(call.options.live, "--live"):
        raise UsageError(
            "an offline run ends with this command, so it cannot be stepped.",
            next_step="Use `run`, --live, or a notebook.",
        )
    return _begin(call, "start")


def step(call: Invocation) -> Any:
    run = call.run()
    try:
        run.step(call.options.step, call.options.again)
    except ApprovalPending:
        if not environment.at_terminal():
            if not call.is_magic:
                call.show(run)
            raise
        prompting.ask_at_gates(run)
        run.step(call.options.step, call.options.again)
    return conclude(call, run)


def resume(call: Invocation) -> Any:
    return conclude(call, call.run().resume(call.options.again))


def resolve(call: Invocation) -> Any:
    given = call.options
    if given.done == given.retry:
        raise UsageError("say --done if the write happened, or --retry if it did not.")
    held = call.held(given.run or given.id)
    held.resolve(done=given.done, result=call.value(given.result, "--result"))
    return conclude(call, held) if isinstance(held, Run) else call.show(held)


def use(call: Invocation) -> Any:
    return call.show(call.held(call.options.run or call.options.id))


def _table(call: Invocation, table: Any, if_empty: str) -> Any:
    if call.is_magic:
        return table
    call.print(table.to_string(index=False, max_colwidth=60) if len(table) else if_empty)


def runs(call: Invocation) -> Any:
    table = call.project.runs(call.options.status, call.options.name)
    if not call.is_magic:
        table = table.drop(columns=["live", "updated"]).assign(created=table["created"].dt.strftime("%Y-%m-%d %H:%MZ"))
    hidden = f"{environment.OFFLINE} is set, so live runs are not listed."
    none = "No run matches." if call.options.status or call.options.name else "There are no live runs yet."
    return _table(call, table, hidden if environment.is_forced_offline() else none)


def trace(call: Invocation) -> Any:
    held = call.held(call.options.run or call.options.id)
    if isinstance(held, Chat) and not held.turns:
        raise UsageError("this chat has no turns yet.", next_step="Send a message first.")
    return _table(call, held.trace if isinstance(held, Run) else held.turns[-1].trace, "Nothing has run yet.")


def save(call: Invocation) -> Any:
    given = call.options
    held = call.held(given.run or given.id)
    if isinstance(held, Chat) and not given.scenario:
        raise UsageError("name the golden trace with --scenario NAME.")
    if isinstance(held, Run):
        saved = held.save(given.scenario, given.overwrite, redact=given.redact, accept_failures=given.accept_failures)
    elif given.accept_failures:
        raise UsageError("a golden trace cannot expect a failure.", next_step="Leave out --accept-failures.")
    else:
        saved = held.save(given.scenario, given.overwrite, redact=given.redact)
    call.print("\n".join(f"saved {path}" for path in saved))
