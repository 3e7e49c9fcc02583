"""Puts a better prompt into its file, writes its scorecard, and reads the result back for an offline replay."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from notebook_agent.base import files, jsondoc, yaml_edit
from notebook_agent.definitions.project.code_reach import Sources
from notebook_agent.errors import CheckFailed, Place, ProjectError, UsageError
from notebook_agent.evals import checking, folder, saving, scorecard
from notebook_agent.evals.evaluator import described
from notebook_agent.evals.folder import EvalFolder
from notebook_agent.evals.results import Results
from notebook_agent.evals.task import Subject, fingerprint_of
from notebook_agent.improving.outcome import Outcome, Point
from notebook_agent.improving.problem import AFTER, BEFORE, Problem
from notebook_agent.runtime import environment
from notebook_agent.suite.replay.suite import Suite
from notebook_agent.suite.save.saving import SaveOptions

RECORD = "improvement.json"


class PromptFile:
    """The file that holds the prompt, as it was when the search began. `path` is None for a cell or a variant."""

    def __init__(self, problem: Problem) -> None:
        self._problem, place = problem, problem.template.place
        self._label = place.file if place else ""
        path = problem.context.layout.root / self._label
        self.path = path if path.is_file() else None
        self._content = path.read_bytes() if self.path else b""

    def save(self, outcome: Outcome, name: str, at_least: Mapping[str, float] | None, overwrite: bool) -> list[str]:
        """Write the prompt and its scorecard. If the scorecard is refused, the prompt is put back."""
        problem, workspace = self._problem, self._problem.context.workspace
        if self.path is None:
            raise UsageError(
                "nothing was saved, because the prompt is not from a file of the project.",
                next_step="Put it into skills/, and improve that skill. The replies are reused.",
            )
        edited = self._edited(outcome.prompts[AFTER])
        found = self.path.read_bytes() if self.path.exists() else b""
        if found not in (self._content, edited):
            raise ProjectError(
                "nothing was saved, because this file has changed since the search began.",
                place=Place(self._label),
                next_step="Run improve again, or copy the prompt from the result's .prompt.",
            )
        target, task = EvalFolder(workspace.layout, name), problem.plan_for({}, problem.held_out).task
        saving.refuse_unfinished(outcome.results, AFTER)
        current = _current(problem) - {name}
        files.write_atomically(self.path, edited, self._label)
        try:
            own = problem.contender._replace(subject=Subject(problem.contender.subject.name))
            measured, options = outcome.results.variants[AFTER], SaveOptions.of(overwrite, None, False)
            paths = saving.save(workspace, name, task, own, measured, at_least, options)
        except BaseException:
            files.write_atomically(self.path, found, self._label)
            raise
        files.write_atomically(target.path(RECORD), _as_text(problem, outcome), target.label(RECORD))
        for stale in sorted(current - _current(problem)):
            measure = checking.command(stale, "--live --save")
            environment.say(f"{folder.FOLDER}/{stale} is of the old prompt. Measure it again with: {measure}")
        return [self._label, *paths, target.label(RECORD)]

    def _edited(self, prompt: str) -> bytes:
        step, source = self._problem.step, self._problem.template.source
        try:
            text = self._content.decode()
            owners = [
                node
                for node in _nodes(yaml_edit.parse(text))
                if _value(node, "prompt") == source and _value(node, "name") in (step.name, step.skill, None)
            ]
            if len(owners) != 1:
                raise yaml_edit.CannotEdit
            return yaml_edit.with_text(text, owners[0], "prompt", prompt).encode()
        except (yaml_edit.CannotEdit, UnicodeError):
            raise ProjectError(
                "nothing was saved, because the prompt has no single place in this file, or the file is not UTF-8.",
                place=Place(self._label),
                next_step="Copy the prompt from the result's .prompt.",
            ) from None


def _nodes(node: yaml_edit.Node | None) -> Iterator[yaml_edit.Node]:
    if node:
        yield node
        for child in node.children:
            yield from _nodes(child)


def _value(node: yaml_edit.Node, key: str) -> str | None:
    found = node.get(key) if node.kind == "mapping" else None
    return found.value if found else None


def _current(problem: Problem) -> set[str]:
    """Return the names of the scorecards that `eval` passes now."""
    suite, layout = Suite.of(problem.context), problem.context.layout
    return {name for name in folder.names(layout) if not checking.check(suite, EvalFolder(layout, name)).errors}


def _as_text(problem: Problem, outcome: Outcome) -> str:
    results = outcome.results
    record = {
        "format": 1,
        "step": problem.step.name,
        "rows": problem.rows_digest,
        "asked": outcome.asked,
        "prompts": outcome.prompts,
        "cost": outcome.cost,
        "remark": outcome.remark,
        "curve": outcome.curve,
        "scorecards": {
            name: json.loads(scorecard.as_text(it, results.metrics)) for name, it in results.variants.items()
        },
    }
    return json.dumps(record, indent=2, ensure_ascii=False) + "\n"


def recall(problem: Problem) -> Outcome | None:
    """Return the saved result whose winner is the definition as it is now, on these rows and scorers."""
    layout, workspace = problem.context.layout, problem.context.workspace
    task = problem.plan_for({}, problem.held_out).task
    for target in (EvalFolder(layout, name) for name in folder.names(layout)):
        if not target.path(RECORD).exists():
            continue
        label = target.label(RECORD)
        record = jsondoc.load(files.decode(target.path(RECORD).read_bytes(), label), label)
        try:
            if (record["step"], record["rows"]) != (problem.step.name, problem.rows_digest):
                continue
            types, cards = problem.contender.types(workspace), record["scorecards"]
            measured = {
                it: replace(scorecard.parse(json.dumps(cards[it]), label), types=types) for it in (BEFORE, AFTER)
            }
            prompts = {it: record["prompts"][it] for it in (BEFORE, AFTER)}
            curve = [Point(*point) for point in record["curve"]]
            cost, remark, asked = record["cost"], record["remark"], record["asked"]
        except (KeyError, TypeError):
            raise ProjectError("a part of it is missing.", place=Place(label), next_step="Delete it.") from None
        now = fingerprint_of(task, problem.contender, workspace, Sources(workspace))
        if not checking.changes(layout, task, now, measured[AFTER]):
            note = f"No model was asked. This is the result saved in {label}."
            results = Results(task.examples, task.metrics, measured, (note,))
            results = described(results, task, {AFTER: problem.contender}, workspace)
            return Outcome(prompts, results, curve, cost, remark, asked)
    return None


def nothing_saved(problem: Problem) -> CheckFailed:
    how = f"Unset {environment.OFFLINE}, improve" if environment.is_forced_offline() else "Improve"
    return CheckFailed(
        f'no saved improvement is of "{problem.pipeline.name}" as it is now, '
        f"with these rows and scorers and seed={problem.seed}.",
        next_step=f"{how} it with --live (live=True), and save the result.",
    )
