"""The frozen definitions that files and cells describe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import ClassVar, NamedTuple, TypeVar

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.code.functions import Effect, Function
from notebook_agent.definitions.code.reply_types import ModelName, ReplyType, Typed
from notebook_agent.definitions.code.type_hints import without_secret_default
from notebook_agent.definitions.expressions.condition import Condition
from notebook_agent.definitions.expressions.template import Template
from notebook_agent.definitions.panel import ANYBODY, Panel
from notebook_agent.definitions.schemas.schema import Schema, rewrite
from notebook_agent.errors import Place

DEFAULT_MODEL = "claude-sonnet-5-5"
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Restriction(NamedTuple):
    """A setting that forbids something, and that nothing here enforces. Only a dry run accepts it."""

    setting: str
    place: Place


class Ignored(NamedTuple):
    """A setting that loads, and has no effect here. `validate` lists it."""

    setting: str
    place: Place


class Provider(NamedTuple):
    type: str | None = None
    api_key_env: str | None = None
    base_url: str | None = None


class Model(NamedTuple):
    id: str
    max_tokens: int | None = None
    cost_per_1k_input: float | None = None
    cost_per_1k_output: float | None = None
    thinking: Data | None = None
    effort: str | None = None
    cache: bool = True
    provider: Provider = Provider()

    @property
    def thinking_budget(self) -> int:
        budget = (self.thinking or {}).get("budget_tokens")
        return budget if isinstance(budget, int) else 0


class Notices(NamedTuple):
    urls_env: str
    link: str | None


class Settings(NamedTuple):
    """Everything in the config that is not a pipeline or an agent."""

    modules: tuple[str, ...]
    provider: Provider
    models: dict[str, Model]
    roles: dict[str, str]
    budgets: dict[str, float]
    timeouts: dict[str, float]
    restrictions: tuple[Restriction, ...] = ()
    ignored: tuple[Ignored, ...] = ()
    role_places: tuple[tuple[str, Place], ...] = ()
    notices: Notices | None = None
    store: str | None = None  # The folder of the store, if it is not the project's own.

    def model_for(self, role: str | None, model: str | None, effort: str | None = None) -> Model:
        """`model` wins over `role`. It is a name under `models:`, or else an id."""
        chosen = self._named(role, model)
        return chosen._replace(effort=effort) if effort else chosen

    def _named(self, role: str | None, model: str | None) -> Model:
        if model is None and self.roles:
            if role is not None and role not in self.roles:
                raise Unfit(f'unknown role "{role}". Add it under roles:.{suggest(role, self.roles)}')
            model = self.roles.get(role or "default")
            if model is not None and self.models and model not in self.models:
                raise Unfit(
                    f'the role "{role or "default"}" names the unknown model "{model}".{suggest(model, self.models)}'
                )
        if model is None:
            return next(iter(self.models.values()), Model(DEFAULT_MODEL))
        return self.models.get(model) or Model(model)


class Skill(NamedTuple):
    name: str
    place: Place
    prompt: Template
    system: Template | None
    schema: Schema | None
    role: str | None
    description: str
    role_place: Place
    model_name: ModelName | None = None
    check_names: tuple[str, ...] = ()
    retries: int = 0


@dataclass(frozen=True, eq=False)
class Agent:
    name: str
    place: Place
    system: str
    tool_names: tuple[str, ...]
    max_rounds: int
    tool_result_max_chars: int
    must_say_one_of: tuple[str, ...]
    never_say: tuple[str, ...]
    proposal_ttl: float
    role: str | None
    model: str | None
    effort: str | None = None  # Set only by a variant.
    tools: dict[str, Function] = field(default_factory=dict)  # Filled in by linking.

    @cached_property
    def offered(self) -> list[Data]:
        """The tools as the model is told of them."""
        return [
            {
                "name": name,
                "description": tool.description,
                "input_schema": rewrite(tool.hinted.schema.json, without_secret_default),
            }
            for name, tool in self.tools.items()
        ]

    @property
    def write_tools(self) -> dict[str, Function]:
        return {name: tool for name, tool in self.tools.items() if tool.effect == "write"}


@dataclass(frozen=True, slots=True)
class Change:
    """One call of `using`. A run stores it, so its fields are part of the store's format."""

    step: str | None = None  # None for an agent, and for every model step.
    model: str | None = None
    effort: str | None = None
    prompt: str | None = None
    system: str | None = None
    vars: Data | None = None
    is_for_items: bool = False  # It holds the vars of an `each` step, which every step of its child gets.
    trial: str | None = None  # Makes the run a trial (see `trial.py`). It is a digest of what is tried.
    repeat: int = 0  # Which of an evaluation's repeats the trial is, from 0.

    def __str__(self) -> str:
        if self.trial:
            return "no gates and no writes, as a trial"
        named = [f"{name} {value}" for name, value in (("model", self.model), ("effort", self.effort)) if value]
        named += [f"other {name}" for name in ("prompt", "system", "vars") if getattr(self, name) is not None]
        return ", ".join(named) + (f' at "{self.step}"' if self.step else "")


Variant = tuple[Change, ...]


def trial_of(variant: Variant) -> Change | None:
    return next((change for change in variant if change.trial), None)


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
    restrictions: tuple[Restriction, ...] = ()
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
        """Through its action, its agent's tools or its child."""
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
        """An action with no function is taken for a write."""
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
    # Filled in by linking.
    reply_type: ReplyType | None = None
    checks: dict[str, Function] = field(default_factory=dict)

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
    restrictions: tuple[Restriction, ...] = ()
    ignored: tuple[Ignored, ...] = ()
    was: tuple[str, ...] = ()  # Its former names, under which its records may be stored.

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


def write_names(pipelines: Iterable[str], steps: Iterable[str], tool: str = "") -> tuple[str, ...]:
    """What a write is known by, as "pipeline/step" or "pipeline/step/tool". Its present name is the first."""
    return tuple(f"{pipeline}/{step}/{tool}".removesuffix("/") for pipeline, step in product(pipelines, steps))
