"""An evaluation's folder under `evals/`: its definition and its rows, which people may edit, and its scorecard."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.snapshot import Snapshot
from notebook_agent.base.values import Data, brief, dumps
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.errors import Place, ProjectError, UsageError
from notebook_agent.evals import examples, same_tools, scorecard, scorers
from notebook_agent.evals.results import Example, Measured, ids_of
from notebook_agent.evals.task import Contender, Subject, Task
from notebook_agent.runtime.offline.fixture_files import FixtureFiles
from notebook_agent.suite.replay.suite import Suite

FOLDER, DEFINITION, ROWS, SCORECARD = "evals", "eval.json", "rows.jsonl", "scorecard.json"
GOLDEN_TRACES = "golden traces"
_KEYS = (
    "format", "evaluates", "vars", "rows", "key", "truth", "field", "repeats", "scorers", "ignore", "redact",
    "at_least",
)  # fmt: skip


class FunctionName(NamedTuple):
    module: str
    name: str


@dataclass(frozen=True)
class SavedDefinition:
    candidate: Contender
    has_traces: bool
    key: tuple[str, ...]
    truth: str | None
    repeats: int
    scorers: dict[str, FunctionName | Subject]
    at_least: dict[str, float] = field(default_factory=dict)
    ignored: same_tools.Ignored = field(default_factory=dict)
    redact: tuple[str, ...] = ()
    has_vars: bool = False  # Format 1 kept a variant's vars. The project does not send them, so nothing measures them.

    def as_data(self) -> Data:
        def of_scorer(scorer: FunctionName | Subject) -> Data:
            if isinstance(scorer, FunctionName):
                return {"function": ".".join(scorer)}
            return {"judge": scorer.name} | ({"vars": scorer.vars} if scorer.vars else {})

        subject = self.candidate.subject
        values = {
            "format": scorecard.FORMAT,
            "evaluates": subject.name,
            "rows": GOLDEN_TRACES if self.has_traces else ROWS,
            "key": self.key[0] if len(self.key) == 1 else list(self.key),
            "truth": self.truth,
            "field": self.candidate.field,
            "repeats": self.repeats if self.repeats > 1 else None,
            "scorers": {name: of_scorer(scorer) for name, scorer in self.scorers.items()},
            "ignore": self.ignored,
            "redact": list(self.redact),
        }
        return {key: value for key, value in values.items() if value} | {"at_least": self.at_least}


def names(layout: Layout) -> list[str]:
    folder = layout.root / FOLDER
    found = (path for path in folder.iterdir() if path.is_dir()) if folder.is_dir() else ()
    return sorted(path.name for path in found if not files.is_litter(path.name))


class EvalFolder:
    """Each part is read when it is asked for, and raises ProjectError if it is broken."""

    def __init__(self, layout: Layout, name: str) -> None:
        self.layout, self.name, self.folder = layout, name, layout.root / FOLDER / name

    def label(self, file: str) -> str:
        return self.layout.label(self.folder / file)

    def _text(self, file: str) -> str:
        return files.decode(
            files.read_bytes(self.folder / file, self.label(file), limits.CASES_BYTES), self.label(file)
        )

    def _with_files(self, value: Any, label: str) -> Any:
        return FixtureFiles(self.layout, Snapshot(self.layout.root)).joined(value, label)

    def scorecard(self) -> Measured | None:
        return (
            scorecard.parse(self._text(SCORECARD), self.label(SCORECARD))
            if (self.folder / SCORECARD).exists()
            else None
        )

    def definition(self) -> SavedDefinition:
        label = self.label(DEFINITION)
        scorecard.refuse_newer(given := jsondoc.load(self._text(DEFINITION), label), label)
        top = Fields(self._with_files(given, label), "", Place(label))
        top.only(_KEYS)
        if (rows := top.text("rows") or ROWS) not in (ROWS, GOLDEN_TRACES):
            raise top.fault("rows", f'"rows" must be "{ROWS}" or "{GOLDEN_TRACES}", but is {brief(rows, 60)}.')
        listed = top.section("scorers")
        return SavedDefinition(
            candidate=Contender(Subject(top.needed("evaluates")), top.text("field")),
            has_traces=rows == GOLDEN_TRACES,
            key=top.texts("key"),
            truth=top.text("truth"),
            repeats=top.number("repeats", 1, 1),
            scorers={name: _scorer(listed.section(name, f'scorer "{name}"')) for name in listed.given},
            at_least=dict(top.section("at_least").given),
            ignored=dict(top.section("ignore").given),
            redact=top.texts("redact"),
            has_vars=bool(top.section("vars").given),
        )

    def task(self, definition: SavedDefinition, suite: Suite) -> Task:
        workspace, place = suite.workspace, Place(self.label(DEFINITION))
        try:
            found = {name: _found(scorer, suite) for name, scorer in definition.scorers.items()}
            checked = scorers.checked(found, workspace)
            if definition.has_traces:
                if not isinstance(agent := workspace.subject(name := definition.candidate.subject.name), Agent):
                    raise UsageError(f'"{name}" is no agent, so it has no golden traces.')
                traces = examples.golden_traces(suite, name)
                is_read = scorers.any_reads(checked, examples.LOGGED_OUTPUT, workspace)
                rows = [examples.of_trace(trace, is_read) for trace in traces]
                task = Task(rows, checked, repeats=definition.repeats, traces=traces)
                task = replace(task, ignored=same_tools.checked(definition.ignored, agent))
            elif definition.ignored:
                raise UsageError('"ignore" goes with golden traces.', next_step="Remove it.")
            else:
                task = Task(self.examples(definition), checked, definition.truth, definition.key, definition.repeats)
            if not task.metrics:
                raise UsageError("it has neither truth nor scorers, so it measures nothing.")
            examples.refuse_too_few(task.examples, has_labels=bool(task.truth))
            floors(definition.at_least, task.metrics)
        except UsageError as error:
            raise ProjectError(error.cause, place=place, next_step=error.next_step) from None
        return task

    def examples(self, definition: SavedDefinition) -> list[Example]:
        label, lines = self.label(ROWS), enumerate(self._text(ROWS).split("\n"), 1)
        rows = {n: Fields(jsondoc.load(line, label, n), "", Place(label, n)) for n, line in lines if line.strip()}
        self._with_files([row.given for row in rows.values()], label)
        data = [{name: it for name, it in row.given.items() if name != definition.truth} for row in rows.values()]
        ids = ids_of(data, definition.key)
        seen = Counter(ids)
        for row, key in zip(rows.values(), ids, strict=True) if definition.key else ():
            if any(row.given.get(name) in (None, "") for name in definition.key) or seen[key] > 1:
                raise row.fault(
                    None,
                    f'its "{", ".join(definition.key)}" is empty or not unique.',
                    next_step="Give it one of its own",
                )
        return [
            Example(key, f"{label}:{n}", given, _label(row.given.get(definition.truth or "")))
            for key, given, (n, row) in zip(ids, data, rows.items(), strict=True)
        ]

    def path(self, file: str) -> Path:
        return self.folder / file


def _label(given: Any) -> Any:
    return None if isinstance(given, str) and not given.strip() else given


def rows_as_data(task: Task) -> list[Data]:
    return [example.data | ({task.truth: example.truth} if task.truth else {}) for example in task.examples]


def rows_as_text(task: Task) -> str:
    return "".join(f"{dumps(row)}\n" for row in rows_as_data(task))


def _subject(fields: Fields, key: str) -> Subject:
    steps = fields.section("vars")
    return Subject.with_vars(
        fields.needed(key), {step: steps.section(step, f"vars.{step}").given for step in steps.given}
    )


def _scorer(fields: Fields) -> FunctionName | Subject:
    if "judge" in fields.given:
        fields.only(("judge", "vars"))
        return _subject(fields, "judge")
    fields.only(("function",))
    module, _, name = fields.needed("function").rpartition(".")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise fields.fault("function", '"function" must be written as module.name.')
    return FunctionName(module, name)


def _found(scorer: FunctionName | Subject, suite: Suite) -> Any:
    if isinstance(scorer, Subject):
        return scorer
    known = scorers.in_module(scorer.module, suite.workspace)
    if scorer.name not in known:
        hint = suggest(scorer.name, [name for name, value in known.items() if callable(value)])
        raise UsageError(f'the module "{scorer.module}" has no scorer "{scorer.name}".', next_step=hint)
    return known[scorer.name]


def floors(given: Any, metrics: tuple[str, ...]) -> dict[str, float]:
    """Return `at_least` as a lowest score for each metric. Raises UsageError if it is not that."""
    if not isinstance(given, Mapping):
        raise UsageError(f'at_least takes a lowest score for each metric, such as {{"{metrics[0]}": 0.85}}.')
    for metric, least in given.items():
        if metric not in metrics:
            raise UsageError(f'at_least: there is no metric "{metric}".', next_step=suggest(metric, metrics))
        if isinstance(least, bool) or not isinstance(least, int | float) or not math.isfinite(least):
            raise UsageError(f'at_least: "{metric}" must be a number, but is {least!r}.')
    return {metric: float(least) for metric, least in given.items()}
