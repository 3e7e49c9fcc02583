"""What to do when an offline run needs a reply that its fixtures do not have."""

from __future__ import annotations

from notebook_agent.engine.events import Stopped
from notebook_agent.engine.state import State
from notebook_agent.views.advice import Audience
from notebook_agent.wherever import has_magics


def next_step(state: State, audience: Audience) -> str:
    """Return advice on writing the fixture that the run lacked, or "" unless that is why the run ended."""
    if isinstance(state.ending, Stopped) and state.rewriting:
        return _for_rewrite(state, state.rewriting)
    failure = state.failure
    if has_magics() and failure and failure.fault.cause == "test" and failure.prompt is not None:
        first_line = _first_line(state, failure.step, state.start.scenario)
        return (
            f"Write the model's reply, just as it would come, in a cell under `{first_line}`. "
            f"Then: {audience.on_run(state, 'resume')}"
        )
    return ""


def _for_rewrite(state: State, drafter: str) -> str:
    why = "No model is called offline, so a rewrite comes from the fixture."
    if not has_magics():
        entry = f'{{"text": "..."}} as entry {_attempt(state, drafter)}'
        return f'{why} Make that of "{drafter}" a list, with {entry}, and run it again. Or run it live.'
    scenario = state.start.scenario or "rewritten"  # Other scenarios inherit the folder's own files.
    return (
        f"{why} Write it in a cell under `{_first_line(state, drafter, scenario)}`. "
        f"Then say `%pipeline run {state.start.name} --scenario {scenario}`, and adjust again. "
        "`test` fails on the unused rewrite until you finish that run and say `%pipeline save --overwrite`."
    )


def _attempt(state: State, step: str) -> int:
    return state.visits.get(step, 0) + 1


def _first_line(state: State, step: str, scenario: str | None) -> str:
    case = f" --scenario {scenario}" if scenario else ""
    attempt = f" --attempt {n}" if (n := _attempt(state, step)) > 1 else ""
    return f"%%pipeline fixture {state.start.name} {step}{case}{attempt}"
