"""The few words by which a person knows a run in a list."""

from __future__ import annotations

from contextlib import suppress

from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data, preview
from notebook_agent.base.wording import clip, printable
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.engine.events import Proposed, of_type
from notebook_agent.engine.state import State
from notebook_agent.errors import Error

_TITLE_CHARS = 80


def title_of(data: Data, pipeline: Pipeline | None = None, gained: Data | None = None) -> str:
    """Return the title of a run with this input: the pipeline's `title`, or else the longest text that it uses.

    `gained` is what the run's steps have added, which `title` may name too.
    """
    if pipeline and pipeline.title:
        text = pipeline.title.fill(data | (gained or {})).text
    else:
        used = used_columns(pipeline, data) if pipeline else set()
        text = (
            _longest_text({name: data[name] for name in data if name in used}) or _longest_text(data) or preview(data)
        )
    return printable(clip(" ".join(text[: _TITLE_CHARS * 4].split()), _TITLE_CHARS))


def _longest_text(data: Data) -> str:
    texts = (it.name if isinstance(it, File) else it for it in data.values() if isinstance(it, str | File))
    return max(texts, key=len, default="")


class Titles:
    """Gives the titles of the runs in one list. It looks each pipeline up once, so make a new one for the next list."""

    def __init__(self) -> None:
        self._pipelines: dict[str, Pipeline | None] = {}

    def of(self, state: State, workspace: Workspace) -> str:
        start = state.start
        if start.kind == "chat":
            calls = [event.call for event in of_type(Proposed, state.events)]
            return f"{calls[-1].name}: {title_of(calls[-1].args)}" if calls else ""
        if start.name not in self._pipelines:
            self._pipelines[start.name] = _pipeline(workspace, start.name)
        return title_of(start.data, self._pipelines[start.name], state.data)


def _pipeline(workspace: Workspace, name: str) -> Pipeline | None:
    """Return as much of the pipeline as can be read. A list must still show when the project's code is broken."""
    found: object = None
    with suppress(Error):
        found = workspace.unlinked(name := workspace.present_name(name))
        found = workspace.subject(name)
    return found if isinstance(found, Pipeline) else None
