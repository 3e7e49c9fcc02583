"""`eval --live` and `--save`: asks the model afresh, compares with the scorecard, and accepts the result."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from notebook_agent.base import files, limits
from notebook_agent.base.wording import as_sentence, count
from notebook_agent.errors import Error, UsageError
from notebook_agent.evals import answers, checking, display, falls, redacting, saving, scorecard
from notebook_agent.evals.checking import Checked, command
from notebook_agent.evals.evaluator import Evaluator
from notebook_agent.evals.falls import BEFORE, NOW
from notebook_agent.evals.folder import EvalFolder
from notebook_agent.evals.results import Measured
from notebook_agent.evals.table_runs import RunOptions, as_table
from notebook_agent.evals.task import Task
from notebook_agent.evals.watching import FileWatch
from notebook_agent.runtime.allowance import MaxCost
from notebook_agent.runtime.context import Context
from notebook_agent.store.location import FOLDER, hide_from_git
from notebook_agent.suite.case_writing import baselines
from notebook_agent.suite.replay.suite import Suite


def _unaccepted(target: EvalFolder) -> Path:
    """Where the last result of `--live` waits, so that accepting it costs nothing."""
    return target.layout.root / FOLDER / "scorecards" / f"{target.name}.json"


def measure(
    context: Context, target: EvalFolder, concurrency: int, saves: bool, accept_failures: bool, max_cost: MaxCost = None
) -> Checked:
    task = target.task(definition := target.definition(), Suite.of(context))
    before, candidate = checking.last_scorecard(target), definition.candidate
    if task.truth and not task.scores_matches:
        labels = [example.truth for example in task.examples if example.truth is not None]
        answers.field_of(candidate.subject.linked(context.workspace), candidate.field, task.truth, labels)
    _unaccepted(target).unlink(missing_ok=True)
    table = as_table([example.data for example in task.examples])
    watch = FileWatch(context.workspace, task, {NOW: candidate}, RunOptions(concurrency, fresh=True, max_cost=max_cost))
    with watch.watching():
        evaluator = Evaluator(context, watch.task, {NOW: candidate}, table, watch.how)
        results = watch.with_files(evaluator.measure())
    if evaluator.fault:
        raise evaluator.fault
    if evaluator.stopped:
        raise Error(f"it stopped early, so it has no score: {as_sentence(evaluator.stopped)}")
    saving.refuse_unfinished(results, NOW)
    measured, checked = redacting.outputs_redacted(results.variants[NOW], definition.redact), Checked(target.name)
    if before:
        same = falls.same_rows(before, measured)
        originals = {row: digest for row, digest in before.fingerprint.originals.items() if row in same}
        measured = replace(measured, fingerprint=measured.fingerprint._replace(originals=originals))
    hide_from_git(target.layout.root)
    files.write_atomically(_unaccepted(target), scorecard.as_text(measured, task.metrics), target.name)
    checked.take_scores(measured, task, definition)
    fallen = list(falls.of(task, before, measured, definition.at_least)) if before else []
    if before:
        checked.details += [
            f"changed: {it}" for it in checking.changes(target.layout, task, measured.fingerprint, before)
        ]
        _compare(checked, task, before, measured, has_fallen=bool(fallen))
        checked.details += results.notes
    if saves and (accept_failures or not fallen):
        _write(target, measured, checked)
    else:
        _leave_unsaved(checked, fallen)
    return checked


def _leave_unsaved(checked: Checked, fallen: list[str]) -> None:
    checked.errors += fallen
    accept = command(checked.name, "--save --accept-failures" if fallen else "--save")
    checked.next_step = f"Nothing was saved. To accept this result, with no new call: {accept}"


def accept(context: Context, target: EvalFolder, accept_failures: bool) -> Checked:
    task = target.task(definition := target.definition(), Suite.of(context))
    path, again = _unaccepted(target), f"Measure it with: {command(target.name, '--live --save')}"
    if not path.exists():
        raise UsageError(
            f'--save accepts what --live has measured, and "{target.name}" has no such result.', next_step=again
        )
    measured = scorecard.parse(
        files.decode(files.read_bytes(path, path.name, limits.CASES_BYTES), path.name), path.name
    )
    now = checking.fingerprint_now(Suite.of(context), task, definition)
    if stale := checking.changes(target.layout, task, now, measured):
        raise UsageError(f"nothing was saved, because since --live {'; '.join(stale)}.", next_step=again)
    before, checked = checking.last_scorecard(target), Checked(target.name)
    checked.take_scores(measured, task, definition)
    if before and not accept_failures and (fallen := list(falls.of(task, before, measured, definition.at_least))):
        _leave_unsaved(checked, fallen)
    else:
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


def _compare(checked: Checked, task: Task, before: Measured, now: Measured, has_fallen: bool) -> None:
    """Add the comparison with the scorecard, row by row, to the verdict."""
    findings = falls.compared(task, before, now)
    for metric in task.metrics:
        pairing = findings.pairing(BEFORE, NOW, metric)
        checked.details.append(findings.sentence(pairing))
        if pairing.worse:
            section = display.rows_that_got_worse(findings, pairing)._replace(title="")
            checked.details += [line.removeprefix("  ") for line in display.as_text_lines([section]).splitlines()]
        if not has_fallen and now.mean(metric) < before.mean(metric):
            checked.cautions.append(f"{metric} is lower than on the scorecard. More rows would tell if that is chance.")
    changed = len(now.attempts) - len(falls.same_rows(before, now))
    if changed and not task.traces:
        checked.cautions.append(f"Not compared one by one, as new or changed: {count(changed, 'row')}.")
    elif changed:
        checked.cautions.append(
            f"Not compared, as new or changed: {count(changed, 'trace')}. One that was recorded with this prompt holds "
            "the agent's own calls, so it cannot show that they got worse."
        )
    checked.details += filter(None, [findings.correction()])
