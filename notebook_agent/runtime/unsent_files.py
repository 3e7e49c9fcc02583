"""Notices a document that does not reach the model: a prompt has only its path, or no step names it."""

from __future__ import annotations

import os

from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data, lookup
from notebook_agent.definitions.steps import EachStep, ModelStep, Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.runtime import environment

_SUFFIXES = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp")


def point_out(pipeline: Pipeline, data: Data) -> None:
    """Tell the user of documents in the data that do not reach the model.

    These are only notices, since a prompt may well want a file's name, and a file may be meant for the reviewer alone.
    """
    _point_out_paths(pipeline, data)
    _point_out_unread(pipeline, data)


def _point_out_unread(pipeline: Pipeline, data: Data) -> None:
    if pipeline.steps_of(ModelStep) and not pipeline.steps_of(EachStep):
        files = [name for name, value in data.items() if isinstance(value, File)]
        for name in sorted(set(files) - used_columns(pipeline, files)):
            environment.say(f'No step reads the file in "{name}". To send it, put {{{{{name}}}}} in the prompt.')


def _point_out_paths(pipeline: Pipeline, data: Data) -> None:
    prompts = filter(None, (step.prompt for step in pipeline.steps_of(ModelStep)))
    names = [name for prompt in prompts for name in prompt.names()]
    values = {name: lookup(data, name) for name in names if not isinstance(lookup(data, name.rpartition(".")[0]), File)}
    for name, value in values.items():
        if isinstance(value, str) and value.lower().endswith(_SUFFIXES) and _may_be_a_path(value):
            environment.say(
                f'{{{{{name}}}}} is the text "{value[-80:]}", so the model gets a path and no file. '
                f"To send the file, use na.File(path), or --files {name}."
            )


def _may_be_a_path(text: str) -> bool:
    """Whether the text is the path of a file, or looks like one.

    A table's paths start from its own folder, so the file need not be found from here.
    """
    return os.path.isfile(text) or not ("://" in text or any(map(str.isspace, text)))
