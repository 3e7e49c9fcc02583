"""What the surfaces may have of the objects that users hold. None of it is public, so it is not on those objects."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar

from notebook_agent.api.chat import Chat, Proposal, Turn
from notebook_agent.api.definition import Definition
from notebook_agent.api.display import Shown
from notebook_agent.api.project import Project
from notebook_agent.api.report import Report
from notebook_agent.api.run import Run
from notebook_agent.api.run_control import RunControl
from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Change
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.context import Context
from notebook_agent.suite.replay.verdict import Verdict

if TYPE_CHECKING:
    from notebook_agent.api.batch import Batch, Review
    from notebook_agent.api.pipeline import Pipeline
    from notebook_agent.tables.mapper import Mapper

Defined = TypeVar("Defined", bound=Definition)


def context_of(project: Project) -> Context:
    return project._context


def control_of(run: Run) -> RunControl:
    return run._control


def session_of(held: Chat | Turn | Proposal) -> ChatSession:
    return held._session


def mapper_of(held: Batch | Review) -> Mapper:
    return held._mapper


def raise_if_broken(run: Run) -> None:
    run._raise_if_broken()


def raise_unless_ok(report: Report) -> None:
    report._raise_unless_ok()


def verdicts_of(report: Report) -> list[Verdict]:
    return report._verdicts


def results_of(report: Report) -> list[Data]:
    """With frames as they are stored."""
    return report._as_data()


def announce(shown: Shown) -> None:
    shown._announce()


def static_bundle(shown: Shown) -> dict[str, str]:
    return shown._bundle()


def with_model(definition: Defined, model: str | None) -> Defined:
    """`--model` changes every model step."""
    return definition if model is None else definition._with(Change(model=model))


def checking_labels(skill: Pipeline, frame: Any) -> Pipeline:
    """Return the skill, made to check a frame of matches, if there is one, before `match` or `dedupe` spends."""
    checking = copy(skill)
    checking._coming_labels = frame
    return checking
