"""A pipeline, and a class for each kind of step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, TypeVar

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, dumps
from notebook_agent.base.wording import as_sentence
from notebook_agent.definitions.code.functions import Effect, Function
from notebook_agent.definitions.code.reply_types import ModelName, ReplyType, Typed
from notebook_agent.definitions.examples import Examples, Pool
from notebook_agent.definitions.expressions.condition import Condition
from notebook_agent.definitions.expressions.template import Template, bare_name
from notebook_agent.definitions.panel import ANYBODY, Panel
from notebook_agent.definitions.parts import Agent, DayBudget, Ignored, Variant
from notebook_agent.definitions.policy import Policy
from notebook_agent.definitions.schemas import labels, matches
from notebook_agent.definitions.schemas.schema import Schema
from notebook_agent.errors import Place, ProjectError


@dataclass(frozen=True, eq=False, kw_only=True)
class Step:
    """What every kind of step has, and what can be asked of any. A kind overrides the answers that differ for it."""

    type: ClassVar[str]  # The kind's name in a config, and in what is stored.

    name: str
    place: Place
    vars: Data = field(default_factory=dict)
    when: Condition | None = None
    save_as: str | None = None
    was: tuple[str, ...] = ()  # Its former names, under which its writes may have been made.
    ignored: tuple[Ignored, ...] = ()
    reach: str = ""  # A digest of all the project's code that it runs. `code_reach` fills it in for a run.

    @property
    def templates(self) -> dict[str, Template]:
        """Its templates, by their keys in the config."""
        return {}

    @property
    def filled_templates(self) -> dict[str, Template]:
        """The templates that are filled in from the data of its own run."""
        return self.templates

    @property
    def functions(self) -> dict[str, Function]:
        """The user's functions that it calls with the run's data, by name."""
        return {}

    @property
    def schema(self) -> Schema | None:
        """The shape of its output, if that is declared."""
        return None

    @cached_property
    def known_schema(self) -> Schema | None:
        """Its schema, with the values of each `enum_from` that its vars give."""
        return self.schema.partly_filled(self.vars) if self.schema else None

    def schema_for(self, data: Data) -> Schema | None:
        """Return its schema in a run with this data, where each `enum_from` has its values. Raises Unfit."""
        known = self.known_schema
        return matches.for_run(known.filled(data | self.vars) if known and known.sources else known, data)

    def refuse_bad_enums(self) -> None:
        """Raise ProjectError if an `enum_from` names one of its vars, and that holds no labels."""
        try:
            for name in self.schema.sources if self.schema else ():
                if name.partition(".")[0] in self.vars:
                    labels.from_data(name, self.vars)
        except Unfit as error:
            raise ProjectError(as_sentence(f'step "{self.name}": {error}'), place=self.place) from None

    @cached_property
    def compared_vars(self) -> Data:
        """Its vars as digests hold them. A list that only `enum_from` reads is sorted, since its order is not sent."""
        lists = {name.partition(".")[0] for name in self.schema.sources} if self.schema else set()
        for template in self.templates.values():
            lists -= {bare_name(tag).partition(".")[0] for use in template.uses() for tag in use.split(" > ")}
        return {
            name: sorted(value, key=dumps) if name in lists and isinstance(value, list) else value
            for name, value in self.vars.items()
        }

    @property
    def effect(self) -> Effect | None:
        """What its own action does to the world."""
        return None

    @property
    def agent(self) -> Agent | None:
        """The agent that it gives a turn, once it is linked."""
        return None

    @property
    def child(self) -> Pipeline | None:
        """The pipeline that it runs for each item, once it is linked."""
        return None

    @property
    def can_write(self) -> bool:
        """Whether it can write: through its action, its agent's tools or its child."""
        return self.effect == "write"

    @property
    def calls_model(self) -> bool:
        return False


def _given(**templates: Template | None) -> dict[str, Template]:
    return {key: template for key, template in templates.items() if template}


@dataclass(frozen=True, eq=False, kw_only=True)
class ActionStep(Step):
    """Calls a function, or with no action takes its data from a fixture."""

    type: ClassVar[str] = "deterministic"

    action: str | None = None
    once: Template | None = None
    # Filled in by linking.
    function: Function | None = None
    typed: tuple[Typed, ...] = ()  # The action's parameters that get an instance.

    @property
    def templates(self) -> dict[str, Template]:
        return _given(once=self.once)

    @property
    def functions(self) -> dict[str, Function]:
        return {self.action: self.function} if self.action and self.function else {}

    @property
    def effect(self) -> Effect | None:
        """What its action does to the world. An action with no function is taken for a write."""
        if self.function:
            return self.function.effect
        return None if self.action in (None, "notify") else "write"

    @cached_property
    def typed_function(self) -> Function | None:
        """The action as this step calls it."""
        return replace(self.function, typed=self.typed) if self.function and self.typed else self.function


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelStep(Step):
    """A step whose output is a model's reply: an ai step or an agent step."""

    prompt: Template | None = None  # Linking fills in a skill's.

    @property
    def templates(self) -> dict[str, Template]:
        return _given(prompt=self.prompt)

    @property
    def calls_model(self) -> bool:
        return True

    @property
    def output_names(self) -> tuple[str, ...]:
        return ("ai_output", self.save_as) if self.save_as else ("ai_output",)


@dataclass(frozen=True, eq=False, kw_only=True)
class AiStep(ModelStep):
    """Makes one call of a model, and again if the reply is refused."""

    type: ClassVar[str] = "ai"

    skill: str | None = None
    system: Template | None = None
    schema: Schema | None = None
    role: str | None = None
    model: str | None = None
    effort: str | None = None  # Set only by a variant.
    retries: int = 0
    sets_retries: bool = False  # Otherwise its skill does.
    model_name: ModelName | None = None
    check_names: tuple[str, ...] = ()
    reviews_refusals: bool = False  # `on_refusal: review`. The next step is then a gate.
    # Filled in by linking.
    reply_type: ReplyType | None = None
    checks: dict[str, Function] = field(default_factory=dict)
    examples: Examples | None = None
    policy: Policy = ()  # Its role's rules.

    @cached_property
    def example_pool(self) -> Pool | None:
        """The examples to choose from. None if it has none, or if only a live run could have them."""
        if self.examples and (self.examples.work_offline or self.examples.is_for_live_runs):
            return self.examples.pool(self.templates.values(), self.vars)
        return None

    @property
    def templates(self) -> dict[str, Template]:
        return _given(prompt=self.prompt, system=self.system)

    @property
    def functions(self) -> dict[str, Function]:
        return self.checks

    @property
    def judges(self) -> tuple[str, ...]:
        """The names of the pydantic model and of the checks that a reply must pass."""
        return (self.reply_type.name, *self.checks) if self.reply_type else tuple(self.checks)


@dataclass(frozen=True, eq=False, kw_only=True)
class AgentStep(ModelStep):
    """Gives an agent one turn."""

    type: ClassVar[str] = "agent"

    agent_name: str
    agent: Agent | None = None  # Filled in by linking.
    history: str | None = None  # The name in the run data of the messages before this turn. Set only by a variant.

    @property
    def can_write(self) -> bool:
        return bool(self.agent and self.agent.write_tools)


@dataclass(frozen=True, eq=False, kw_only=True)
class GateStep(Step):
    """Waits for a person to approve, adjust or skip."""

    type: ClassVar[str] = "approval"

    draft: Template | None = None
    max_adjust: int = 3
    panel: Panel = ANYBODY

    @property
    def templates(self) -> dict[str, Template]:
        return _given(draft=self.draft)


@dataclass(frozen=True, eq=False, kw_only=True)
class EachStep(Step):
    """Runs a pipeline, a skill or an agent for each item of a list."""

    type: ClassVar[str] = "each"

    over: str
    key: tuple[str, ...] = ()  # Names in an item, or with `@root.` in its parent's data.
    pipeline_name: str | None = None
    skill: str | None = None
    agent_name: str | None = None
    prompt: Template | None = None  # The message for that agent, which is filled in from an item.
    # Filled in by linking.
    child: Pipeline | None = None  # As `child_variant` changes it.
    child_variant: Variant = ()

    @property
    def templates(self) -> dict[str, Template]:
        return _given(prompt=self.prompt)

    @property
    def filled_templates(self) -> dict[str, Template]:
        return {}

    @property
    def can_write(self) -> bool:
        return bool(self.child and self.child.can_write)

    @property
    def calls_model(self) -> bool:
        return any(step.calls_model for step in self.child.steps) if self.child else False

    @property
    def runs(self) -> str:
        """The name of what it runs, as it is written."""
        return self.pipeline_name or self.skill or self.agent_name or ""

    @property
    def key_as_written(self) -> str | list[str] | None:
        return self.key[0] if len(self.key) == 1 else list(self.key) or None


KindOfStep = TypeVar("KindOfStep", bound=Step)


@dataclass(frozen=True, eq=False)
class Pipeline:
    name: str
    place: Place
    steps: tuple[Step, ...]
    ignored: tuple[Ignored, ...] = ()
    was: tuple[str, ...] = ()  # Its former names, under which its records may be stored.
    title: Template | None = None  # What lists call a run. It is in no digest.
    input_schema: Schema | None = None
    budget: DayBudget | None = None
    budgets_above: tuple[DayBudget, ...] = ()  # Of the pipelines that run it for their items.

    @property
    def budgets(self) -> tuple[DayBudget, ...]:
        """The daily budgets that its model calls count against, beside the project's."""
        return (*self.budgets_above, self.budget) if self.budget else self.budgets_above

    def under(self, above: tuple[DayBudget, ...]) -> Pipeline:
        """Return the pipeline as one that spends from these budgets too. Its items spend from all of its budgets."""
        own = replace(self, budgets_above=above)
        if not own.budgets:
            return self
        steps = (
            replace(step, child=step.child.under(own.budgets)) if isinstance(step, EachStep) and step.child else step
            for step in self.steps
        )
        return replace(own, steps=tuple(steps))

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.was

    @property
    def can_write(self) -> bool:
        return any(step.can_write for step in self.steps)

    @cached_property
    def index(self) -> dict[str, int]:
        return {step.name: n for n, step in enumerate(self.steps)}

    def step(self, name: str) -> Step:
        return self.steps[self.index[name]]

    def steps_of(self, kind: type[KindOfStep]) -> list[KindOfStep]:
        return [step for step in self.steps if isinstance(step, kind)]

    def family(self) -> Iterator[Pipeline]:
        """This pipeline, and each that it reaches through `each`."""
        yield self
        for step in self.steps:
            yield from step.child.family() if step.child else ()
