"""`diff`: the steps of two runs, or the rows of two batches, that differ."""

from __future__ import annotations

from typing import Any

import pandas as pd

from notebook_agent.api.batch import Batch
from notebook_agent.api.display import Shown
from notebook_agent.api.run import Run
from notebook_agent.base.wording import printable
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.tables import comparison
from notebook_agent.views import frames, html


class Diff(Shown):
    """What differs between two runs or two batches. Get one from `diff`.

    Example:
        >>> na.diff(run, run.fork(at="triage")).frame
    """

    def __init__(self, found: comparison.RunComparison, names: comparison.Names, sides: str = "") -> None:
        self._frame, self._title, self._accuracy, self._inputs = found
        self._names, self._sides = names, sides

    @property
    def frame(self) -> pd.DataFrame:
        """A DataFrame with a row for each step or row that differs. The sides are the columns `a.…` and `b.…`.

        With `truth`, the column `change` says whether b is "better", "worse" or the "same" in that row.

        Example:
            >>> na.diff(run, run.fork(at="triage")).frame[["a.status", "b.status"]]
        """
        return frames.Table(self._frame.copy())

    @property
    def accuracy(self) -> dict[str, float] | None:
        """The share of labelled rows that sides "a" and "b" got right, or None if there was no `truth`.

        Example:
            >>> na.diff(batch, batch, truth="urgency").accuracy["b"]
        """
        return self._accuracy and dict(self._accuracy)

    def _headline(self) -> str:
        shares = ", ".join(f"{side} {share:.1%}" for side, share in (self._accuracy or {}).items())
        return self._sides + self._title + (f" Accuracy: {shares}." if shares else "")

    def _text(self) -> str:
        return printable(self._headline())

    def _html(self) -> str:
        inputs, results = self._frame.iloc[:, : self._inputs], self._frame.iloc[:, self._inputs :]
        sides = results.astype(str)
        dull = [
            pair
            for pair in zip(results.columns[::2], results.columns[1::2], strict=False)
            if pair[1] != "change" and sides[pair[0]].equals(sides[pair[1]])
        ]
        if results.index.name == "step" and not self._inputs and environment.is_headless_kernel():
            dull.append((f"{self._names[0]}.input", f"{self._names[1]}.input"))  # They hold prompts.
        results = results.drop(columns=[name for pair in dull for name in pair])
        return html.page(html.heading(self._headline()), frames.as_html(results, inputs) if len(results) else "")


def diff(
    a: Run | Batch, b: Run | Batch, truth: Any = None, field: str | None = None, names: tuple[str, str] = ("a", "b")
) -> Diff:
    """Compare two runs step by step, or two batches row by row. For batches, it is the model's values that count.

    Args:
        a: A run or a batch.
        b: Another of the same kind. A batch must have the same rows, in any order.
        truth: For batches, the right answers: the name of a column of the input, a Series, an array, `Project.labels`,
            or a labelled `Batch`. A failed row is wrong. A row that has not run on both sides is left out.
        field: For batches, the field of the output to compare, where there are several.
        names: What to call the two sides, in the columns, in `accuracy` and on the screen.

    Returns:
        A `Diff`, with `frame` and `accuracy`.

    Raises:
        UsageError: The two are not of one kind, their rows differ, or `truth` or `field` names nothing.

    Example:
        >>> again = pipeline.map(df, live=True, key="ticket_id", fresh=True)
        >>> na.diff(batch, again, truth="urgency").accuracy
    """
    is_pair = isinstance(names, tuple | list) and all(isinstance(name, str) and name for name in names)
    if not (is_pair and len(names) == len(set(names)) == 2):
        raise UsageError(f'names takes two different names, such as ("old", "new"), not {names!r}.')
    if isinstance(a, Batch) and isinstance(b, Batch):
        if any(batch._mapper.queued() for batch in (a, b)):
            raise UsageError("some rows are still queued.", next_step="Call wait() first.")
        labels = truth._mapper if isinstance(truth, Batch) else truth
        first, second = a._mapper.description, b._mapper.description
        sides = "" if first == second else f"{names[0]} is {first}, and {names[1]} is {second}. "
        return Diff(comparison.of_batches(a._mapper, b._mapper, labels, field, names), names, sides)
    if not (isinstance(a, Run) and isinstance(b, Run)):
        raise UsageError(f"diff takes two runs or two batches, not a {type(a).__name__} and a {type(b).__name__}.")
    if truth is not None or field is not None:
        raise UsageError("truth and field go with two batches.", next_step="Leave them out for two runs.")
    for run in (a, b):
        run._session.look()
    return Diff(comparison.of_runs(a._session.state, b._session.state, names), names)
