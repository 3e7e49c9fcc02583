"""Keeps a person's matches as labels, from a frame or from the queue."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, as_text, brief, clean, untyped
from notebook_agent.definitions.schemas.matches import MATCHES
from notebook_agent.engine import labels
from notebook_agent.engine.events import Labelled
from notebook_agent.engine.labels import Label
from notebook_agent.engine.safety.rows import Keep
from notebook_agent.runtime import environment
from notebook_agent.runtime.row_runs import RowRuns
from notebook_agent.runtime.run_setup import RunSetup
from notebook_agent.store.event_log import state_of
from notebook_agent.tables import answer_types, corrections, labelling, result_frame
from notebook_agent.tables.across.deduping import CLUSTER
from notebook_agent.tables.across.matching import ShortlistMapper
from notebook_agent.tables.label_frames import is_same_input
from notebook_agent.tables.labelling import Given
from notebook_agent.tables.result_frame import OUTPUT, column_name
from notebook_agent.tables.rows import Row

_NUMBERS = f"{OUTPUT}.{MATCHES}"


class IndexLabels:
    """Reads a cell as rows of the candidates' table: an index label, or a list of them, perhaps from a file."""

    def __init__(self, mapper: ShortlistMapper) -> None:
        self._positions = {self._spelt(label): at for at, label in enumerate(mapper.candidates.labels)}

    @staticmethod
    def _spelt(label: Any) -> str:
        return as_text(untyped(clean(label, "an index label")))

    def positions(self, cell: Any) -> list[int]:
        """Raises Unfit for a label that the table lacks."""
        given = cell if self._spelt(cell) in self._positions else corrections.parsed(cell)
        named = given if isinstance(given, list) and self._spelt(given) not in self._positions else [given]
        for label in named:
            if self._spelt(label) not in self._positions:
                raise Unfit(f"{brief(label, 60)} is no index label of the table that the candidates come from")
        return sorted({self._positions[self._spelt(label)] for label in named})


def given(
    mapper: ShortlistMapper, at: int, seen: Sequence[int], matches: Sequence[int], note: str, via: str
) -> list[Given]:
    """Return the labels which say that of its shortlist and the rows `seen`, a row has just these matches.

    Its run takes what concerns the shortlist. A label that speaks of more rows lists them as further candidates.
    """
    row, offered, session = mapper.rows[at], mapper.offered[at], mapper.rows[at].session
    equal = (twin for each in (*seen, *matches) for twin in mapper.finders[1].equal(mapper.candidates.rows[each].data))
    listed = [*offered, *sorted(set(equal) - {*offered, *([at] if mapper.is_within_one_table else [])})]
    _, _, output, original = result_frame.outcome(row)
    numbers = [number for number, position in enumerate(listed, 1) if position in matches]
    data, value = mapper.candidates.question(row, listed, mapper.has_key).data, (output or {}) | {MATCHES: numbers}
    key, who = row.key if mapper.has_key else None, session.person(via).who if session else environment.login_name()
    whole = Label(
        mapper.name, key, mapper.key_columns, data, value, original, note, who, session.id if session else None
    )
    if not (session and labels.can_label(session.state)):
        return [Given(row, whole, [], None)]
    value = value | {MATCHES: [number for number in numbers if number <= len(offered)]}
    if set(value[MATCHES]) == set(original[MATCHES]):  # In the model's order, so that it counts as confirmed.
        value[MATCHES] = original[MATCHES]
    step, state = mapper.pipeline.steps[0].name, session.state
    event = Labelled(step=step, meter=session.person(via), original=state.data[OUTPUT], value=value, note=note)
    own = Given(row, labels.made_in(state, value, note, who), list(state.events), event)
    return [own] if listed == offered else [own, Given(row, whole, [], None)]


def keep(mapper: ShortlistMapper, checked: list[Given]) -> None:
    labelling.keep(mapper, checked)
    if not mapper.live:
        mapper.offline_labels += [each.label for each in checked]


def label(mapper: ShortlistMapper, frame: pd.DataFrame) -> None:
    """Confirm or correct each row's `matches`. A frame without that column labels the replies, as for any batch."""
    reader = _Reader if column_name(mapper.table, MATCHES) in frame.columns else labelling.Reader
    if len(frame):
        keep(mapper, reader(mapper, frame).read())


def check(mapper: ShortlistMapper, frame: pd.DataFrame) -> None:
    """Raise, before a live batch starts, if its rows could not take these `matches`. No label is kept."""
    if len(frame) and (checker := _Checker(mapper, frame)).can_tell:
        checker.read()


def _has_cells(row: Row, cells: dict[Any, Any]) -> bool:
    return all(is_same_input(value, clean(cells[name])) for name, value in row.by_column().items() if name in cells)


class _Reader(labelling.Reader):
    def __init__(self, mapper: ShortlistMapper, frame: pd.DataFrame) -> None:
        self._match, self._index, self._shown = mapper, IndexLabels(mapper), mapper.matches()
        self._other_run: str | None = None  # If the frame's row that is being read is not of the batch's own run.
        self._places = {row: at for at, row in enumerate(mapper.rows)}
        self._unasked = {row: it for row, it in zip(mapper.rows, mapper.table.index, strict=True) if not row.session}
        super().__init__(mapper, frame)

    def _output_columns(self) -> dict[str, str]:
        fields = (f"{OUTPUT}.{field}" for field in answer_types.of(self._match.pipeline).fields)
        columns = {column_name(self._match.table, name): name for name in (MATCHES, _NUMBERS, *fields)}
        if self._match.is_within_one_table and (cluster := column_name(self._match.table, CLUSTER)) in self._frame:
            environment.say(f'The column "{cluster}" is not read: it follows from "{MATCHES}".')
        return {column: name for column, name in columns.items() if column in self._frame.columns}

    def _row(self, place: Any, cells: dict[Any, Any]) -> Row:
        """A row that took no call has no run_id, so it is found by its cells and its index label."""
        if self._is_by_key or clean(cells[self._run_column]):
            return super()._row(place, cells)
        alike = [row for row in self._unasked if _has_cells(row, cells)]
        if not all(str(column) in cells for column in self._match.table.columns):
            alike = [row for row in alike if self._unasked[row] == place]
        if not alike:
            return super()._row(place, cells)
        del self._unasked[row := min(alike, key=lambda row: self._unasked[row] != place)]
        return row

    def _refuse_other_input(self, row: Row, cells: dict[Any, Any]) -> None:
        super()._refuse_other_input(row, cells)
        run = clean(cells.get(self._run_column))
        self._other_run = str(run) if run and row.session and str(run) != row.session.id else None

    def _given(self, row: Row, place: Any, cells: Data, note: Any) -> list[Given]:
        at, result = self._places[row], result_frame.outcome(row)
        if cells[MATCHES] is None:
            return []
        matches = self._index.positions(cells[MATCHES])
        if self._match.is_within_one_table and at in matches:
            raise Unfit("a row cannot match itself")
        outputs, is_corrected = (result.output, result.model_output), matches != self._shown[at]
        if self._other_run and self._match.live:  # Its reply may differ without anybody having changed it.
            outputs, is_corrected = result_frame.outputs(state_of(self._match.context.database, self._other_run)), False
        said = [result_frame.flat(each, OUTPUT) for each in outputs if each]
        for name, cell in cells.items():
            is_superseded = name == MATCHES or (name == _NUMBERS and is_corrected)
            if not (is_superseded or cell is None or any(is_same_input(it.get(name), cell) for it in said)):
                raise Unfit(f'its "{name}" has been changed, but only "{MATCHES}" is read. Correct that one')
        return given(self._match, at, self._shown[at] or (), matches, str(note or "").strip(), "code")


class _Checker(_Reader):
    """Reads for a batch that has not started. With no key, a row is found by the stored run that it will keep."""

    can_tell = True

    def __init__(self, mapper: ShortlistMapper, frame: pd.DataFrame) -> None:
        asked = [row for row in mapper.questions() if not row.error and row.guess is None]
        super().__init__(mapper, frame)
        if self._is_by_key:
            return
        setup, options = RunSetup.of_definitions(mapper.context, mapper.name, mapper.variant), mapper.options
        stored = RowRuns(setup, {row.key: row.data for row in asked}, mapper.key_columns, only_looks=True)
        for row in asked:
            choice, earlier, _ = stored.look(row.key, options.redo, options.fresh)
            if isinstance(choice, Keep):
                self._rows[choice.run.id].append(row)
            if mapper.is_within_one_table and earlier and earlier[0].status == "failed":
                self.can_tell = False  # The later rounds' questions depend on whether it fails again.

    def _output_columns(self) -> dict[str, str]:
        return {column_name(self._match.table, MATCHES): MATCHES}
