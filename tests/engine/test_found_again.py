"""Whether a batch or a parent tries again a failed run that it has found."""

import pytest
from support.engine import PAID, ai

from notebook_agent.base.faults import Fault
from notebook_agent.engine import commands
from notebook_agent.engine.requests import Failure


@pytest.mark.parametrize(
    ("answer", "limits", "is_worth_it"),
    [
        (Failure(Fault("overloaded")), "old", True),
        (Failure(Fault("cut off"), PAID), "old", False),
        (Failure(Fault("cut off"), PAID), "new", True),
        ("not JSON", "new", False),
    ],
)
def test_a_paid_reply_that_was_no_use_is_not_bought_again(bench, answer, limits, is_worth_it):
    bench.replies = [answer]
    run = bench.run(ai(output_schema={"reply": {"type": "string"}}), limits="old")
    assert (run.status, commands.is_worth_resuming(run.state, limits)) == ("failed", is_worth_it)
