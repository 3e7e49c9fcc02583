"""Refuses a live run that could not finish, or whose gates would not hold, before it spends anything."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from notebook_agent.base.faults import Unfit
from notebook_agent.base.wording import as_sentence
from notebook_agent.definitions import gates
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.project import typed_steps
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.definitions.steps import ActionStep, AiStep, EachStep, GateStep, Pipeline, Step
from notebook_agent.errors import Place, ProjectError
from notebook_agent.models import endpoints, prices
from notebook_agent.models.apis import api_of
from notebook_agent.models.endpoints import Endpoint

MAX_COST = "max_cost cannot be kept"


def refuse_unsafe(subject: Pipeline) -> None:
    """Raise ProjectError if a quorum cannot be reached, or a gate only seems to guard a child's write.

    Every step counts, also one that the run has passed: it may have passed it before the setting was there.
    """
    for pipeline in subject.family():
        if uncovered := gates.uncovered_child_write(pipeline):
            cause = f'"{subject.name}" cannot run live: {uncovered}.'
            raise ProjectError(cause, place=uncovered.step.place, next_step=uncovered.next_step)
        for gate in (gate for gate in pipeline.steps_of(GateStep) if gate.panel.is_out_of_reach):
            cause = f'"{subject.name}" cannot run live: "{gate.name}" has a quorum of {gate.panel.quorum}.'
            raise ProjectError(cause, place=gate.place, next_step="List at least that many people under approvers.")


def refuse_keyless_items(pipeline: Pipeline) -> None:
    for step in (step for each in pipeline.family() for step in each.steps_of(EachStep)):
        if step.can_write and not step.key:
            raise ProjectError(
                f'step "{step.name}" can write, and has no key. Nothing would tell a changed item from a new one.',
                place=step.place,
                next_step="Give it the field that names an item, as in `key: id`. Items that were sent with no key are "
                "recognised, and are not sent again.",
            )


def _prepare_examples(step: AiStep | Agent) -> None:
    if isinstance(step, AiStep) and step.examples:
        typed_steps.with_examples(step, step.examples)  # A variant may have changed the prompt.
        if step.example_pool:
            step.example_pool.prepare()


def refuse_unready(
    workspace: Workspace, client: Any, parts: Iterable[Step | Agent], deferred: bool = False, needs_price: str = ""
) -> None:
    """Raise for whatever would stop these steps, or this agent, partway.

    `needs_price` says what cannot be done for a model whose price is unknown.
    """
    speakers: list[AiStep | Agent] = []
    for part in parts:
        if isinstance(part, Step):
            part.refuse_bad_enums()
        if isinstance(part, Agent | AiStep):
            speakers.append(part)
            _prepare_examples(part)
        elif part.child:
            if deferred and part.calls_model:
                cause = f'step "{part.name}" cannot be deferred, because its items call a model.'
                raise ProjectError(
                    cause, place=part.place, next_step=f'Map "{part.child.name}" over the items instead.'
                )
            refuse_unready(workspace, client, part.child.steps, needs_price=needs_price)
        elif part.agent:
            speakers.append(part.agent)
        elif isinstance(part, ActionStep) and part.effect == "write" and part.function is None:
            cause = f'step "{part.name}" cannot run live: "{part.action}" has no function.'
            raise ProjectError(
                cause, place=part.place, next_step=workspace.why_no_function("action", part.action or "")
            )
    for endpoint in [_endpoint_of(speaker, workspace, client, deferred, needs_price) for speaker in speakers]:
        api_of(endpoint).connect(endpoint)


def _endpoint_of(
    speaker: AiStep | Agent, workspace: Workspace, client: Any, deferred: bool, needs_price: str
) -> Endpoint:
    settings, config = workspace.settings, Place(workspace.layout.label(workspace.layout.config))
    try:
        chosen = settings.model_for(speaker.role, speaker.model, speaker.effort)
        model, endpoint = endpoints.locate(chosen, settings, client)
    except Unfit as error:
        raise ProjectError(as_sentence(f'"{speaker.name}": {error}'), place=speaker.place) from None
    for name, tool in speaker.tools.items() if isinstance(speaker, Agent) else ():
        if why := tool.why_unsendable(name):
            raise ProjectError(as_sentence(f'"{speaker.name}" cannot run live: {why}'), place=speaker.place)
    if why := api_of(endpoint).why_unusable(model):
        raise ProjectError(f'the model "{model.id}" cannot be called: {why}.', place=None if speaker.effort else config)
    if deferred and not endpoint.service.has_batches:
        cause = f'"{speaker.name}" cannot be deferred, because {endpoint.service.name} has no Message Batches.'
        raise ProjectError(cause, place=speaker.place, next_step="Map it without deferred.")
    budget = next((name for name in settings.budgets if name.endswith("cost")), None)
    or_else = ""
    if budget:
        needs_price, or_else = f"budgets.{budget} cannot be kept", ", or remove that budget"
    if needs_price and prices.cost(model, endpoint, prices.Usage(1, 1)) is None:
        raise ProjectError(
            f'{needs_price}, because the price of "{model.id}" is unknown.',
            place=config,
            next_step=f"Give its cost_per_1k_input and cost_per_1k_output under models:{or_else}.",
        )
    return endpoint
