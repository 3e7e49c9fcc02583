"""What a person sees before they decide: the draft, and the writes that it guards."""

from __future__ import annotations

from typing import Any

from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data, Frame, brief, preview, same
from notebook_agent.base.wording import as_sentence, printable
from notebook_agent.engine.commands import PAST_TENSE
from notebook_agent.engine.event_fields import Revision, ShownWrite
from notebook_agent.engine.events import Asked, Decided, of_type
from notebook_agent.engine.planned_writes import OTHER_ARGUMENTS
from notebook_agent.engine.state import State
from notebook_agent.views import file_previews, html
from notebook_agent.views.provenance import Provenance

_CHANGED = "This write has no approval as it now stands: its arguments, its code or its gate have changed."
_REPEATS = "This run was told to go again, so approving makes this write even if it has happened before."
_EDITED = "The draft was edited after this gate approved it, so the gate asks again."
_MOST_QUOTED = 80


def warnings(asked: Asked) -> list[str]:
    why = {_CHANGED: asked.before and not asked.told, _REPEATS: asked.repeats, _EDITED: asked.follows_edit}
    revised = [_revised(revision) for revision in asked.revisions if revision.gate != asked.step]
    return [
        *_review(asked),
        *_refusal(asked),
        *asked.warnings,
        *revised,
        *(text for text, applies in why.items() if applies),
    ]


def _revised(revision: Revision) -> str:
    who, changed = revision.who or "Somebody", changed_fields(revision.before, revision.after)
    if revision.asked_for:
        return f'{who} had the draft rewritten at "{revision.gate}", after this gate approved it.'
    said = (f"{name or 'the draft'}{_from_to(old, new)}" for name, (old, new) in changed.items())
    return f'{who} changed {", and ".join(said)} at "{revision.gate}".'


def _from_to(old: Any, new: Any) -> str:
    """Return the two values, or nothing if they are too long for a sentence."""
    is_short = max(len(preview(old)), len(preview(new))) <= _MOST_QUOTED
    return f" from {brief(old)} to {brief(new)}" if is_short else ""


def changed_fields(old: Any, new: Any) -> dict[str, tuple[Any, Any]]:
    """Return the old and the new value of each field that differs. A draft with no fields has one, with no name."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        old, new = {"": old}, {"": new}
    pairs = {name: (old.get(name, ""), new.get(name, "")) for name in new | old}
    return {name: pair for name, pair in pairs.items() if not same(*pair)}


def revision_title(revision: Revision) -> str:
    who = revision.who or "somebody"
    return f"What the rewrite for {who} changed" if revision.asked_for else f"What {who} changed"


def without_writes(asked: Asked) -> str:
    """Return what follows an approval, for a request that shows no write."""
    if asked.review:
        goes = "sends this text to the model" if asked.review.phase == "input" else "lets the run use this reply"
        return f"Approving {goes}, and the run goes on. Skipping ends the run."
    if asked.next_gate:
        return f'Approving passes it on to "{asked.next_gate}". Nothing is written before that gate approves too.'
    return "No write follows this gate."


def _review(asked: Asked) -> list[str]:
    if (review := asked.review) is None:
        return []
    what = "this text before the model gets it" if review.phase == "input" else "this reply of the model's"
    reason = f" {as_sentence(review.reason)}" if review.reason else ""
    return [f'The rule "{review.rule}" asks you to review {what}.{reason} It matched: {review.passage}']


def _refusal(asked: Asked) -> list[str]:
    if not (asked.drafted and asked.drafted.refusal):
        return []
    then = "This is an edit of it." if asked.edit else "Only an edit that passes can be approved."
    reason = as_sentence(asked.drafted.refusal)
    return [f"{reason[0].upper()}{reason[1:]} {then}"]


def panel_line(state: State, asked: Asked) -> str:
    """Who must approve, who has, and whether a rewrite has failed."""
    said = ["A rewrite was asked for and failed, so this draft is unchanged."] if state.failed_rewrite else []
    if asked.panel.approvers and state.start.live:
        said.append(f"It needs the approval of {asked.panel}.")
    for each in (each for each in state.endorsements if each.counts_for == asked.id):
        did = "edited and approved it" if each.approval.edit else "approved it"
        said.append(
            as_sentence(f"{each.meter.who} has {did}" + (f": {each.approval.text}" if each.approval.text else ""))
        )
    return " ".join(said)


def write_title(write: ShownWrite) -> str:
    if write.kind == "tool":
        return f"Then the agent of step {write.step} may call {write.action}"
    return f"A call of {write.action}" if write.kind == "call" else f"Then {write.action} writes"


def write_terms(write: ShownWrite) -> str:
    terms = [f"only when {write.when}"] if write.when else []
    terms += [f"once for {write.once if write.once_key is None else write.once_key}"] if write.once else []
    if write.kind == "tool":
        terms.append("a person confirms each call" if write.asks_first else "with no further approval")
    return ", ".join(terms)


def write_arguments(write: ShownWrite) -> Data:
    defaults, args = write.defaults or {}, write.all_args
    for name, by in write.later.items():
        giver = "the model" if write.kind == "tool" else f"step {by}"
        unknown = f"{preview(defaults[name])}, unless {giver} gives it" if name in defaults else ""
        args["other arguments" if name == OTHER_ARGUMENTS else name] = unknown or f"(not known yet: {giver} gives it)"
    return args | dict.fromkeys(write.lacking, "(missing: nothing has supplied it)")


def earlier_draft(state: State, asked: Asked) -> Any:
    """The draft that this one rewrites, if any."""
    for decided in reversed(of_type(Decided, state.current)):
        if decided.step == asked.step and decided.request.id != asked.id:
            return decided.request.draft if decided.action == "adjust" else None
    return None


def as_html(asked: Asked, traced: Provenance, before: Any = None, data: Data | None = None) -> html.Markup:
    """Return a request as HTML: its warnings, its draft and its writes.

    `data` is the run's. Its files are shown beside the draft.
    """
    draft = asked.draft
    parts: list[object] = [html.note(warning, "warn") for warning in (*warnings(asked), *traced.spent)]
    if draft is not None:
        parts += [html.heading("Draft"), html.value(draft, None)]
        if before is not None:
            changed = html.dim("The rewrite is the same.") if same(before, draft) else html.changes(before, draft)
            parts.append(html.fold(["What the rewrite changed"], changed, unfolded=True))
    for revision in asked.revisions:
        parts += [html.heading(revision_title(revision)), html.changes(revision.before, revision.after)]
    for write, origins in zip(asked.writes, traced.origins, strict=True):
        terms = write_terms(write)
        parts.append(html.heading(write_title(write), html.dim(f" ({terms})") if terms else ""))
        args = write_arguments(write)
        if isinstance(draft, dict):
            args = {name: html.dim("the draft above") if same(arg, draft) else arg for name, arg in args.items()}
        parts.append(html.value(args, None) if args else html.dim("no arguments"))
        parts += [html.tag("div", html.dim(origins))] if origins else []
        if write.preview is not None:
            parts += [html.heading("What it applies"), html.value(write.preview, None)]
    if not asked.writes:
        parts.append(html.tag("div", html.dim(without_writes(asked))))
    parts += [html.note(str(each), "warn" if each.stands_out else "plain") for each in traced.findings]
    words, files = html.tag("div", *parts), file_previews.of_request(asked, data)
    return file_previews.beside(words, files) if files else words


def by_whom(decided: Decided) -> str:
    return f" by {' and '.join(filter(None, decided.people))}" if decided.meter.who else ""


def decision_html(decided: Decided) -> html.Markup:
    who, text = by_whom(decided), f": {decided.text}" if decided.text else ""
    parts: list[object] = [
        html.tag("div", html.tag("b", decided.step), " ", html.badge(PAST_TENSE[decided.action]), who, text)
    ]
    if edit := decided.edit:
        parts += [html.heading("With this edit"), html.changes(edit.original, edit.value)]
    return html.tag("div", *parts)


def _lines(value: Any, indent: str) -> list[str]:
    def flat(item: Any) -> str:
        return (str(item) if isinstance(item, str | Frame | File) else preview(item)).replace("\n", f"\n{indent}| ")

    if isinstance(value, dict) and value:
        return [f"{indent}{flat(key)}: {flat(item)}" for key, item in value.items()]
    return [indent + flat(value)]


def as_text(asked: Asked, traced: Provenance) -> str:
    lines = [warning.replace("\n", "\n| ") for warning in (*warnings(asked), *traced.spent)]
    if asked.draft is not None:
        lines += ["Draft:", *_lines(asked.draft, "  ")]
    for revision in asked.revisions:
        before = {name or "draft": old for name, (old, _) in changed_fields(revision.before, revision.after).items()}
        lines += [f"{revision_title(revision)}, as it was before:", *_lines(before, "  ")]
    for write, origins in zip(asked.writes, traced.origins, strict=True):
        terms = write_terms(write)
        lines += [f"{write_title(write)}{f' ({terms})' if terms else ''}:", *_lines(write_arguments(write), "  ")]
        lines += [origins] if origins else []
        if write.preview is not None:
            lines += ["What it applies:", *_lines(write.preview, "  ")]
    return printable("\n".join([*lines, *map(str, traced.findings)]))


def shown_writes(asked: Asked) -> list[Data]:
    return [{"action": write.action, "args": write.all_args} for write in asked.writes]
