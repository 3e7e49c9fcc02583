"""Runs the validators and the checks of an ai step on a reply, or on a person's edit of one."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import MISSING, Data, as_text, brief, same
from notebook_agent.definitions.code.calling import Returned, call_function
from notebook_agent.definitions.code.functions import Function
from notebook_agent.definitions.code.reply_types import ReplyType
from notebook_agent.definitions.code.user_code import describe, locate
from notebook_agent.errors import Refusal


@dataclass(frozen=True)
class Judge:
    """The one pure call that a source makes for the engine.

    It gives {"output": …} if the validators pass it, and {"refusals": {name: why}} if they or the checks do not.
    """

    step: str
    reply_type: ReplyType | None
    checks: dict[str, Function]
    output_names: tuple[str, ...]  # The names under which a check gets the output.

    def __call__(self, output: Any, text: str | None, scope: Data, original: Any = MISSING) -> Returned | Fault:
        """Run the validators and then the checks, and return the output as they leave it, their refusals, or a fault.

        `scope` is the rest of what the checks take. An edit has no `text`. Its `original` has passed the validators.
        """
        if reply_type := self.reply_type:
            try:
                output = reply_type.validated(output) if original is MISSING else _edited(reply_type, original, output)
            except Refusal as refusal:
                return Returned({"refusals": {reply_type.name: str(refusal)}})
            except (Exception, SystemExit) as error:
                message = f'step "{self.step}": a validator of {reply_type.name} raised {describe(error)}'
                return Fault(message, place=locate(error, ""))
        said = {"ai_raw": as_text(output) if text is None else text} | dict.fromkeys(self.output_names, output)
        return self._check(output, said | scope)

    def _check(self, output: Any, scope: Data) -> Returned | Fault:
        """Run the checks, and return the output, their refusals, or a fault.

        A refusal does not stop the others, so that one retry can mend all that is wrong.
        """
        refusals = {}
        for name, check in self.checks.items():
            args = {key: value for key, value in scope.items() if check.takes_everything or key in check.parameters}
            outcome = call_function(check, "check", args, self.step, None)
            if isinstance(outcome, Returned) and not (outcome.value is True or outcome.value in (None, {})):
                # False may mean "no faults", and a text may mean "fine", so neither is taken for a verdict.
                message = f'step "{self.step}": the check {name} returned {brief(outcome.value, 80)}'
                outcome = Fault(
                    message, next_step='To refuse a reply, raise na.Refusal("why"). To pass it, return None'
                )
            if isinstance(outcome, Fault) and outcome.cause == "refusal":
                refusals[name] = outcome.message or "it gave no reason"
            elif isinstance(outcome, Fault) and not refusals:  # After a refusal, it may have relied on that check.
                return outcome
        return Returned({"output": output} | ({"refusals": refusals} if refusals else {}))


def _edited(reply_type: ReplyType, original: Any, edit: Any) -> Any:
    """The edit as the validators leave it. They may not change a field that the person approved as it stood."""
    result = reply_type.validated(edit)
    with suppress(Refusal):  # The validators may have changed since they passed the draft.
        result = _without_repeats(original, reply_type.validated(original), edit, result)
    if all(isinstance(each, dict) for each in (original, edit, result)):
        for name in original.keys() & result.keys():
            if same(original[name], edit.get(name)) and not same(original[name], result[name]):
                raise Refusal(f"its validators would also set {name} to {brief(result[name], 80)}. Edit that field too")
    return result


def _without_repeats(original: Any, original_again: Any, edit: Any, result: Any) -> Any:
    """Undo what the validators would do a second time to the parts that were not edited."""
    if same(original, edit) and same(original_again, result):
        return original
    parts = original, original_again, edit, result
    if all(isinstance(each, dict) for each in parts):
        return {key: _without_repeats(*(each.get(key, MISSING) for each in parts)) for key in result}
    if (
        all(isinstance(each, list) for each in parts)
        and len(original) == len(original_again)
        and len(edit) == len(result)
    ):
        if len(original) == len(edit):
            return list(map(_without_repeats, *parts))
        places = (next((n for n, old in enumerate(original) if same(old, item)), None) for item in edit)
        return [
            new if n is None else _without_repeats(original[n], original_again[n], item, new)
            for n, item, new in zip(places, edit, result, strict=True)
        ]
    return result
