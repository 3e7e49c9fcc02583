"""What to do when an offline run needs a reply that its fixtures do not have."""

from __future__ import annotations

from notebook_agent.engine.events import Stopped
from notebook_agent.engine.state import State
from notebook_agent.views.advice import Audience


def next_step(state: State, audience: Audience) -> str:
    """Empty unless that is why the run ended."""
    if isinstance(state.ending, Stopped) and state.rewriting:
        return _for_rewrite(state, state.rewriting, state.ending.step, audience)
    failure = state.failure
    if audience.in_ipython and failure and failure.fault.cause == "test" and failure.prompt is not None:
        return (
            f"Write the model's reply, just as it would come, in a cell under `{_first_line(state, failure.step)}`. "
            f"Then: %pipeline resume{audience.run(state)}"
        )
    return ""


def _for_rewrite(state: State, drafter: str, gate: str, audience: Audience) -> str:
    why = "No model is called offline, so a rewrite comes from the fixture."
    if not audience.in_ipython:
        entry = f'{{"text": "..."}} as entry {_attempt(state, drafter)}'
        return f'{why} Make that of "{drafter}" a list, with {entry}, and run it again. Or run it live.'
    run = audience.run(state, "--run")
    return (
        f"{why} Write it in a cell under `{_first_line(state, drafter)}`. "
        f"Then go back with `%pipeline step {drafter} --again{run}` and `%pipeline step {gate}{run}`, "
        "and adjust again. `test` fails on the unused rewrite until you have decided, said "
        f"`%pipeline resume{audience.run(state)}` and then `%pipeline save{run} --overwrite`."
    )


def _attempt(state: State, step: str) -> int:
    return state.visits.get(step, 0) + 1


def _first_line(state: State, step: str) -> str:
    scenario = f" --scenario {state.start.scenario}" if state.start.scenario else ""
    attempt = f" --attempt {n}" if (n := _attempt(state, step)) > 1 else ""
    return f"%%pipeline fixture {state.start.name} {step}{scenario}{attempt}"
