"""The rows of an evaluation: those of a table with their labels, or an agent's golden traces."""

from __future__ import annotations

from collections.abc import Sequence

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.schemas.reply_json import without_thinking
from notebook_agent.errors import UsageError
from notebook_agent.evals.results import Example
from notebook_agent.runtime.offline.golden import Trace
from notebook_agent.suite.replay.staged_cases import staged
from notebook_agent.suite.replay.suite import Suite

FEWEST_ROWS = 2
LOGGED_OUTPUT = "logged_output"  # A golden trace's own counterpart of `ai_output`.
HISTORY = "history"  # The column of a table that has the messages before an agent's `message`.


def refuse_too_few(examples: Sequence[Example], has_labels: bool) -> None:
    rows = sum(not has_labels or example.truth is not None for example in examples)
    if rows < FEWEST_ROWS:
        which = ("no", "only one")[rows] + (" labelled row" if has_labels else " row")
        raise UsageError(
            f"there is {which}, which is too few to tell how good the answers are.",
            next_step="Give it more: 30 show a large difference, and some hundreds a small one.",
        )


def golden_traces(suite: Suite, name: str) -> list[Trace]:
    """Return the agent's golden traces, without those that stage an error, which a live model cannot repeat."""
    subject, _, found = suite.load(name)
    assert isinstance(subject, Agent)
    if traces := [trace for trace in found if isinstance(trace, Trace) and not staged(subject, trace)]:
        return traces
    raise UsageError(f'every golden trace of "{name}" stages an error.', next_step="Save a chat, or give it a table.")


def of_trace(trace: Trace, with_logged_output: bool) -> Example:
    """All that the agent is told in it, and what it last said when it was recorded if a scorer reads that.

    A scorecard goes stale when its rows change, so they hold no words that do not count.
    """
    turns = [
        {
            "message": turn.message,
            "files": list(turn.files),
            "calls": [
                as_call(call) | {"result": turn.results.get(call["id"]), "decision": turn.decisions.get(call["id"])}
                for each in turn.script
                for call in each.calls
            ],
        }
        for turn in trace.turns
    ]
    data = {"trace": trace.name, "message": trace.turns[0].message, "history": trace.turns[0].history, "turns": turns}
    if with_logged_output:
        script = trace.turns[-1].script
        data[LOGGED_OUTPUT] = without_thinking(script[-1].text) if script else ""
    return Example(trace.name, trace.label, data, expected_calls(trace))


def expected_calls(trace: Trace) -> list[list[Data]]:
    """Return the tool calls that the trace records, as a list for each turn."""
    return [[as_call(call) for each in turn.script for call in each.calls] for turn in trace.turns]


def as_call(block: Data) -> Data:
    """Return a `tool_use` block in the form that scorers get."""
    return {"name": block["name"], "arguments": block["input"]}
