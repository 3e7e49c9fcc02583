"""`eval --live` and `--save`: asks the model afresh, compares with the scorecard, and accepts the result."""

from __future__ import annotations

from pathlib import Path

from notebook_agent.base import files, limits
from notebook_agent.base.wording import as_sentence, count
from notebook_agent.errors import Error, UsageError
from notebook_agent.evals import answers, checking, display, saving, scorecard
from notebook_agent.evals.checking import Checked, command
from notebook_agent.evals.evaluator import Evaluator
from notebook_agent.evals.findings import Findings
from notebook_agent.evals.folder import EvalFolder
from notebook_agent.evals.results import Attempt, Measured, Results
from notebook_agent.evals.statistics import SIGNIFICANT
from notebook_agent.evals.table_runs import RunOptions, as_table
from notebook_agent.evals.task import Task
from notebook_agent.runtime.allowance import MaxCost
from notebook_agent.runtime.context import Context
from notebook_agent.store.location import FOLDER
from notebook_agent.suite.case_writing import baselines
from notebook_agent.suite.replay.suite import Suite

_BEFORE, _NOW = "scorecard", "now"


def _unaccepted(target: EvalFolder) -> Path:
    """Where the last result of `--live` waits, so that accepting it costs nothing."""
    return target.layout.root / FOLDER / "scorecards" / f"{target.name}.json"


def measure(context: Context, target: EvalFolder, concurrency: int, accepts: bool, max_cost: MaxCost = None) -> Checked:
    task = target.task(definition := target.definition(), Suite.of(context))
    before, candidate = checking.last_scorecard(target), definition.candidate
    if task.truth:
        labels = [example.truth for example in task.examples if example.truth is not None]
        answers.field_of(candidate.subject.linked(context.workspace), candidate.field, task.truth, labels)
    _unaccepted(target).unlink(missing_ok=True)
    table = as_table([example.data for example in task.examples])
    evaluator = Evaluator(
        context, task, {_NOW: candidate}, table, RunOptions(concurrency, fresh=True, max_cost=max_cost)
    )
    results = evaluator.measure()
    if evaluator.fault:
        raise evaluator.fault
    if evaluator.stopped:
        raise Error(f"it stopped early, so it has no score: {as_sentence(evaluator.stopped)}")
    saving.refuse_unfinished(results, _NOW)
    measured, checked = results.variants[_NOW], Checked(target.name)
    files.write_atomically(_unaccepted(target), scorecard.as_text(measured, task.metrics), target.name)
    checked.take_scores(measured, task, definition)
    declines = _compare(checked, task, before, results) if before else []
    if accepts:
        _write(target, measured, checked)
    else:
        checked.errors += declines
        checked.next_step = (
            f"Nothing was saved. To accept this result, with no new call: {command(target.name, '--save')}"
        )
    return checked


def accept(context: Context, target: EvalFolder) -> Checked:
    task = target.task(definition := target.definition(), Suite.of(context))
    path, again = _unaccepted(target), f"Measure it with: {command(target.name, '--live --save')}"
    if not path.exists():
        raise UsageError(
            f'--save accepts what --live has measured, and "{target.name}" has no such result.', next_step=again
        )
    measured = scorecard.parse(
        files.decode(files.read_bytes(path, path.name, limits.CASES_BYTES), path.name), path.name
    )
    if stale := checking.changes(task, checking.fingerprint_now(Suite.of(context), task, definition), measured):
        raise UsageError(f"nothing was saved, because since --live {'; '.join(stale)}.", next_step=again)
    checking.last_scorecard(target)  # It refuses a newer format.
    (checked := Checked(target.name)).take_scores(measured, task, definition)
    _write(target, measured, checked)
    return checked


def _write(target: EvalFolder, measured: Measured, checked: Checked) -> None:
    paths = baselines.write_all(
        target.layout, [saving.wanted_scorecard(target, measured, tuple(checked.scores))], True, quiet=True
    )
    _unaccepted(target).unlink()
    checked.next_step = f"Saved {paths[0]}."
    if not checked.errors:
        saving.warn_unless_ci_passes(target)


def _compare(checked: Checked, task: Task, before: Measured, now: Results) -> list[str]:
    """Adds the comparison to the verdict. Returns an error for each metric that fell by more than chance."""
    measured = now.variants[_NOW]
    checked.details += [f"changed: {change}" for change in checking.changes(task, measured.fingerprint, before)]
    # A row whose input or label has changed is another question, and is not compared.
    alike = {row for row, digest in measured.fingerprint.rows.items() if before.fingerprint.rows.get(row) == digest}
    attempts = {row: before.attempts[row] if row in alike else (Attempt("not run"),) for row in measured.attempts}
    earlier = Measured(before.fingerprint, attempts, before.answered_by, before.scored_on)
    findings, declines = Findings(Results(task.examples, task.metrics, {_BEFORE: earlier, _NOW: measured})), []
    for metric in task.metrics:
        pairing = findings.pairing(_BEFORE, _NOW, metric)
        checked.details.append(pairing.sentence(p := findings.corrected_p(pairing)))
        if pairing.worse:
            section = display.rows_that_got_worse(findings, pairing)._replace(title="")
            checked.details += [line.removeprefix("  ") for line in display.as_text_lines([section]).splitlines()]
        if p < SIGNIFICANT and pairing.difference.mean < 0:
            declines.append(f"{metric} is lower than on the scorecard, by more than chance")
        elif pairing.difference.mean < 0:
            checked.cautions.append(f"{metric} is lower than on the scorecard. More rows would tell if that is chance.")
    if task.traces and (changed := len(measured.fingerprint.rows) - len(alike)):
        checked.cautions.append(
            f"Not compared, as new or changed: {count(changed, 'trace')}. One that was recorded with this prompt holds "
            "the agent's own calls, so it cannot show that they got worse."
        )
    checked.details += filter(None, [findings.correction(), *now.notes])
    return declines
