"""Writes a variant's result to `evals/NAME`, if it is of the definitions that the project has."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from notebook_agent.base.values import files_in
from notebook_agent.base.wording import as_sentence, count
from notebook_agent.definitions.code import callables
from notebook_agent.definitions.code.functions import Function
from notebook_agent.definitions.code.modules import file_of_module
from notebook_agent.definitions.project.code_reach import Sources
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.errors import CheckFailed, Error, ProjectError, UnknownName, UsageError
from notebook_agent.evals import checking, examples, falls, folder, project_files, redacting, scorecard, scorers
from notebook_agent.evals.fingerprint import changed_parts
from notebook_agent.evals.folder import EvalFolder, FunctionName, SavedDefinition
from notebook_agent.evals.results import Measured, Results
from notebook_agent.evals.task import Contender, Subject, Task, fingerprint_of
from notebook_agent.runtime import environment
from notebook_agent.suite.case_writing import baselines
from notebook_agent.suite.case_writing.baselines import WantedFile
from notebook_agent.suite.replay.suite import Suite
from notebook_agent.suite.save.saving import SaveOptions


def refuse_unfinished(results: Results, variant: str) -> None:
    tries = [each for tries in results.variants[variant].attempts.values() for each in tries]
    if unscored := max(results.unscored(variant, metric) for metric in results.metrics):
        cause = f'nothing was saved, because "{variant}" has no score yet for {count(unscored, "row")}.'
        if outage := next((each.error for each in tries if each.error and not each.has_run), ""):
            cause += f" What stopped the first: {as_sentence(outage)}"
        raise UsageError(cause, next_step="Evaluate again to finish them, or call wait() if they are queued.")
    if broken := next((example for example in results.examples if example.error), None):
        raise UsageError(f"nothing was saved, because of {broken.name}: {broken.error}", next_step="Mend or drop it.")
    if all(each.status == "failed" for each in tries):
        raise UsageError(f"nothing was saved, because every row failed. The first: {tries[0].error}")
    examples.refuse_too_few(results.examples, has_labels=False)


def save(
    workspace: Workspace,
    name: str,
    task: Task,
    candidate: Contender,
    measured: Measured,
    at_least: Any,
    options: SaveOptions,
) -> list[str]:
    target, definition = EvalFolder(workspace.layout, name), _definition(task, candidate, workspace)
    if measured.fingerprint.files is None:
        raise UsageError(
            "nothing was saved, because the project's files do not say what was measured: an executor ran its "
            "functions, or this program has set on a module a value that its file does not have.",
            next_step="Put such a value into the module, and evaluate again without executor. The replies are reused.",
        )
    if changed := next(project_files.changed(workspace.layout, measured.fingerprint.files), None):
        raise UsageError(f"nothing was saved, because {changed}.", next_step="Evaluate again, and save that.")
    as_saved = replace(task, scorers=_scorers(definition, workspace))
    if changes := _differences(measured, as_saved, definition.candidate, workspace):
        raise UsageError(
            f"nothing was saved, because a scorecard is of the project's own definition, and here {changes}.",
            next_step="Put the change into the project, and save again. A skill or a step takes `vars:`. "
            "If the project has changed since, evaluate again.",
        )
    earlier = _earlier(target, definition, task, options.overwrite)
    if at_least is None:
        at_least = {name: least for name, least in earlier.at_least.items() if name in task.metrics} if earlier else {}
    redacting.refuse_unknown(task, measured, options.redact)
    redact = tuple(sorted({*options.redact, *(earlier.redact if earlier and not task.traces else ())}))
    definition = replace(definition, at_least=_floors(at_least, task, measured), redact=redact)
    task, measured = redacting.redacted(task, measured, redact)
    is_same_subject = earlier and earlier.candidate.subject == definition.candidate.subject
    if is_same_subject and not options.accept_failures and (before := checking.last_scorecard(target)):
        if fallen := list(falls.of(task, before, measured, definition.at_least)):
            raise CheckFailed(
                f"nothing was saved, because {'; '.join(fallen)}.",
                next_step="Improve it, or add accept_failures=True to accept the lower score.",
            )
    wanted = [baselines.as_json(target.path(folder.DEFINITION), definition.as_data())]
    if not task.traces:
        text, referred = folder.rows_as_text(task), files_in(folder.rows_as_data(task))
        wanted.append(WantedFile(target.path(folder.ROWS), text, text.__eq__, files=referred))
    wanted.append(wanted_scorecard(target, measured, task.metrics))
    paths = baselines.write_all(target.layout, wanted, overwrite=True, quiet=True)
    warn_unless_ci_passes(target)
    return paths


def wanted_scorecard(target: EvalFolder, measured: Measured, metrics: tuple[str, ...]) -> WantedFile:
    def agrees(text: str) -> bool:
        """Whether the saved scorecard is the new one but for its date.

        A result that has only been looked at again keeps its date.
        """
        before, now = (scorecard.parse(each, folder.SCORECARD) for each in (text, written))
        return before == replace(now, scored_on=before.scored_on)

    written = scorecard.as_text(measured, metrics)
    return WantedFile(target.path(folder.SCORECARD), written, agrees)


def _differences(measured: Measured, task: Task, candidate: Contender, workspace: Workspace) -> str:
    now = fingerprint_of(task, candidate, workspace, Sources(workspace))
    return "; ".join(changed_parts(now.parts, measured.fingerprint.parts))


def warn_unless_ci_passes(target: EvalFolder) -> None:
    """Warn if the saved evaluation would fail in CI. CI has only the files, and none of a notebook's cells."""
    workspace = Workspace(target.layout, {})
    if errors := checking.check(Suite(workspace), target).errors:
        advice = " If a cell defines it, say `notebook-agent export`." if "at_least" not in errors[0] else ""
        name = target.definition().candidate.subject.name
        why = errors[0] if _is_defined(name, workspace) else f'no file defines "{name}" yet'
        environment.say(f"It is saved, but `eval` would fail in CI: {as_sentence(why)}{advice}")


def _is_defined(name: str, workspace: Workspace) -> bool:
    try:
        workspace.unlinked(name)
    except Error as error:  # A broken file may well define it.
        return not isinstance(error, UnknownName)
    return True


def _definition(task: Task, candidate: Contender, workspace: Workspace) -> SavedDefinition:
    named = {
        name: Subject.with_vars(it.name, it.vars) if isinstance(it, Subject) else _in_a_module(it, workspace)
        for name, it in task.scorers.items()
    }
    candidate = candidate._replace(subject=Subject(candidate.subject.name))
    return SavedDefinition(
        candidate, bool(task.traces), task.key, task.truth, task.repeats, named, ignored=task.ignored
    )


def _scorers(definition: SavedDefinition, workspace: Workspace) -> dict[str, Any]:
    return {
        name: scorer
        if isinstance(scorer, Subject)
        else Function(scorers.in_module(scorer.module, workspace)[scorer.name], name, "action", "pure")
        for name, scorer in definition.scorers.items()
    }


def _in_a_module(scorer: Function, workspace: Workspace) -> FunctionName:
    """Its own module, or for a cell's function the one that it has been exported to."""
    name, own = callables.name_of(scorer.call), callables.underlying(scorer.call).__module__
    sources = Sources(workspace)
    for module in dict.fromkeys([own, *workspace.settings.modules]):
        if module != "__main__" and file_of_module(workspace.layout.config.parent, module):
            known, wanted = scorers.in_module(module, workspace), sources.digest(scorer.call)
            # A partial has another name than its function. One that differs is named, and its change reported.
            alike = (it for it, value in known.items() if callable(value) and sources.digest(value) == wanted)
            if found := next(alike, name if name in known else ""):
                return FunctionName(module, found)
    raise UsageError(
        f'nothing was saved, because CI could not find the scorer "{scorer.name}" in a module of the project.',
        next_step=f"Define it with def in a .py file beside {workspace.layout.config.name}, and import it from there. "
        'Or mark it with @na.action(effect="pure"), and say `%pipeline export NAME`.',
    )


def _earlier(target: EvalFolder, definition: SavedDefinition, task: Task, overwrite: bool) -> SavedDefinition | None:
    """Return the definition that is saved under this name. Raises if saving would lose what somebody put there."""
    if other := next((name for name in folder.names(target.layout) if name.casefold() == target.name.casefold()), None):
        if other != target.name:
            raise UsageError(f'"{other}" is saved already, and differs only by case.', next_step="Use that name.")
    measured = checking.last_scorecard(target)
    if not target.path(folder.DEFINITION).exists():
        return None
    try:
        before = target.definition()
        why = _would_lose(target, before, definition, task, measured)
    except scorecard.NewerFormat:
        raise
    except Error as error:
        if overwrite:
            return None
        why = f"what is there cannot be read ({error.cause.rstrip('.')})"
    if why and not overwrite:
        cause = f"nothing was saved to {target.label('')}, because {why}."
        raise ProjectError(cause, next_step="Choose another name, or add overwrite=True.")
    return before


def _would_lose(
    target: EvalFolder, before: SavedDefinition, now: SavedDefinition, task: Task, measured: Measured | None
) -> str:
    if before.candidate.subject.name != now.candidate.subject.name:
        return f'it evaluates "{before.candidate.subject.name}"'
    if dropped := [metric for metric in before.at_least if metric not in task.metrics]:
        return f'it holds "{dropped[0]}" to a lowest score, and this evaluation does not measure that'
    if before.has_traces or not target.path(folder.ROWS).exists():
        return ""
    known = {example.digest for example in task.examples} | set(measured.fingerprint.rows.values() if measured else ())
    edited = [example for example in target.examples(before) if example.digest not in known]
    return f"{edited[0].name} has been edited, and this evaluation lacks that edit" if edited else ""


def _floors(at_least: Any, task: Task, measured: Measured) -> dict[str, float]:
    floors = folder.floors(at_least, task.metrics)
    for metric, least in floors.items():
        if least > 1 and measured.is_share(metric):
            cause = f'at_least: "{metric}" is a share, from 0 to 1, so it can never be {least:g}.'
            raise UsageError(cause, next_step=f"For {least:g}%, write {least / 100:g}.")
    return floors
