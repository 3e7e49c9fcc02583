"""Answers an offline evaluation from the scorecards that have its very digests."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from notebook_agent.definitions.project.code_reach import Sources
from notebook_agent.errors import CheckFailed, ProjectError
from notebook_agent.evals import checking, folder
from notebook_agent.evals.folder import EvalFolder
from notebook_agent.evals.results import Measured, Results
from notebook_agent.evals.task import Contender, Task, fingerprint_of
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context


def recall(context: Context, task: Task, candidates: Mapping[str, Contender]) -> Results:
    layout, cards, broken = context.layout, dict[str, Measured](), []
    for name in folder.names(layout):
        try:
            if card := EvalFolder(layout, name).scorecard():
                cards[name] = _before_redaction(card, task)
        except ProjectError as error:
            broken.append(f"{error.place}: {error.cause}")
    sources, found, origins = Sources(context.workspace), {}, []
    for variant, candidate in candidates.items():
        now = fingerprint_of(task, candidate, context.workspace, sources)
        changes = {name: checking.changes(layout, task, now, card) for name, card in cards.items()}
        if (name := next((name for name in cards if not changes[name]), "")) == "":
            raise _none_fits(context, variant, candidate, changes, broken)
        found[variant] = replace(cards[name], types=candidate.types(context.workspace))
        origins.append(f"{folder.FOLDER}/{name}")
    note = f"No model was asked. These are the scores saved in {', '.join(dict.fromkeys(origins))}."
    return Results(task.examples, task.metrics, found, (note,))


def _before_redaction(card: Measured, task: Task) -> Measured:
    """Return a redacted scorecard under the ids of the task's rows, if it was measured on those very rows."""
    saved = sorted((original, row) for row, original in card.fingerprint.originals.items())
    given = sorted((example.digest, example.id) for example in task.examples)
    if [digest for digest, _ in saved] != [digest for digest, _ in given]:
        return card
    attempts = {own: card.attempts[row] for (_, row), (_, own) in zip(saved, given, strict=True)}
    fingerprint = card.fingerprint._replace(rows={row: digest for digest, row in given}, originals={})
    return replace(card, fingerprint=fingerprint, attempts={it.id: attempts[it.id] for it in task.examples})


def _none_fits(
    context: Context, variant: str, candidate: Contender, changes: Mapping[str, list[str]], broken: list[str]
) -> CheckFailed:
    lines, related = [f'"{variant}" has not been measured as it is now, so there is no scorecard to answer from.'], []
    for name in changes:
        with suppress(ProjectError):
            if EvalFolder(context.layout, name).definition().candidate.subject.name == candidate.subject.name:
                related.append(name)
    if nearest := min(related, key=lambda name: len(changes[name]), default=None):
        lines.append(f"Since {folder.FOLDER}/{nearest} was scored: {'; '.join(changes[nearest])}.")
    how = f"Unset {environment.OFFLINE}, evaluate" if environment.is_forced_offline() else "Evaluate"
    return CheckFailed("\n".join(lines + broken), next_step=f"{how} with live=True, and save each variant.")
