"""`map(agree=)`: the model answers some rows, and a certified local classifier answers the others."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from numbers import Real
from statistics import fmean
from typing import TYPE_CHECKING, Any

import pandas as pd

from notebook_agent.base import extras, likeness
from notebook_agent.base.values import digest, dumps, files_in, thaw
from notebook_agent.base.wording import count, dollars, shorten
from notebook_agent.definitions.parts import Variant
from notebook_agent.definitions.schemas.schema import Schema
from notebook_agent.definitions.steps import AiStep, Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.errors import UsageError
from notebook_agent.runtime.context import Context
from notebook_agent.tables import label_frames, result_frame
from notebook_agent.tables.mapper import MapOptions, Mapper
from notebook_agent.tables.recorded_rows import RecordedRows
from notebook_agent.tables.rows import Row
from notebook_agent.tables.spending import Spending

if TYPE_CHECKING:
    from notebook_agent.tables.cascade import Certificate

_WITHOUT = "Map it without --agree (agree=)."


class _Unfinished(Exception):
    """A round has rows that neither have an answer nor have failed, so nothing can be concluded from it."""

    def __init__(self, fault: BaseException | None) -> None:
        self.fault = fault


class AgreeingMapper(Mapper):
    """Maps the rows that the cascade asks for. It is seeded, so a second start asks for the same rows again."""

    has_classifier = True

    def __init__(
        self, context: Context, name: str, variant: Variant, table: pd.DataFrame, options: MapOptions, share: object
    ) -> None:
        super().__init__(context, name, variant, table, options)
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 < float(share) < 1:
            raise UsageError(f"agree takes a share between 0 and 1, such as 0.95, not {share!r}.")
        if why := _why_unsuitable(self.pipeline):
            cause = f'agree is for one skill whose reply is one enum or boolean, but "{name}" {why}.'
            raise UsageError(cause, next_step=_WITHOUT)
        if options.deferred:
            raise UsageError("agree asks in many rounds, so it cannot be deferred.", next_step="Choose one of the two.")
        self.refuse_missing_columns(self.table)
        extras.require("learn", "agree")
        from notebook_agent.tables.cascade import fewest_rows

        self._share = float(share)
        texts = _texts(self.pipeline, [row for row in self.rows if not row.error])
        if len(texts) < (fewest := fewest_rows(self._share)):
            cause = f"agree={self._share} needs at least {fewest:,} usable rows, but the table has {len(texts):,}."
            raise UsageError(cause, next_step=_WITHOUT)
        self._usable = sorted(texts, key=lambda row: (texts[row], row.key))  # Sorting the table changes no sample.
        self._texts = [texts[row] for row in self._usable]
        self._certificate: Certificate | None = None
        self._has_given_up = False

    def start(
        self, executor: Any = None, again: bool = False, only: Sequence[Row] | None = None
    ) -> BaseException | None:
        """Go through the rounds. The classifier's rows get their answers only once it is certified."""
        if self._certificate:
            return None
        try:
            certificate = None if self._has_given_up else self._certify(executor, again)
        except _Unfinished as unfinished:
            return unfinished.fault
        except KeyboardInterrupt as interrupt:
            self._halt(interrupt)
            return None
        if certificate is None:
            self._has_given_up, self.title = True, ""
            return super().start(executor, again)
        for at, label in certificate.guesses.items():
            if self._usable[at].session is None:  # It may have a label, or an earlier start may have asked.
                self._usable[at].guess = json.loads(label)
        self._certificate = certificate
        if self._own_allowance:
            self._own_allowance.finish()
        return None

    def _certify(self, executor: Any, again: bool) -> Certificate | None:
        from notebook_agent.tables import cascade

        setup = self.setup(executor, again)
        if self.live:
            setup.refuse_unready()
        vectors = likeness.vectors(self._texts, setup.settings.embedding)
        seed = int.from_bytes(digest(self._texts).encode(), "big")
        certificate = cascade.certify(vectors, self._share, partial(self._ask, executor, again), seed)
        if certificate and self.live:  # A person's label is on the row's run, and a guess would hide it.
            self._ask(executor, again, label_frames.labelled_among(self.context, self.pipeline, self._usable))
        elif certificate:
            sample = [row for row in self._usable if row.session]
            saved = RecordedRows(setup, self._options.scenario, self.rows).beyond(sample)
            self._ask(executor, again, [at for at, row in enumerate(self._usable) if row in saved])
        return certificate

    def _ask(self, executor: Any, again: bool, positions: list[int]) -> list[str | None]:
        """Map these rows, and return the model's own answers. A person's correction changes no later round."""
        chosen = [self._usable[at] for at in positions]
        self.title = f"Asked so far: {sum(row.session is not None for row in self.rows):,}"
        fault = super().start(executor, again, chosen)
        results = [result_frame.outcome(row) for row in chosen]
        if fault or self.stopped or any(result.status not in ("completed", "failed", "skipped") for result in results):
            raise _Unfinished(fault)
        said = (result.model_output if result.status == "completed" else None for result in results)
        return [None if output is None else dumps(thaw(output)) for output in said]

    def notes(self) -> list[str]:
        share = f"{self._share * 100:g}%"
        if self._has_given_up:
            return [f"No classifier could be certified to agree on {share} of the rows, so all go to the model."]
        if self._certificate is None:
            return ["The classifier is not certified yet, so it has answered no row."]
        guessed, sample = sum(row.guess is not None for row in self.rows), self._certificate.sample
        costs = [cost for row in self.rows if (cost := Spending().add(row).cost)]
        saving = count(guessed, "call") + (f", or about {dollars(guessed * fmean(costs))}" if costs else "")
        notes = [
            f"A classifier answered {guessed / len(self.rows):.0%} of the rows, which saved {saving}. "
            f"19 times in 20, at least {share} of all rows that did not fail have the answer the model would give.",
            f"In a random check of {count(len(sample), 'row')}, the two agreed on "
            f"{sum(row.label == row.guess for row in sample):,}.",
        ]
        totals = Counter(row.label for row in sample)
        missed = Counter(row.label for row in sample if row.label and row.label != row.guess)
        worst = sorted(missed, key=lambda label: (-missed[label] / (totals[label] + 1), label))[:3]
        if shown := [f"{_named(label)} ({totals[label] - missed[label]} of {totals[label]})" for label in worst]:
            notes[-1] += f" They agree least where the model says {', '.join(shown)}."
        return notes


def _why_unsuitable(pipeline: Pipeline) -> str | None:
    if pipeline.can_write:
        return "can write"
    if len(pipeline.steps) != 1 or not isinstance(step := pipeline.steps[0], AiStep):
        return "is not a single ai step"
    if step.when or step.checks:
        return "has a condition or a check, which the classifier's rows would not go through"
    if (schema := step.known_schema) is None:
        return "has no schema"
    if schema.sources:
        return f'takes its choices from "{schema.sources[0]}", which is not in its vars and so may differ by row'
    if len(fields := list(schema.json.get("properties", {}))) > 1:
        return f"has {len(fields)} fields"
    return None if _is_choice(schema.part(fields[0]) if fields else schema) else "replies with another type"


def _is_choice(schema: Schema) -> bool:
    return bool(schema.choices) or schema.json.get("type") == "boolean"


def _texts(pipeline: Pipeline, rows: Sequence[Row]) -> dict[Row, str]:
    """Return what the classifier reads of each row: the cells that the prompts use."""
    used = sorted(used_columns(pipeline, {name for row in rows for name in row.data}))
    cells = {row: [row.data.get(name) for name in used] for row in rows}
    if any(map(files_in, cells.values())):
        raise UsageError("agree reads only text, but these rows hold files.", next_step=_WITHOUT)
    return {row: "\n".join(it if isinstance(it, str) else dumps(it) for it in values) for row, values in cells.items()}


def _named(label: str) -> str:
    output = json.loads(label)
    return shorten(dumps(next(iter(output.values()), None) if isinstance(output, dict) else output), 60)
