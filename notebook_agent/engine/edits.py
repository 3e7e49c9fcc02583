"""Checks a person's correction of a draft. It is used whole, or refused."""

from __future__ import annotations

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import clean, same
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.schemas.schema import Schema
from notebook_agent.engine.event_fields import Draft, Edit


def checked(draft: Draft | None, correction: object) -> Edit | None:
    """Check a person's correction against the draft, and return it as an edit.

    None if it changes nothing. Raises Unfit.
    """
    if draft is None:
        raise Unfit("no ai step wrote this draft, so it cannot be edited. Approve it as it is, or skip it")
    before, after = draft.output, clean(correction, "edit")
    if draft.schema is None:
        if not isinstance(after, str) or not after.strip():
            raise Unfit("this draft is text, so the edit must be text, and not empty")
    else:
        if isinstance(before, dict) and isinstance(after, dict):
            known = before | draft.schema.get("properties", {})
            for name in after if "properties" in draft.schema else ():
                if name not in known:  # A misspelt field would leave the real one as the model wrote it.
                    raise Unfit(f'the draft has no field "{name}".{suggest(name, known)}')
            after = before | after
        if faults := Schema(draft.schema).faults(after):
            raise Unfit(f"the edit does not fit the schema: {'; '.join(faults)}")
    return None if same(before, after) else Edit(before, after, draft.save_as)
