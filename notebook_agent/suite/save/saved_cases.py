"""Turns finished runs into cases, with fewer columns or with stand-ins, and proves that each one replays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from notebook_agent.base.values import Data, brief, same
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.engine import labels
from notebook_agent.engine.state import State
from notebook_agent.errors import CheckFailed
from notebook_agent.runtime.offline import as_fixtures, cases
from notebook_agent.runtime.offline.cases import Case
from notebook_agent.runtime.offline.folders import Raw, RawCase
from notebook_agent.runtime.offline.matching import Match, SavedLabel, fingerprint, narrowed
from notebook_agent.suite.redact import redaction
from notebook_agent.suite.redact.redacted_traces import NEEDS_REAL_VALUE, tool_outcomes
from notebook_agent.suite.redact.redaction import Redactor
from notebook_agent.suite.replay import dry_run
from notebook_agent.suite.replay.verdict import Verdict

_MOST_MISSES = 10
_RUN_AGAIN = (
    "Run it again if the definitions have changed, with redo=True for a row that has finished. "
    'An action whose result varies needs effect="read".'
)


class Ended(NamedTuple):
    """A finished run."""

    state: State
    given: Data  # The caller's data. A run that played a redacted case has the stand-ins instead.
    played: Case | None = None
    key: str | None = None  # Of a row, if the user chose a key column.
    occurrence: int = 0  # Its place among equal rows.
    verdicts: Sequence[str] = ()

    @property
    def earlier(self) -> Match:
        """The redaction that its data has already been through."""
        case = self.played
        return case.match if case and case.match.redact and same(case.input, self.state.start.data) else Match()

    @property
    def label(self) -> SavedLabel | None:
        """A person's confirmation or correction of its output, unless `verdicts` hold that."""
        said = None if self.verdicts else labels.standing(self.state)
        return SavedLabel(said.original, said.value) if said else None


class Saved(NamedTuple):
    input: Data
    fixtures: Data
    expect: Data
    match: Data
    label: SavedLabel | None = None

    def files(self) -> Data:
        special = {"_input": self.input, "_expect": self.expect}
        return self.fixtures | special | ({"_match": self.match} if self.match else {})


class Slot(NamedTuple):
    """Where a case goes: the files that stay there, and the case that it inherits from."""

    name: str
    what: str  # For messages.
    raw: RawCase
    base: Case | None = None
    pure_too: Iterable[str] = ()  # Pure steps that have a fixture there.

    def holding(self, files: Data) -> RawCase:
        label, kept = self.raw.label, {name: raw for name, raw in self.raw.files.items() if name != "_match"}
        labels = {name: f"{label} ({name})" if self.raw.is_row else f"{label}/{name}.json" for name in files}
        return self.raw._replace(files=kept | {name: Raw(labels[name], value) for name, value in files.items()})


def row_slot(file: str, key: str, data: Data) -> Slot:
    return Slot(key, f"the row {brief(data, 120)}", RawCase(f"row {key}", {}, [], file, is_row=True))


def recorded(pipeline: Pipeline, state: State, existing: Iterable[str] = ()) -> Data:
    pure_too = {step.name for step in pipeline.steps if step.effect in ("read", "write")} | set(existing)
    return {step: value for step, value in as_fixtures.fixtures(state, pure_too).items() if step in pipeline.index}


def _labelled(label: SavedLabel | None) -> list[Data]:
    """Return the label's value under the name that `redact` knows it by."""
    return [{"ai_output": label.value}] if label else []


def _failures(state: State) -> list[str]:
    own = [state.failure.fault.cause] if state.failure else []
    return own + sorted(cause for child in state.children.values() for cause in _failures(child))


class CaseMaker:
    """`columns` are the ones to keep, or None for all. Each run's values are replaced in the other runs too.

    So are those of the `unsaved` rows of the batch.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        runs: Sequence[Ended],
        redact: tuple[str, ...],
        columns: set[str] | None = None,
        unsaved: Sequence[Data] = (),
    ) -> None:
        self._pipeline, self._redact, self._columns = pipeline, redact, columns
        groups: dict[tuple[str, ...], list[Any]] = {}
        for run in runs:
            groups.setdefault(fields := self._fields_left(run), []).extend(self._sources(run) if fields else ())
        done = {field for run in runs for field in run.earlier.redact}
        everything = [each for sources in groups.values() for each in sources]
        unseen = [field for field in redact if field not in done]
        redaction.refuse_unknown(unseen, [*everything, *unsaved], "the input, the results or the replies")
        self._redactors = {fields: Redactor(fields, [*sources, *unsaved]) for fields, sources in groups.items()}
        self.keys = Redactor({*redact, *done}, [run.given for run in runs if run.key])

    def _fields_left(self, run: Ended) -> tuple[str, ...]:
        """Return the fields that have not been redacted in this run already.

        A stand-in gets no stand-in of its own, so saving a replay gives the same files.
        """
        return tuple(field for field in self._redact if field not in run.earlier.redact)

    def _sources(self, run: Ended) -> list[Any]:
        fixtures = recorded(self._pipeline, run.state)
        values = redaction.values_of(run.state.start.data, fixtures, as_fixtures.expectation(run.state))
        return [*values, *_labelled(run.label)]

    def redactor(self, run: Ended) -> Redactor:
        return self._redactors[self._fields_left(run)]

    def input(self, run: Ended) -> Data:
        data = narrowed(run.state.start.data, self._columns) | self._lists_from_using(run.state)
        redactor = self.redactor(run)
        return redactor.input(data) if redactor.fields else data

    def _lists_from_using(self, state: State) -> Data:
        """Return the lists that `using` gave to an `enum_from`. A test plays no variant, so its input needs them."""
        given = {name: value for change in state.start.variant for name, value in (change.vars or {}).items()}
        schemas = [step.known_schema for each in self._pipeline.family() for step in each.steps]
        needed = {name.partition(".")[0] for schema in schemas if schema for name in schema.sources}
        return narrowed(given, needed - state.start.data.keys())

    def _match(self, run: Ended, data: Data) -> Match:
        earlier = run.earlier
        own = run.state.start.data.keys()
        columns = tuple(sorted(data.keys() & own)) if data.keys() != own else earlier.columns
        if earlier.redact and not earlier.is_redaction_of(run.given):
            originals = earlier.originals
        else:
            originals = (fingerprint(narrowed(run.given, columns)),)
        return Match(columns, tuple(sorted({*self._redact, *earlier.redact})), originals)

    def make(self, run: Ended, slot: Slot) -> Saved:
        state, redactor = run.state, self.redactor(run)
        whole = self._as_it_ran(state, slot, {})
        if self._redact:
            added = {name: value for name, value in state.data.items() if name not in whole.input}
            redaction.refuse_files([narrowed(whole.input, self._columns), whole.fixtures, added], slot.what)
        proved = self._prove(slot, whole)
        data = self.input(run)
        match = self._match(run, data).as_data()
        if not redactor.fields and data.keys() == whole.input.keys():
            return whole._replace(match=match, label=run.label)
        fixtures = recorded(self._pipeline, state)
        if redactor.fields:
            kept = (
                narrowed(whole.input, data),
                *redaction.values_of({}, fixtures, whole.expect | {"data": {}, "calls": {}}),
                *_labelled(run.label),
            )
            redactor.refuse_ambiguous(list(kept), slot.what)
            fixtures = {step: redactor.fixture(value) for step, value in fixtures.items()}
        replayed = self._replayed(proved, slot, data, fixtures)
        saved = self._as_it_ran(replayed, slot, match)
        if run.label:
            value = redactor.value(run.label.value, ("ai_output",))
            saved = saved._replace(label=SavedLabel(replayed.data.get("ai_output"), value))
        saved = saved._replace(expect=saved.expect | redaction.course(whole.expect))
        self._prove(slot, saved)
        redaction.refuse_files(saved.files() if self._redact else [], slot.what)
        values = redaction.values_of(saved.input, saved.fixtures, saved.expect)
        redactor.refuse_left([*values, *_labelled(saved.label)], slot.what)
        for name, raw in slot.raw.files.items():
            if name not in saved.files():
                redactor.refuse_left(raw.value, raw.label, "This run does not use that file. Remove it.")
        return saved

    def _as_it_ran(self, state: State, slot: Slot, match: Data) -> Saved:
        fixtures = recorded(self._pipeline, state, slot.pure_too)
        return Saved(state.start.data | self._lists_from_using(state), fixtures, as_fixtures.expectation(state), match)

    def _play(self, slot: Slot, files: Data) -> Verdict:
        return dry_run.play(self._pipeline, cases.bind(self._pipeline, slot.name, slot.holding(files), slot.base))

    def _prove(self, slot: Slot, saved: Saved) -> State:
        verdict = self._play(slot, saved.files())
        if errors := verdict.errors:
            unused = [raw.label for name, raw in slot.raw.files.items() if name not in saved.files()]
            stale = [label for label in unused if any(label in error for error in errors)]
            advice = f"This run does not use {' or '.join(stale)}. Remove what is left over." if stale else _RUN_AGAIN
            head = f"{slot.what} would not replay as it ran, so nothing was saved:"
            raise CheckFailed("\n".join([head, *errors[:_MOST_MISSES], advice]))
        assert verdict.state is not None
        return verdict.state

    def _replayed(self, whole: State, slot: Slot, data: Data, fixtures: Data) -> State:
        """Replay the run on the data that is to be saved, and return its state. Raises if it goes differently.

        Pure functions work their results out again from the stand-ins, but the run must take the same way.
        """
        course = redaction.course(as_fixtures.expectation(whole))
        pure = {step.name for step in self._pipeline.steps if step.effect == "pure"}
        base = slot.base and slot.base._replace(fixtures=narrowed(slot.base.fixtures, slot.base.fixtures.keys() - pure))
        bare = slot._replace(raw=slot.raw._replace(files={}), base=base)
        verdict = self._play(bare, fixtures | {"_input": data, "_expect": course})
        assert verdict.state is not None
        errors = [str(miss) for miss in verdict.misses if miss.kind not in ("result", "item")]
        if not errors and _failures(verdict.state) != _failures(whole):
            errors.append("it fails for another reason")
        if not errors and tool_outcomes(verdict.state) != tool_outcomes(whole):
            errors.append("a tool no longer succeeds or fails as it did")
        if errors:
            how = "with stand-ins" if self._redact else "without its unused columns"
            advice = NEEDS_REAL_VALUE if self._redact else 'Save it with columns="all".'
            head = f"{slot.what} would not replay {how}, so nothing was saved:"
            raise CheckFailed("\n".join([head, *errors[:_MOST_MISSES], advice]))
        return verdict.state
