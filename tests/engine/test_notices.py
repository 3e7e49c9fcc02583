"""What a request tells of its key: what has been written, and who skipped it."""

from dataclasses import replace

import pytest
from support.engine import RAISES, act, ai, gate, send

from notebook_agent import action
from notebook_agent.engine import asking, commands
from notebook_agent.engine.safety import notices

MAIL = ai(), gate(), act(send)
WROTE = "send already ran with this key, in run r2. An approval alone does not repeat it."


@action
def post(to):
    return {}


def as_of_release_1(run):
    return run.record([replace(run.state.pending, warnings=(), told=(), covers_unlisted_tools=True)])


def test_no_spreadsheet_takes_the_id_of_a_request_for_a_number(bench):
    state = bench.run(*MAIL).state
    ids = [notices.request_id(state, "review", str(n)) for n in range(10_000)]
    assert len(set(ids)) == 10_000 and not [it for it in ids if it.replace("e", "", 1).isdigit()]


def test_the_next_request_tells_of_a_skip_in_another_run(bench):
    bench.run(*MAIL, key="k").skip("rude")
    run = bench.run(ai(), act(send), key="k")
    assert run.state.pending.warnings == ('send was skipped by ana at "review", in run r1. The reason was: "rude"',)


def test_the_next_request_tells_of_a_skip_that_was_rewound(bench):
    run = bench.run(*MAIL).skip().step("review", again=True)
    assert run.state.pending.warnings == ('send was skipped by ana at "review", earlier in this run.',)


def test_a_skip_of_another_write_is_not_told_of(bench):
    bench.run(gate(), act(post), key="k").skip()
    assert bench.run(*MAIL, gate("last"), act(post), key="k").state.pending.warnings == ()


def test_an_expiry_and_a_supersession_are_no_persons_skip(bench):
    bench.patience = 60
    expired, superseded = bench.run(*MAIL, key="k"), bench.run(*MAIL, key="k")
    expired.record(commands.expire(expired.state, bench.now + 61))
    superseded.record(commands.supersede(superseded.state, "r3"))
    assert bench.run(*MAIL, key="k").state.pending.warnings == ()


def test_a_write_that_the_key_has_made_since_the_request_asks_again_even_after_again(bench):
    run = bench.run(*MAIL, key="k")
    bench.run(*MAIL, key="k", data={"to": "al"}).approve()
    asked = run.approve().resume(again=True).state.pending
    assert (asked.before, asked.warnings, len(bench.written)) == ("send", (WROTE,), 1)
    assert (run.approve().status, len(bench.written)) == ("completed", 2)


def test_an_open_request_gets_a_new_id_when_it_has_more_to_tell(bench):
    run = bench.run(*MAIL, key="k")
    before = run.state.pending
    assert asking.refreshed(run.state, run.store.record()) == []
    bench.run(*MAIL, key="k", data={"to": "al"}).approve()
    after = run.record(asking.refreshed(run.state, run.store.record())).state.pending
    assert after.id != before.id
    assert after.warnings == (WROTE,)
    assert run.approve().resume(again=True).status == "completed"
    assert asking.refreshed(run.state, run.store.record()) == []


def test_a_request_names_the_last_three_runs_that_wrote_under_its_key_and_counts_the_rest(bench):
    for name in ("a", "b", "c", "d", "bo"):
        last = bench.run(act(post), key="k", data={"to": name}).resume(again=True)
    last.step("post", again=True)
    bench.run(act(post), key="k", data={"to": "a"})  # Deduplicated, so it is not named.
    assert bench.run(gate(), act(post), key="k").state.pending.warnings == (
        "post already ran with this key, in run r3. An approval alone does not repeat it.",
        "post already ran with this key, in run r4. An approval alone does not repeat it.",
        "post already ran twice with this key, in run r5. An approval alone does not repeat it.",
        "This key has 2 earlier writes too.",
    )


def test_a_request_tells_of_a_write_that_raised(bench):
    bench.troubles = [RAISES]
    bench.run(act(post), key="k")
    assert bench.run(gate(), act(post), key="k").state.pending.warnings == (
        "post already ran with this key, in run r1. It did not end well, and may have had its effect.",
    )


def test_a_repeat_of_a_write_that_was_told_of_asks_again(bench):
    other = bench.run(act(post), key="k", data={"to": "al"})
    run = bench.run(gate(), act(post), key="k")
    other.step("post", again=True).approve()
    assert (run.approve().resume(again=True).state.pending.before, len(bench.written)) == ("post", 2)


@pytest.mark.parametrize(
    ("later", "now"),
    [
        (gate(approvers=["cy"]), "cy"),
        (gate(), "anybody"),
        (gate("renamed"), "anybody"),
        (gate(approvers=["cy"], when="false"), "cy"),
    ],
)
def test_a_request_says_that_its_approvers_have_changed(bench, later, now):
    bench.run(gate(approvers=["ana"]), act(post), key="k")
    assert bench.run(later, act(post), key="k").state.pending.warnings == (
        f"The approvers have changed: an earlier request was for ana, and this one is for {now}.",
    )


def test_the_approvers_of_another_gate_are_no_change(bench):
    steps = gate(approvers=["ana"]), gate("boss", approvers=["cy"]), act(post)
    bench.run(*steps, key="k")
    assert bench.run(*steps, key="k").approve().state.pending.warnings == ()


def test_a_request_of_release_1_is_refreshed_with_a_skip_that_it_could_not_tell_of(bench):
    as_of_release_1(bench.run(*MAIL, key="k")).skip()
    run = as_of_release_1(bench.run(*MAIL, key="k"))
    run.record(asking.refreshed(run.state, run.store.record()))
    assert run.state.pending.warnings == ('send was skipped by ana at "review", in run r1.',)
    assert (run.approve().status, len(bench.written)) == ("completed", 1)


def test_a_request_of_release_1_is_asked_again_over_a_skip_in_a_newer_run(bench):
    run = as_of_release_1(bench.run(*MAIL, key="k"))
    as_of_release_1(bench.run(*MAIL, key="k")).skip()
    assert (run.approve().state.pending.before, bench.written) == ("send", [])
