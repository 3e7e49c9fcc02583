"""Fills a step's templates and arguments from its vars and the run data."""

from __future__ import annotations

import re
from typing import Any

from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_value import File, lack_of_text
from notebook_agent.base.values import MISSING, Data, dotted, lookup, untyped
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.expressions.template import ROOT, Template
from notebook_agent.definitions.steps import ActionStep, Step
from notebook_agent.engine import attachments
from notebook_agent.engine.events import Acted, of_type
from notebook_agent.engine.state import State

# How a PDF, a PNG and a JPEG begin in base64.
_ENCODED_FILE = re.compile(r"(?:JVBERi0|iVBORw0KGgo|/9j/)[A-Za-z0-9+/\n]{60}")
_AS_TEXT = "the prompt holds a file as base64 text, which a model cannot see. Pass na.File(path) instead"


def arguments(step: ActionStep, data: Data) -> tuple[Data, list[str]]:
    """The arguments of the step's action, and the required ones that nothing supplies."""
    if step.function is None:
        if step.action == "notify":
            found = (data | step.vars).get("ai_output", MISSING)
            return ({}, ["ai_output"]) if found is MISSING else ({"ai_output": found}, [])
        return (step.vars if step.action else {}), []
    scope = data | step.vars if step.vars else data
    args = dict(scope) if step.function.takes_everything else {}
    missing = []
    for name, required in step.function.parameters.items():
        if name in scope:
            args[name] = scope[name]
        elif required:
            missing.append(name)
    return args, missing


def once_key(template: Template, scope: Data) -> str:
    key, missing = template.render(untyped(scope))
    blank = [name for name in template.names() if not str(lookup(scope, name)).strip()]
    if missing or blank or not key.strip():
        which = f": {(missing or blank)[0]} is missing or empty" if missing or blank else ""
        raise Unfit(f'once "{template.source}" gives an empty key{which}. Supply it, or use another key')
    return key.strip()


class Binder:
    """Fills in one step. A missing name is an error, unless a stub with no fixture might have supplied it."""

    def __init__(self, step: Step, state: State) -> None:
        self.step, self.state = step, state
        self.scope = state.data | step.vars if step.vars else state.data
        self.warnings: tuple[str, ...] = ()
        self.blocks: list[Data] | None = None  # The filled prompt, if it has files.
        self._guesses = 0  # How often a stub has been taken to supply a name.

    def text(self, template: Template | None) -> str:
        if template is None:
            return ""
        text, missing, leaks, parts = template.fill(self.scope)
        templates = self.step.templates
        if template is templates.get("prompt"):
            self.blocks = attachments.blocks(parts)
            self.warnings += (_AS_TEXT,) if _ENCODED_FILE.search(text) else ()
        elif template is templates.get("system") and (file := next((it for it in parts if isinstance(it, File)), None)):
            raise Unfit(f'the system prompt holds the file "{file.name}", but takes only text. Move it to the prompt')
        for name in missing:
            self._lack(name, f"the template needs {{{{{name}}}}}")
        for name, section, path in leaks:
            if path not in self.step.vars and dotted(path).partition(".")[0] not in self.step.vars:
                warning = (
                    f"an item of {{{{#{section}}}}} has no {{{{{name}}}}}, so the run's own {path} is used in it. "
                    f"Give each item that name, or write {ROOT}{path} in the tag if that is what you mean"
                )
                self.warnings += () if warning in self.warnings else (warning,)
        return text

    def content(self, prompt: str) -> str | list[Data]:
        """The step's filled prompt, as the content of a message."""
        return self.blocks or prompt

    def value(self, name: str, key: str) -> Any:
        """Return the value of `name`, which the step's `key` asks for.

        It must be there: nothing can be guessed in its place.
        """
        if (found := lookup(self.scope, name)) is MISSING:
            self._lack(name, f'{key} needs "{name}"', fatal=True)
        return found

    def arguments(self, step: ActionStep) -> Data:
        args, missing = arguments(step, self.state.data)
        for name in missing:
            self._lack(name, f'{step.action} needs the argument "{name}"', fatal=step.effect == "pure")
        return args

    def once(self, step: ActionStep) -> str | None:
        if step.once is None:
            return None
        guesses = self._guesses
        self.text(step.once)
        return once_key(step.once, self.scope) if self._guesses == guesses else None

    def _lack(self, name: str, need: str, fatal: bool = False) -> None:
        if name.endswith(".text") and isinstance(file := lookup(self.scope, name.removesuffix(".text")), File):
            raise Unfit(f'{need}, but {lack_of_text(file)}. Leave out ".text", to send the file itself')
        if lookup(self.scope, name) is None:
            raise Unfit(f"{need}, which is null. Supply a value, or wrap it in {{{{#{name}}}}}…{{{{/{name}}}}}")
        root = name.partition(".")[0]
        stubs = [
            event.step
            for event in of_type(Acted, (done.event for done in self.state.done))
            if root not in self.scope and event.meter.source == "stub" and event.call.save_as in (None, root)
        ]
        if not stubs:
            owner, _, last = name.rpartition(".")
            within = lookup(self.scope, owner) if owner else self.scope
            hint = suggest(last, within) if isinstance(within, dict) else ""
            raise Unfit(f"{need}, which nothing supplies.{hint or ' Add it to the input, or to the vars of the step.'}")
        if self.state.start.live:  # A trial, in which no write gives a result.
            if any(function.stand_in for function in self.step.functions.values()):
                return
            raise Unfit(f'{need}, and a trial does not make the write "{stubs[-1]}". Give the rows a "{root}"')
        guess = f'{need}, which is missing; step "{stubs[-1]}" has no fixture and might have supplied it'
        if fatal:
            raise Unfit(f"{guess}. Give that step a fixture")
        self.warnings += (guess,)
        self._guesses += 1
