"""How a result appears: as text, as HTML, or as a widget where somebody can use one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from notebook_agent.runtime import environment


def _widgets() -> Any:
    """Import and return the module that shows widgets.

    It is the one import that points up: a notebook asks the object itself to appear, and only `ui` can draw a widget.
    """
    from notebook_agent.ui.jupyter import dispatch

    return dispatch


class Shown(ABC):
    _announced: tuple[object, str] | None = None

    @abstractmethod
    def _text(self) -> str: ...

    @abstractmethod
    def _html(self) -> str: ...

    def _looked_at(self) -> None:  # noqa: B027
        """Called whenever this is put before a person."""

    def __repr__(self) -> str:
        self._looked_at()
        return self._text()

    def _repr_html_(self) -> str:
        self._looked_at()
        return str(self._html())

    def _bundle(self) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _ipython_display_(self) -> None:
        announced, self._announced = self._announced, None
        if announced == (environment.execution(), self._text()):
            return
        if not (environment.has_widgets() and _widgets().show(self)):
            from IPython.display import display

            display(self._bundle(), raw=True)

    def _display_(self) -> object:
        """What marimo shows for the value of a cell."""
        import marimo

        widget = _widgets().widget_for(self) if environment.is_attended() else None
        return marimo.Html(self._repr_html_()) if widget is None else widget

    def _announce(self) -> None:
        """Show this now, since `x = %magic` would show nothing, and not again as the value of the cell."""
        self._announced = None
        self._ipython_display_()
        self._announced = environment.execution(), self._text()
