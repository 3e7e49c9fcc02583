"""One request as a screen shows it, and the decision that comes back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, TypedDict, cast

from notebook_agent.base.values import Data, as_text, preview, same
from notebook_agent.base.wording import printable
from notebook_agent.engine.commands import PAST_TENSE
from notebook_agent.engine.event_fields import Action, ShownWrite
from notebook_agent.engine.events import Asked, Decided, ModelOutput, of_type
from notebook_agent.engine.reopening import expired_request
from notebook_agent.engine.safety import quorum
from notebook_agent.engine.state import State
from notebook_agent.errors import DecisionError
from notebook_agent.runtime import reopening, spent_keys
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.ui.cards import fields
from notebook_agent.ui.cards.messages import Answer, Decide, PageQuery, RowsQuery
from notebook_agent.ui.cards.shown_values import Layout, Shown, Text
from notebook_agent.views import file_previews, provenance, requests, word_changes
from notebook_agent.views.provenance import Finding


@dataclass(frozen=True, slots=True)
class WriteView:
    title: str
    terms: str
    arguments: Shown
    origins: str
    preview: Shown | None


@dataclass(frozen=True, slots=True)
class Change:
    """What a rewrite or an edit did to one field, as runs of words."""

    name: str
    words: list[word_changes.Words]


@dataclass(frozen=True, slots=True)
class RevisionView:
    title: str
    changes: list[Change]


@dataclass(frozen=True, slots=True)
class Offer:
    """What the person at this screen can do with a request. The server refuses all else."""

    actions: tuple[Action, ...] = ()
    needs_edit: bool = False  # They can approve only an edit of it.
    can_reopen: bool = False
    note: str = ""  # Who must approve, who has, and why this person cannot.


@dataclass(frozen=True, slots=True)
class CandidateView:
    cells: list[str]
    remark: str


@dataclass(frozen=True, slots=True)
class Shortlist:
    """A row of a match and its candidates, under the same columns."""

    columns: list[str]
    row: list[str]
    candidates: list[CandidateView]
    ticked: list[int]  # The numbers of those that match, from 1.


@dataclass(frozen=True, slots=True)
class RequestView:
    id: str
    step: str
    is_proposal: bool
    actions: tuple[Action, ...]  # This, the next two and `panel` are the `Offer`.
    needs_edit: bool
    can_reopen: bool
    warnings: list[str]
    about: Shown | None  # What the model was asked about.
    prompt: str
    draft: Shown | None
    fields: tuple[fields.Field, ...]  # Empty if the draft cannot be edited.
    changes: list[Change] | None  # None unless the draft is a rewrite.
    revisions: list[RevisionView]  # What other people have done to the draft.
    writes: list[WriteView]
    findings: list[Finding]
    without_writes: str  # What follows an approval, if no write does.
    files: list[str]  # Names. Their pages are fetched.
    expires_at: float | None
    panel: str
    shortlist: Shortlist | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    request: str
    action: Action
    text: str
    edit: Any


class WarningsResult(TypedDict):
    warnings: list[str]


class RowsResult(TypedDict):
    rows: list[list[str]]


def view(session: RunSession | ChatSession, asked: Asked, layout: Layout | None = None) -> RequestView:
    state, layout, draft = session.state, layout or Layout(), asked.drafted
    prompt = _prompt(state, asked)
    about, before = _about(state, prompt), requests.earlier_draft(state, asked)
    offered, traced = offer(session, asked), provenance.of(session, asked)
    return RequestView(
        id=asked.id,
        step=asked.step,
        is_proposal=asked.proposal is not None,
        actions=offered.actions,
        needs_edit=offered.needs_edit,
        can_reopen=offered.can_reopen,
        warnings=_warnings(session, asked),
        about=layout.show(about) if about else None,
        prompt=printable(prompt),
        draft=None if asked.draft is None else layout.show(asked.draft),
        fields=fields.of_draft(draft) if draft and offered.actions else (),
        changes=None if before is None else _changes(before, asked.draft),
        revisions=[
            RevisionView(printable(requests.revision_title(each)), _changes(each.before, each.after))
            for each in asked.revisions
        ],
        writes=[_write(*each, asked, layout) for each in zip(asked.writes, traced.origins, strict=True)],
        findings=traced.findings,
        without_writes=printable(requests.without_writes(asked)),
        files=[printable(file.name) for file in file_previews.of_request(asked, state.data)],
        expires_at=asked.expires_at,
        panel=offered.note,
    )


def offer(session: RunSession | ChatSession, asked: Asked) -> Offer:
    state, who, draft = session.state, session.person("").who, asked.drafted
    note = printable(requests.panel_line(state, asked))
    has_expired = (expired := expired_request(state)) is not None and expired.id == asked.id
    can_reopen = has_expired and isinstance(session, RunSession) and reopening.can_reopen(session)
    if not quorum.may_answer(state, asked, who):
        return Offer(can_reopen=can_reopen, note=f"{note} You are not one of its approvers.")
    can_rewrite = draft is not None and draft.adjusted < draft.max_adjust
    actions: tuple[Action, ...] = ("approve", "adjust", "skip") if can_rewrite else ("approve", "skip")
    is_refused = draft is not None and bool(draft.refusal) and asked.edit is None
    return Offer(actions, is_refused or quorum.has_approved(state, asked, who), can_reopen, note)


def with_offer(shown: RequestView, offered: Offer) -> RequestView:
    return replace(
        shown, actions=offered.actions, needs_edit=offered.needs_edit, can_reopen=offered.can_reopen, panel=offered.note
    )


def fetch(session: RunSession | ChatSession, asked: Asked, query: Data) -> Mapping[str, object]:
    """Answer a `WarningsQuery`, a `RowsQuery` or a `PageQuery`."""
    if query.get("request") != asked.id:
        raise DecisionError("this request is no longer on the card.")
    if query.get("type") == "warnings":
        return WarningsResult(warnings=_warnings(session, asked))
    if query.get("type") == "rows":
        view(session, asked, layout := Layout())
        return more_rows(layout, cast("RowsQuery", query))
    wanted = cast("PageQuery", query)
    file = file_previews.of_request(asked, session.state.data)[int(wanted["file"])]
    return asdict(file_previews.preview(file, int(wanted["page"])))


def more_rows(layout: Layout, query: RowsQuery) -> RowsResult:
    return {"rows": layout.rows(int(query["table"]), int(query["start"]))}


def decision(asked: Asked, message: Answer) -> Decision:
    """Check a screen's answer, and return it as a decision. Only an approval has an edit. Raises DecisionError."""
    action, text, entered = message.get("action"), message.get("text", ""), message.get("fields") or {}
    if message.get("request") != asked.id:
        raise DecisionError("this decision is about another request, so nothing was done.")
    if action not in ("approve", "adjust", "skip") or not isinstance(text, str) or not isinstance(entered, dict):
        raise DecisionError("a decision needs an action (approve, adjust or skip), its text and its fields.")
    if action == "adjust" and entered:
        cause = "Adjust rewrites the model's draft, so your edit would be lost."
        raise DecisionError(cause, next_step="Approve the edit, or undo it first.")
    if action != "approve" or not entered:
        return Decision(asked.id, action, text, None)
    if asked.drafted is None:
        raise DecisionError("no ai step wrote this draft, so it cannot be edited.")
    return Decision(asked.id, action, text, fields.edit(asked.drafted, entered))


def refuse_unseen_warnings(session: RunSession | ChatSession, asked: Asked, approval: Decide) -> None:
    """Raise if the request has a warning that the person who approves has not seen.

    The approval lists the `warnings` that were on the screen. Another run may have spent a `once` key since.
    """
    if set(_warnings(session, asked)) - set(approval.get("warnings", ())):
        raise DecisionError("this request has a new warning, so nothing was done.", next_step="Read it first.")


def as_decided(decided: Decided) -> Asked:
    """Return the request with the edit that was approved, if any, in place of its draft."""
    if decided.edit is None:
        return decided.request
    return replace(decided.request, draft=decided.edit.value, writes=decided.writes)


def who_did_what(decided: Decided) -> str:
    who = requests.by_whom(decided)
    said = f"{decided.step} {PAST_TENSE[decided.action]}{who}{' with an edit' if decided.edit else ''}"
    if decided.action == "approve" and len(decided.people) < (quorum := decided.request.panel.quorum):
        said += f", towards a quorum of {quorum}" + " that starts again" * bool(decided.edit)
    return printable(f"{said}: {decided.text}" if decided.text else said)


def _warnings(session: RunSession | ChatSession, asked: Asked) -> list[str]:
    return [printable(text) for text in (*requests.warnings(asked), *spent_keys.warnings(session, asked))]


def _prompt(state: State, asked: Asked) -> str:
    outputs = of_type(ModelOutput, (done.event for done in state.done))
    behind = [each for each in outputs if asked.drafted is None or each.step == asked.drafted.step]
    return behind[-1].input if behind else ""


def _about(state: State, prompt: str) -> Data:
    """The run's input, and whatever else of its data the prompt quotes."""
    drafts = {"ai_output", "ai_raw", *(each.save_as for each in of_type(ModelOutput, state.current))}
    quoted = {name: value for name, value in state.data.items() if name not in drafts and _is_quoted(value, prompt)}
    return state.start.data | quoted


def _is_quoted(value: Any, prompt: str) -> bool:
    if isinstance(value, dict | list):
        return any(_is_quoted(item, prompt) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float) and len(text := as_text(value)) > 2 and text in prompt


def _write(write: ShownWrite, origins: str, asked: Asked, layout: Layout) -> WriteView:
    arguments = requests.write_arguments(write)
    if isinstance(asked.draft, dict):
        above = Text("the draft above", "remark")
        arguments = {name: above if same(value, asked.draft) else value for name, value in arguments.items()}
    return WriteView(
        printable(requests.write_title(write)),
        printable(requests.write_terms(write)),
        layout.show(arguments or Text("no arguments", "remark")),
        origins,
        None if write.preview is None else layout.show(write.preview),
    )


def _changes(old: Any, new: Any) -> list[Change]:
    return [_change(name, *pair) for name, pair in requests.changed_fields(old, new).items()]


def _change(name: str, old: Any, new: Any) -> Change:
    texts = (printable(it if isinstance(it, str) else preview(it)) for it in (old, new))
    return Change(printable(name), word_changes.between(*texts))
