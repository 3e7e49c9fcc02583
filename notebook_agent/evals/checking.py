"""The check that needs no key: each scorecard is of the project as it is now, and its scores are high enough."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from notebook_agent import wherever
from notebook_agent.base.values import Data, alike
from notebook_agent.base.wording import count, suggest
from notebook_agent.definitions.project import label_examples
from notebook_agent.definitions.project.code_reach import Sources
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.errors import CheckFailed, Error, ProjectError
from notebook_agent.evals import folder, project_files, scorecard
from notebook_agent.evals.fingerprint import Fingerprint
from notebook_agent.evals.folder import EvalFolder, SavedDefinition
from notebook_agent.evals.results import Measured, spelt
from notebook_agent.evals.task import Subject, Task, fingerprint_of
from notebook_agent.runtime.offline.misses import Miss
from notebook_agent.suite.replay.suite import Suite
from notebook_agent.suite.replay.verdict import Verdict

_MOST_CHANGES = 12


@dataclass
class Checked:
    """The verdict on one saved evaluation."""

    name: str
    errors: list[str] = field(default_factory=list)
    next_step: str = ""
    scores: dict[str, float] = field(default_factory=dict)  # Only those that are of the project as it is now.
    at_least: dict[str, float] = field(default_factory=dict)
    headline: str = ""
    details: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)  # Why a pass may prove little.

    def as_verdict(self) -> Verdict:
        return Verdict(self.name, "scorecard", [Miss(error) for error in self.errors], label=self.name)

    def as_data(self) -> Data:
        return self.as_verdict().as_data() | {
            "scores": self.scores,
            "at_least": self.at_least,
            "next_step": self.next_step,
        }

    def lines(self) -> list[str]:
        first = f"[eval] {self.name}: {'FAILED' if self.errors else 'passed'}. {self.headline}".rstrip()
        return [first, *(f"  {line}" for line in (*self.errors, *self.cautions, *self.details, self.next_step) if line)]

    def take_scores(self, measured: Measured, task: Task, definition: SavedDefinition) -> None:
        self.scores = {metric: measured.mean(metric) for metric in task.metrics}
        self.at_least = definition.at_least
        self.errors += below_floors(measured, definition.at_least)
        parts = []
        for metric, mean in self.scores.items():
            is_share, least = measured.is_share(metric), definition.at_least.get(metric)
            floor = "" if least is None else f" (at least {spelt(least, is_share)})"
            scored = len(measured.scores(metric))
            among = f" from {scored:,} scored" if scored < len(task.examples) else ""
            parts.append(f"{metric} {spelt(mean, is_share)}{among}{floor}")
        failed = f", of which {len(measured.failed):,} failed" if measured.failed else ""
        self.headline = f"{', '.join(parts)}, on {count(len(task.examples), 'row')}{failed}."


def command(name: str, flags: str) -> str:
    return wherever.command(f"eval {shlex.quote(name)} {flags}")


def chosen(suite: Suite, names: Sequence[str]) -> list[EvalFolder]:
    layout = suite.workspace.layout
    known = folder.names(layout)
    for name in names:
        if name not in known:
            hint = suggest(name, known) or "Save one with na.evaluate(…).save(NAME)."
            raise CheckFailed(f'there is no scorecard "{name}" in {folder.FOLDER}/.', next_step=hint)
    if not known:
        cause = f"there is no scorecard in {folder.FOLDER}/, so nothing was checked."
        raise CheckFailed(cause, next_step="Save one with na.evaluate(…).save(NAME).")
    return [EvalFolder(layout, name) for name in dict.fromkeys(names or known)]


def fingerprint_now(suite: Suite, task: Task, definition: SavedDefinition) -> Fingerprint:
    workspace = suite.workspace
    _refuse_labels_with_no_store(suite, task, definition)
    sources = Sources(workspace)
    return fingerprint_of(task, definition.candidate, workspace, sources)


def _refuse_labels_with_no_store(suite: Suite, task: Task, definition: SavedDefinition) -> None:
    judges = [scorer for scorer in task.scorers.values() if isinstance(scorer, Subject)]
    for subject in (definition.candidate.subject, *judges):
        linked = subject.linked(suite.workspace)
        for step in label_examples.steps_with_examples(linked) if isinstance(linked, Pipeline) else ():
            if step.examples and step.examples.rows is None:
                raise ProjectError(
                    f'the examples of "{step.skill}" are labels in a store, and a checkout has none.',
                    place=step.examples.source.place,
                    next_step=f"Say `notebook-agent labels {subject.name} --out examples.jsonl`, change "
                    '"labels: true" to "file: examples.jsonl", and measure again.',
                )


def changes(layout: Layout, task: Task, now: Fingerprint, measured: Measured) -> list[str]:
    found = now.changes_since(measured.fingerprint, {example.id: example.name for example in task.examples})
    found += project_files.changed(layout, measured.fingerprint.files or {})
    more = [f"and {len(found) - _MOST_CHANGES} more changes"] if len(found) > _MOST_CHANGES else []
    return found[:_MOST_CHANGES] + more


def check(suite: Suite, target: EvalFolder) -> Checked:
    checked = Checked(target.name)
    measure = f"Measure it with: {command(target.name, '--live --save')}"
    try:
        task = target.task(definition := target.definition(), suite)
        now = fingerprint_now(suite, task, definition)
    except Error as error:
        return Checked(target.name, [str(error)])
    try:
        measured = target.scorecard()
    except scorecard.NewerFormat as error:
        return Checked(target.name, [str(error)])
    except ProjectError as error:
        return Checked(target.name, [f"{error.place}: {error.cause}"], f"Restore it from git. Or m{measure[1:]}")
    if measured is None:
        return Checked(target.name, [f"there is no scorecard, {target.label(folder.SCORECARD)}"], measure)
    if stale := changes(target.layout, task, now, measured):
        checked.errors = [f"stale: {change}" for change in stale]
        checked.headline = f"It was scored on {measured.scored_on}, and things have changed since."
        checked.next_step = (
            f"To compare with the scorecard: {command(target.name, '--live')}. Add --save to accept the result."
        )
        if definition.has_vars and any("vars" in change for change in stale):
            checked.errors.append(
                f'it was measured with the "vars" in {target.label(folder.DEFINITION)}, which the project does not '
                "send. Move them into the skill or the step, and the scorecard counts again."
            )
        return checked
    checked.take_scores(measured, task, definition)
    if checked.errors:
        checked.next_step = f"Improve it and measure again, or lower at_least in {target.label(folder.DEFINITION)}."
    return checked


def below_floors(measured: Measured, at_least: Mapping[str, float]) -> Iterator[str]:
    for metric, least in at_least.items():
        if not ((mean := measured.mean(metric)) >= least or alike(mean, least)):
            yield f"{metric} is {mean:.4g}, which is below at_least {least:g}"


def last_scorecard(target: EvalFolder) -> Measured | None:
    """Return the saved scorecard to whoever is about to replace it, or None if it is missing or broken."""
    try:
        return target.scorecard()
    except scorecard.NewerFormat:
        raise
    except ProjectError:
        return None
