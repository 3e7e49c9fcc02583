"""Recognises the columns that an earlier batch has left in a table, as when `batch.frame` is mapped again."""

from __future__ import annotations

import re
from typing import NamedTuple

import pandas as pd

from notebook_agent.definitions.parts import Pipeline
from notebook_agent.errors import UsageError

ADDED = "notebook_agent.added"  # The key in a frame's `attrs` that lists its step values, decision and note.
SPENT = {  # With their dtypes.
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "cached_tokens": "Int64",
    "cost": "Float64",
    "run_id": "string",
}
_OUTPUT = re.compile(r"(ai_output|model_output)(\..*)?|edited", re.DOTALL)


class EarlierColumns(NamedTuple):
    spent: frozenset[str]  # Run ids, tokens and costs. They change from one map to the next.
    added: frozenset[str]  # Step values, decisions and notes. Frames had none before version 2.

    def lacking_before(self) -> list[frozenset[str]]:
        """The columns that this table lacked before version 2. Release 1 had no `cached_tokens` either."""
        cached = {name for name in self.spent if plain(name) == "cached_tokens"}
        return [names for names in dict.fromkeys([self.added, self.added | cached]) if names]


def plain(name: str) -> str:
    """Our own name for a column that has had to give way to the input's."""
    return re.sub(r"^(run\.)+", "", name)


def is_output(name: str) -> bool:
    return bool(_OUTPUT.fullmatch(plain(name)))


def earlier_columns(table: pd.DataFrame) -> EarlierColumns:
    """`attrs` outlasts dropping and reordering columns, and the order of the columns outlasts a file."""
    names = [str(name) for name in table.columns]
    spent = {name for name in names if plain(name) in SPENT}
    added, start = set(table.attrs.get(ADDED, ())) & set(names), None
    for at, name in enumerate(names):
        if at and (plain(names[at - 1]), plain(name)) == ("status", "error"):
            start = at + 1
        elif start and plain(name) == "input_tokens":
            added |= {each for each in names[start:at] if not is_output(each)}
            start = None
    return EarlierColumns(frozenset(() if spent == {"cost"} else spent), frozenset(added))  # Alone, it is the user's.


def refuse_unasked_arguments(pipeline: Pipeline, earlier: EarlierColumns) -> None:
    """An action that was written before frames had these columns must not start to send them.

    Any action counts, since a write may send what it returns. A required parameter has always needed its column.
    """
    unreplaced = set(earlier.added)
    for step in pipeline.steps if any(step.can_write for step in pipeline.steps) else ():
        if action := step.function:
            names = {name for name in unreplaced if action.takes_everything or name in action.parameters}
            if unasked := sorted(name for name in names - step.vars.keys() if not action.parameters.get(name)):
                raise UsageError(
                    f'step "{step.name}": {step.action} would get an earlier batch\'s {", ".join(unasked)} through an '
                    "optional parameter or **kwargs, which could change what is sent.",
                    next_step=f"Map frame.drop(columns={unasked}). To pass such a column on purpose, make it a "
                    "parameter with no default.",
                )
        if step.when is None:
            unreplaced -= {step.save_as}
