"""Works out which column supplies each name that a pipeline or a key asks for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from notebook_agent.base.header_names import column_for
from notebook_agent.base.values import dotted
from notebook_agent.definitions.expressions.template import ROOT, bare_name
from notebook_agent.definitions.steps import EachStep, Pipeline, Step
from notebook_agent.definitions.used_columns import used_columns


def asked_names(pipeline: Pipeline | None, key: Iterable[str] = ()) -> set[str]:
    """Return the names by which the pipeline and the key ask for a row's values."""
    if pipeline is None:
        return set(key)
    roots = {dotted(path).partition(".")[0] for step in pipeline.steps for path in _paths(step)}
    return used_columns(pipeline, roots - {""}) | set(key)


def _paths(step: Step) -> Iterator[str]:
    for template in step.filled_templates.values():
        yield from (bare_name(use.rpartition(" > ")[2]) for use in template.uses())
    for function in step.functions.values():
        yield from function.parameters
    if step.when:
        yield from step.when.paths
    if isinstance(step, EachStep):
        yield step.over
        yield from (name.removeprefix(ROOT) for name in step.key if name.startswith(ROOT))


def sources(columns: Sequence[str], pipeline: Pipeline | None, key: Sequence[str] = ()) -> dict[str, str]:
    """Return each name in a row's data, with the column that it comes from.

    A column that supplies another name goes by that alone, unless it is read under its own as well.
    """
    lacking = sorted(asked_names(pipeline, key) - set(columns))
    supplied = {name: column for name in lacking if (column := column_for(name, columns))}
    read_as_named = (used_columns(pipeline, supplied.values()) if pipeline else set()) | set(key)
    found = {}
    for column in columns:
        names = [name for name, source in supplied.items() if source == column]
        if column in read_as_named or not names:
            found[column] = column
        found |= dict.fromkeys(names, column)
    return found
