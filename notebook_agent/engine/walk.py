"""The pipeline walk: what a run needs next, and what each answer does to it."""

from __future__ import annotations

import time

from notebook_agent.base.values import Data, Unfit, as_text, brief, same
from notebook_agent.definitions.parts import Pipeline, Step
from notebook_agent.definitions.reply_json import extract
from notebook_agent.engine import gates
from notebook_agent.engine.agent_loop import AgentLoop
from notebook_agent.engine.binding import Binder
from notebook_agent.engine.events import Event, failed
from notebook_agent.engine.requests import (
    Answer,
    Choice,
    Failure,
    FunctionCall,
    ModelCall,
    NoRewrite,
    Question,
    Reply,
    Request,
    Result,
)
from notebook_agent.engine.state import State

Move = Request | list[Event]
_REWRITE = (
    "A reviewer read your reply and asks for this change:\n\n{}\n\nWrite the whole reply again, in the same format."
)
_RETRY = "That reply was refused: {}\n\nReply again with only JSON that fits this schema: {}"


def acted(step: str, call: Data, result: Result) -> Event:
    """The end of an action. `call` has its action, input, effect and save_as."""
    value, save_as = result.value, call["save_as"]
    body: Data = call | {"output": value, "meter": result.meter}
    if result.meter["source"] == "stub":
        return Event("acted", step, body | {"changes": {}, "supplies": save_as or "*"})
    if not save_as and not isinstance(value, dict | None):
        error = f"{call['action'] or step} gave {brief(value, 80)}, which is not a dict. Add save_as, or return a dict"
        return failed(step, error, **body, ran=True)
    body["changes"] = {save_as: value} if save_as else value or {}
    return Event("acted", step, body)


def _spoken(step: Step, output: object, raw: str) -> Data:
    changes = {"ai_output": output, "ai_raw": raw}
    return changes | {step.save_as: output} if step.save_as else changes


class Walk:
    """`until` is the index of the last step to run. `again` names the one step whose write may repeat."""

    def __init__(
        self,
        pipeline: Pipeline,
        state: State,
        until: int | None = None,
        again: str | None = None,
        patience: float | None = None,
    ) -> None:
        self.pipeline, self.state, self.again, self.patience = pipeline, state, again, patience
        self.until = len(pipeline.steps) if until is None else until
        self._loop: AgentLoop | None = None

    def next(self) -> Move | None:
        state, steps = self.state, self.pipeline.steps
        if state.ending:
            return None
        if state.pending:
            return Question(state.pending.step, state.visits.get(state.pending.step, 0), state.pending.body)
        if (at := len(state.done)) >= len(steps):
            return [Event("completed", "", {})]
        if at > self.until:
            return None
        try:
            return self._plan(steps[at])
        except Unfit as error:
            return [failed(steps[at].name, f'step "{steps[at].name}": {error}')]

    def _plan(self, step: Step) -> Move:
        state = self.state
        if state.talk:
            return self._converse(step)
        binder = Binder(step, state)
        kept = state.kept.get(step.name)
        if kept and (step.type in ("approval", "agent") or step.effect == "write"):
            return self._keep(kept, binder)
        if step.when and not step.when.holds(binder.scope):
            return [Event("bypassed", step.name, {"when": step.when.source})]
        if step.type == "deterministic":
            return self._act(step, binder)
        if step.type == "ai":
            return self._think(step, binder)
        if step.type == "approval":
            return [gates.ask(self.pipeline, state, binder, self._deadline())]
        message = binder.text(step.prompt)
        if inherited := self._inherited(step, message):
            return inherited
        if step.name in state.written and self.again != step.name:
            return self._held_back(step, "has already made a write in this run")
        return [Event("heard", step.name, {"message": message, "warnings": binder.warnings})]

    def _deadline(self) -> float | None:
        return time.time() + self.patience if self.patience else None

    def _keep(self, kept: Event, binder: Binder) -> list[Event]:
        warnings = []
        if binder.step.effect == "write" and not same(binder.arguments(), kept.body["input"]):
            warnings.append(f"{binder.step.action} ran before the draft was revised, and is not repeated")
        return [Event("kept", kept.step, kept.body | {"meter": None, "warnings": warnings})]

    def _inherited(self, step: Step, given: object) -> list[Event] | None:
        """An earlier result for the same input: from before a revision, or from the run that this one forks."""
        state = self.state
        if (kept := state.kept.get(step.name)) and same(kept.body["input"], given):
            return [Event("kept", step.name, kept.body | {"meter": None, "warnings": []})]
        events = state.start.get("inherited", {}).get(step.name)
        if events and same(events[-1][2]["input"], given) and not any(e.step == step.name for e in state.events):
            return [Event(*event) for event in events]
        return None

    def _held_back(self, step: Step, why: str) -> list[Event]:
        error = f'step "{step.name}" {why}, and a write repeats only when you say so: add --again (again=True)'
        return [failed(step.name, error, "blocked", held=True)]

    def _act(self, step: Step, binder: Binder) -> Move:
        state, name = self.state, step.name
        args, once, again = binder.arguments(), binder.once(), self.again == name
        if (state.kept or "inherited" in state.start) and (inherited := self._inherited(step, args)):
            return inherited
        if step.effect == "write":
            # Removing a gate from a run that is under way does not answer what it has asked.
            gate = state.gate or state.guarded.get(name)
            if gate and not gates.was_shown(write := gates.guard(step, args, {}), state.shown.get(name)):
                return [gates.ask_again(state, gate, write, self._deadline())]
            if state.written and not again and (earlier := self._earlier_write(step)):
                if "output" not in earlier.body:
                    return self._held_back(step, "failed partway, so it may have had its effect")
                if not same(earlier.body["input"], args):
                    return self._held_back(step, "already ran with other arguments")
                if state.start["live"]:
                    call = {"action": step.action, "input": args, "effect": "write", "save_as": step.save_as}
                    return [acted(name, call, Result(earlier.body["output"], {"source": "live", "deduplicated": True}))]
        visit = state.visits.get(name, 0)
        return FunctionCall(
            name, "action", step.action, step.function, step.effect, args, visit, "", once, again, step.save_as,
            binder.warnings,
        )  # fmt: skip

    def _earlier_write(self, step: Step) -> Event | None:
        written = self.state.written
        renamed = (
            e for n, e in written.items() if n not in self.pipeline.index and e.body.get("action") == step.action
        )
        return written.get(step.name) or next(renamed, None)

    def _think(self, step: Step, binder: Binder) -> Move:
        state = self.state
        prompt, system = binder.text(step.prompt), binder.text(step.system)
        if not prompt.strip():
            raise Unfit("the prompt is empty once it is filled in. Supply the data that it uses")
        is_rewrite = state.rewriting == step.name
        if not is_rewrite and (inherited := self._inherited(step, prompt)):
            return inherited
        if len(state.rejected) > step.retries:
            return [failed(step.name, state.rejected[-1]["error"], "invalid")]
        exchanges = [(draft, _REWRITE.format(text)) for draft, text in state.feedback[step.name]] if is_rewrite else []
        schema = step.schema.json if step.schema else None
        exchanges += [(reply["text"], _RETRY.format(reply["error"], as_text(schema))) for reply in state.rejected]
        messages = [{"role": "user", "content": prompt}]
        for said, response in exchanges:
            messages += [{"role": "assistant", "content": said}, {"role": "user", "content": response}]
        return ModelCall(
            step.name, state.visits.get(step.name, 0), step.role, step.model, system, messages,
            schema, None, prompt, is_rewrite and not state.rejected, binder.warnings,
        )  # fmt: skip

    def _agent_loop(self, step: Step) -> AgentLoop:
        assert step.agent is not None
        if self._loop is None or self._loop.step != step.name:
            self._loop = AgentLoop(step.agent, self.state, step.name, self.patience)
        return self._loop

    def _converse(self, step: Step) -> Move:
        loop = self._agent_loop(step)
        if (move := loop.next()) is not None:
            return move
        talk, name = loop.talk, step.name
        if talk.error:
            return [failed(name, f'step "{name}": {talk.error}')]
        if broken := talk.first("failed"):
            last = self.state.current[-1].body
            error = f'step "{name}": {broken.body["tool"]} failed: {broken.reason}'
            return [failed(name, error, last.get("cause", "error"), where=last.get("where", ""), held=True)]
        if proposal := talk.first("pending"):
            return [gates.proposal_request(proposal.body, name, talk.text)]
        if refused := talk.first("rejected") or talk.first("expired"):
            # Later steps would act as if it had happened.
            reason = f"the proposed {refused.body['tool']} was {refused.status}"
            return [Event("stopped", name, {"reason": reason + (f": {refused.reason}" if refused.reason else "")})]
        message = next(event.body["message"] for event in self.state.current if event[:2] == ("heard", name))
        return [Event("concluded", name, {"input": message, "changes": _spoken(step, talk.text, talk.text)})]

    def accept(self, request: Request, answer: Answer) -> list[Event]:
        state, name = self.state, request.step
        if isinstance(answer, Choice):
            assert state.pending is not None
            try:
                return gates.decide(state.pending, answer)
            except Unfit as error:
                return [failed(name, f"{answer.meter.get('fixture', name)}: {error}", "test")]
        if isinstance(answer, NoRewrite):
            gate = next(event for event in reversed(state.current) if event.kind in ("asked", "decided"))
            body = {"reason": f'"{gate.step}" asked for a rewrite, and there is none', "warnings": [answer.warning]}
            return [Event("stopped", gate.step, body)]
        if isinstance(request, Question):
            assert isinstance(answer, Failure)
            return [failed(name, answer.error, answer.cause)]
        step = self.pipeline.steps[len(state.done)]
        if state.talk:
            return self._agent_loop(step).accept(request, answer)
        if isinstance(request, FunctionCall):
            self.again = None if request.again else self.again
            call: Data = {"action": request.name, "input": request.args, "effect": request.effect}
            call["save_as"] = request.save_as
            if isinstance(answer, Result) and name in state.written and not (request.again or state.start["live"]):
                answer = answer._replace(meter=answer.meter | {"deduplicated": True})  # As it would be live.
        else:
            call = {"input": request.prompt}
        if request.warnings:
            call["warnings"] = request.warnings
        if isinstance(answer, Failure):
            return [
                failed(name, answer.error, answer.cause, **call, meter=answer.meter, where=answer.where, ran=answer.ran)
            ]
        return [acted(name, call, answer) if isinstance(answer, Result) else _replied(step, call, answer)]


def _replied(step: Step, body: Data, reply: Reply) -> Event:
    body["text"], body["meter"] = reply.text, reply.meter
    output: object = reply.text
    if step.schema:
        try:
            output = extract(reply.text, step.schema.json.get("type") == "object")
            faults = step.schema.faults(output)
        except Unfit as error:
            faults = [str(error)]
        if faults:
            return Event("replied", step.name, body | {"error": f"output validation failed: {'; '.join(faults)}"})
    body["changes"] = _spoken(step, output, reply.text)
    return Event("replied", step.name, body)
