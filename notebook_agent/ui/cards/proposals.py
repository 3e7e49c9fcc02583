"""The proposals of one chat as a screen shows them, and a person's decision on one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

from notebook_agent import wherever
from notebook_agent.base.values import Data
from notebook_agent.base.wording import printable
from notebook_agent.engine import asking
from notebook_agent.engine.conversation import ProposalState, Status
from notebook_agent.engine.events import Asked, Decided, of_type
from notebook_agent.errors import DecisionError, RunFailed
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.ui.cards import request
from notebook_agent.ui.cards.messages import Decide, RowsQuery
from notebook_agent.ui.cards.shown_values import Layout, Shown


@dataclass(frozen=True, slots=True)
class ProposalView:
    tool: str
    status: Status
    request: request.RequestView
    outcome: str
    result: Shown | None
    printed: str


class Proposals:
    def __init__(self, session: ChatSession, via: str = "card") -> None:
        self._session, self._via = session, via
        self.printed: dict[str, str] = {}  # What each confirmed tool printed. The store does not keep it.

    def pending(self) -> list[str]:
        return [key for key, each in self._session.conversation.recent.items() if each.status == "pending"]

    def view(self, proposal_id: str) -> ProposalView:
        proposal = self._find(proposal_id)
        shown = request.view(self._session, _asked(proposal))
        has_result = proposal.status == "applied" and proposal.result is not None
        return ProposalView(
            tool=printable(proposal.tool),
            status=proposal.status,
            # Once it is applied, the key that is spent is its own.
            request=shown if proposal.status == "pending" else replace(shown, warnings=[]),
            outcome=printable(wherever.reworded(self._outcome(proposal))),
            result=Layout().show(proposal.result) if has_result else None,
            printed=printable(self.printed.get(proposal_id, "")),
        )

    def fetch(self, query: Data) -> Mapping[str, object]:
        """Answers what `request.fetch` does, and with `of: "result"` gives the rows of the tool's result."""
        proposal = self._find(query.get("request"))
        if query.get("of") != "result":
            return request.fetch(self._session, _asked(proposal), query)
        (layout := Layout()).show(proposal.result)
        return request.more_rows(layout, cast("RowsQuery", query))

    def decide(self, message: Decide) -> None:
        """Confirm or reject a proposal, as the message says. Raises unless the decision was recorded.

        The message also has the `warnings` that were on the screen.
        """
        self._session.look()
        proposal = self._find(message.get("request"))
        decision, was_pending = request.decision(_asked(proposal), message), proposal.status == "pending"
        if decision.action == "adjust":
            raise DecisionError("a proposal cannot be adjusted.", next_step="Reject it, and say what should change.")
        if decision.action == "skip":
            self._session.reject(decision.request, decision.text, self._via)
            return
        if was_pending:
            request.refuse_unseen_warnings(self._session, _asked(proposal), message)
        try:
            self._session.confirm(decision.request, self._via, decision.text)
        except (DecisionError, RunFailed):
            if not (was_pending and proposal.fault):  # Else its outcome says the same.
                raise

    def _find(self, proposal_id: object) -> ProposalState:
        if (found := self._session.conversation.proposals.get(str(proposal_id))) is None:
            raise DecisionError("that proposal is not of this chat, so nothing was done.")
        return found

    def _outcome(self, proposal: ProposalState) -> str:
        decisions = [it for it in of_type(Decided, self._session.state.events) if it.request.id == proposal.made.id]
        if not decisions:
            return ""
        decided, reason = decisions[-1], proposal.reason.rstrip(".")
        who = f" by {decided.meter.who}" if decided.meter.who else ""
        noted = f"\nNote: {decided.text}" if decided.text else ""
        if proposal.status == "expired":
            return f"It did not run: {reason}. Ask the agent again."
        if proposal.status == "rejected":
            return f"Rejected{who}. It did not run.{noted}"
        if proposal.status == "failed":
            then = "It may have had its effect, so find out before you ask" if _may_have_run(proposal) else "Ask"
            return f"Confirmed{who}, but it failed: {reason}.\n{then} the agent again.{noted}"
        if proposal.status == "confirmed":
            return f"Confirmed{who}. It has not finished.{noted}"
        remark = proposal.reason if self._session.live else "Offline, the tool does not run."
        return f"Confirmed{who}. {remark}".strip() + noted


def _asked(proposal: ProposalState) -> Asked:
    return asking.proposal_request(proposal.made)


def _may_have_run(proposal: ProposalState) -> bool:
    return proposal.fault is not None and proposal.fault.ran
