"""The buttons and fields with which a person answers one request."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from notebook_agent.base import jsondoc
from notebook_agent.base.values import Data, dumps
from notebook_agent.base.wording import storable
from notebook_agent.engine.event_fields import Action, Draft
from notebook_agent.engine.events import Asked
from notebook_agent.errors import DecisionError, ProjectError
from notebook_agent.jupyter.card import Card

# The second half of a double click must not land on the button of the request that follows.
SETTLE_SECONDS = 0.8
# An edit is a function, so that a fault in a field is reported like any other.
Answer = Callable[[Action, str, Callable[[], Any]], None]
_WIDE = {"width": "100%", "max_width": "60em"}


def button(label: str, on_click: Callable[[], object], style: str = "") -> Any:
    made = widgets.Button(description=label, button_style=style, layout={"width": "auto", "min_width": "7em"})
    made.on_click(lambda _: on_click())
    return made


def row(*children: Any) -> Any:
    return widgets.HBox(children, layout={"flex_flow": "row wrap"})


def text_area(label: str, value: str = "", placeholder: str = "") -> Any:
    # Sent once, on leaving the field. Keystrokes wait while the kernel is busy, and a click would overtake them.
    lines = min(12, max(2 if value else 1, sum(len(line) // 90 + 1 for line in value.split("\n"))))
    return widgets.Textarea(
        value, description=label, placeholder=placeholder, rows=lines, continuous_update=False, layout=_WIDE
    )


class Editor:
    """A field for each part of the model's output."""

    def __init__(self, output: Any, schema: Data | None) -> None:
        self._is_map = isinstance(output, dict)
        self._old = output if self._is_map else {"reply": output}
        rules = (schema or {}).get("properties", {}) if self._is_map else {}
        self.fields = {name: self._field(name, value, rules.get(name)) for name, value in self._old.items()}
        self._start = {name: field.value for name, field in self.fields.items()}

    @staticmethod
    def _field(name: str, value: Any, rule: Any) -> Any:
        label = storable(name)
        if isinstance(value, bool):
            return widgets.Checkbox(value, description=label)
        choices = rule.get("enum") if isinstance(rule, dict) else None
        if isinstance(value, str) and choices and all(isinstance(choice, str) for choice in choices):
            return widgets.Dropdown(options=choices, value=value, description=label)
        if isinstance(value, int | float):
            return widgets.Text(dumps(value), description=label, continuous_update=False)
        return text_area(label, storable(value if isinstance(value, str) else dumps(value)))

    def edit(self) -> Any:
        changed = {}
        for name, field in self.fields.items():
            if field.value != self._start[name]:
                is_json = not isinstance(self._old[name], str | bool)
                try:
                    changed[name] = jsondoc.load(field.value, name) if is_json else field.value
                except ProjectError:
                    wanted = "a number" if isinstance(self._old[name], int | float) else "JSON"
                    raise DecisionError(f"{name} must be {wanted}.") from None
        return (changed or None) if self._is_map else changed.get("reply")


class Controls:
    """They answer only the request that they were made for."""

    def __init__(self, card: Card, asked: Asked, answer: Answer, follows_another: bool = False) -> None:
        self._card = card
        self.request, self._answer = asked.id, answer
        draft, is_proposal = asked.drafted, asked.proposal is not None
        can_rewrite = draft is not None and draft.adjusted < draft.max_adjust
        hint = (
            "Feedback for Adjust, or a reason for Skip"
            if can_rewrite
            else f"A reason for {'Reject' if is_proposal else 'Skip'}"
        )
        self.note = text_area("Note", placeholder=hint)
        self._main = [button("Confirm" if is_proposal else "Approve", lambda: self._click("approve"), "success")]
        if can_rewrite:
            self._main.append(button("Adjust", lambda: self._click("adjust")))
        if draft:
            self._main.append(button("Edit", lambda: self._edit(draft)))
        self._main.append(button("Reject" if is_proposal else "Skip", lambda: self._click("skip"), "danger"))
        self._buttons, self._is_ready = self._main, True
        self.box = widgets.VBox()
        self._show_main()
        if follows_another:
            self._enable(False)
            timer = threading.Timer(SETTLE_SECONDS, self._enable, [True])
            timer.daemon = True
            timer.start()

    def _show_main(self) -> None:
        self._buttons = self._main
        self.box.children = self.note, row(*self._main)

    def _edit(self, draft: Draft) -> None:
        self._card.say("")
        editor = Editor(draft.output, draft.schema)
        self._buttons = [
            button("Approve edit", lambda: self._click("approve", editor.edit), "success"),
            button("Cancel", self._show_main),
        ]
        self.box.children = *editor.fields.values(), row(*self._buttons)

    def _enable(self, is_ready: bool) -> None:
        self._is_ready = is_ready
        for each in self._buttons:
            each.disabled = not is_ready

    def _click(self, action: Action, edit: Callable[[], Any] = lambda: None) -> None:
        if self._is_ready:  # A courtesy. What makes a decision count once is the compare-and-set behind it.
            self._enable(False)
            try:
                self._answer(action, "" if action == "approve" else self.note.value, edit)
            finally:
                self._enable(True)
