"""Refuses a save that would leave a folder which `test` refuses, or that would hide a failure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from notebook_agent.base.values import Data
from notebook_agent.base.wording import as_sentence, count, shorten
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.engine.state import State
from notebook_agent.errors import CheckFailed, Place, ProjectError, UsageError
from notebook_agent.runtime.offline import cases
from notebook_agent.runtime.offline.folders import DEFAULT, Folder, RawCase
from notebook_agent.runtime.offline.item_lines import INSIDE
from notebook_agent.runtime.offline.matching import fingerprint
from notebook_agent.runtime.offline.survey import survey
from notebook_agent.suite.replay import dry_run
from notebook_agent.suite.replay.expectations import foresees_failure

_MOST_CAUSES = 3
_ACCEPT = "Mend that first. If the failure is what you want to test, add --accept-failures (accept_failures=True)."


def refuse_taken_name(folder: Folder, name: str, is_batch: bool) -> None:
    """Raise if another scenario or batch has this name, in any letter case.

    `--scenario` names scenarios and batches alike, and some disks ignore letter case.
    """
    for case in folder.cases.values():
        if case.group.casefold() == name.casefold() and (case.group, case.is_row) != (name, is_batch):
            owner = f"{folder.label}/{case.group}{'.jsonl' if case.is_row else ''}"
            owner = "the folder's own case" if case.group == DEFAULT else owner
            raise UsageError(f'the name "{name}" is taken by {owner}.', next_step="Choose another.")


def refuse_strays(pipeline: Pipeline, folder: Folder, scenario: str = DEFAULT) -> None:
    """Raise if the scenario or the folder's own case has a file with a wrong name.

    A fixture that is wrong inside may be about to be replaced. One with a wrong name would stay.
    """
    for entry in survey(pipeline, folder):
        if entry.name in (DEFAULT, scenario) and (raw := folder.cases.get(entry.name)):
            misnamed = [error for error in entry.errors if error.place == Place(raw.label)]
            if errors := [*(stray.error for stray in entry.strays if INSIDE not in stray.step), *misnamed]:
                raise ProjectError(f"nothing was saved, because `test` would refuse the folder: {errors[0]}")


def _passes(pipeline: Pipeline, name: str, raw: RawCase, default: RawCase) -> bool:
    with suppress(ProjectError):
        base = None if name == DEFAULT else cases.bind(pipeline, DEFAULT, default, None)
        return dry_run.play(pipeline, cases.bind(pipeline, name, raw, base)).ok
    return False


def _expects_failure(raw: RawCase) -> bool:
    expect = raw.files["_expect"].value if "_expect" in raw.files else {}
    if not isinstance(expect, dict):
        return False
    return foresees_failure(expect | {"outcome": str(expect.get("outcome")).strip().lower()})


def refuse_failing_run(pipeline: Pipeline, folder: Folder, scenario: str, state: State) -> None:
    old = folder.cases.get(scenario)
    if not state.failure or old is None or not old.files or _expects_failure(old):
        return
    if "_expect" in old.files or _passes(pipeline, scenario, old, folder.cases[DEFAULT]):
        raise CheckFailed(
            f"nothing was saved, because {old.label} would go from passing to an expected failure:\n"
            f"  {as_sentence(_cause(state))}\n{_ACCEPT}"
        )


def refuse_failing_rows(folder: Folder, name: str, rows: Sequence[tuple[Data, State]]) -> None:
    """Raise if saving would turn rows that pass into expected failures.

    Inputs can change between saves, so any new failure counts while any row that passed is lost.
    """
    old = [raw for raw in folder.cases.values() if raw.is_row and raw.group == name]
    passed, failed = Counter[str](), Counter[str]()
    for raw in old:
        given = raw.files["_input"].value if "_input" in raw.files else {}
        (failed if _expects_failure(raw) else passed)[fingerprint(given)] += 1
    causes = Counter[str]()
    for data, state in rows if old else ():
        known = failed if state.failure else passed
        if known[key := fingerprint(data)]:
            known[key] -= 1
        elif state.failure:
            causes[_cause(state)] += 1
    if causes and passed.total():
        lines = [f"  {count(n, 'row')}: {cause}" for cause, n in causes.most_common(_MOST_CAUSES)]
        lines += [f"  … and {count(len(causes) - _MOST_CAUSES, 'other cause')}"] if len(causes) > _MOST_CAUSES else []
        what = f"{count(causes.total(), 'row')} of {folder.label}/{name}.jsonl"
        head = f"nothing was saved, because {what} would go from passing to an expected failure:"
        raise CheckFailed("\n".join([head, *lines, _ACCEPT]))


def _cause(state: State) -> str:
    assert state.failure is not None
    step, text = state.failure.step, " ".join(state.failure.fault.message.split())
    return shorten(text if f'"{step}"' in text else f'step "{step}": {text}', 300)


def refuse_broken_heirs(pipeline: Pipeline, folder: Folder, default: RawCase) -> None:
    """Raise if a scenario that passes would fail with this as the folder's own case.

    A scenario takes from the folder's own case every file that it lacks.
    """
    old = folder.cases[DEFAULT]
    broken = [
        name
        for name, raw in folder.cases.items()
        if name != DEFAULT and not raw.is_row
        if not _passes(pipeline, name, raw, default) and _passes(pipeline, name, raw, old)
    ]
    if broken:
        raise CheckFailed(
            f"nothing was saved, because these scenarios inherit files from {folder.label}, and would then fail: "
            f"{shorten(', '.join(broken))}.",
            next_step="Save this run with --scenario NAME, or first copy into them the files that they inherit.",
        )
