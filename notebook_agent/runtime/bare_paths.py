"""Notices a document's path in a prompt, where the document itself was meant."""

from __future__ import annotations

import os

from notebook_agent.base.values import Data, lookup
from notebook_agent.definitions.parts import Pipeline
from notebook_agent.runtime import environment

_SUFFIXES = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp")


def point_out(pipeline: Pipeline, data: Data) -> None:
    """Only a notice, since a prompt may well want a file's name."""
    values = {name: lookup(data, name) for step in pipeline.steps if step.prompt for name in step.prompt.names()}
    for name, value in values.items():
        if isinstance(value, str) and value.lower().endswith(_SUFFIXES) and _may_be_a_path(value):
            environment.say(
                f'{{{{{name}}}}} is the text "{value[-80:]}", so the model gets a path and no file. '
                f"To send the file, use na.File(path), or --files {name}."
            )


def _may_be_a_path(text: str) -> bool:
    """A table's paths start from its own folder, so the file need not be found from here."""
    return os.path.isfile(text) or not ("://" in text or any(map(str.isspace, text)))
