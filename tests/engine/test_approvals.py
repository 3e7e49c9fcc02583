"""No write happens unapproved, and an approval covers only what was shown."""

import pytest
from support.engine import act, agent, agent_step, ai, calls, gate, send, use

from notebook_agent import action, tool
from notebook_agent.engine.events import Asked, Defined

MAIL = ai(), gate(), act(send)
SENT = ("send", {"to": "bo", "ai_output": "Hello"})


@action(effect="pure")
def give(value):
    return value


@action
def post(to, cc="nobody"):
    return {}


@action
def post_all(**everything):
    return {}


@tool
def log(line: str):
    return {}


def post_with_default(copy_to):
    @action
    def post(to, cc=copy_to):
        return {}

    return post


def post_with_other_code():
    @action
    def post(to, cc="nobody"):
        return {"other": True}

    return post


def asks_about(run):
    return run.state.pending.step, run.state.pending.before


def test_a_gate_waits_with_its_draft_and_the_write_follows_the_approval(bench):
    run = bench.run(*MAIL)
    assert (run.status, run.state.pending.draft, bench.written) == ("waiting", "Hello", [])
    assert (run.approve().status, bench.written) == ("completed", [SENT])


def test_a_gate_may_show_a_template(bench):
    assert bench.run(ai(), gate(draft="To {{to}}: {{ai_output}}")).state.pending.draft == "To bo: Hello"


@pytest.mark.parametrize(("text", "reason"), [("", '"second" was skipped'), (" rude ", '"second" was skipped: rude')])
def test_a_skip_ends_the_run_unapproved(bench, text, reason):
    run = bench.run(ai(), gate(), gate("second"), act(send)).approve().skip(text)
    assert (run.status, run.state.ending.reason, bench.written) == ("skipped", reason, [])
    assert "approved" not in run.state.data


def test_the_hash_is_of_what_is_shown_and_the_id_is_also_of_the_run_and_the_attempt(bench):
    run = bench.run(*MAIL)
    first, twin, rewritten = run.state.pending, bench.run(*MAIL).state.pending, run.adjust("again").state.pending
    assert first.hash == twin.hash == rewritten.hash
    assert len({first.id, twin.id, rewritten.id}) == 3


def test_all_that_is_shown_changes_the_hash(bench):
    writes = act(post), act(post, vars={"to": "al"}), act(post_with_default("al")), act(post_with_other_code())
    writes += act(post, when="to"), act(post, once="{{to}}"), act(post, "renamed")
    pipelines = [(gate(), write) for write in writes] + [(gate(draft="Other"), act(post))]
    assert len({bench.run(*steps).state.pending.hash for steps in pipelines}) == len(pipelines)


@pytest.mark.parametrize("changes", [{"to": "al"}, {"cc": "al"}])
def test_a_value_that_differs_from_what_was_shown_asks_again_about_that_write(bench, changes):
    steps = gate(), act(give, vars={"value": changes}), act(post)
    run = bench.run(*steps, data={"to": "bo", "cc": "cy"}).approve()
    assert (asks_about(run), bench.written) == (("review", "post"), [])
    assert run.state.pending.writes[0].args == {"to": "bo", "cc": "cy"} | changes
    assert (run.approve().status, bench.written) == ("completed", [("post", {"to": "bo", "cc": "cy"} | changes)])
    assert run.state.route() == ["review", "give", "post"]


@pytest.mark.parametrize("write", [post, post_all])
def test_a_value_that_was_shown_as_coming_later_is_covered(bench, write):
    run = bench.run(gate(), act(give, vars={"value": {"cc": "al"}}), act(write)).approve()
    assert (run.status, bench.written[0][1]["cc"]) == ("completed", "al")


@pytest.mark.parametrize(
    "changed",
    [
        act(post_with_other_code()),
        act(post_with_default("al")),
        act(post_with_default("nobody"), when="to"),
        act(post_with_default("nobody"), once="{{to}}"),
        act(post_with_default("nobody"), vars={"cc": "al"}),
        act(post_with_default("nobody"), "renamed"),
        act(post_all, "post"),
    ],
    ids=["code", "default", "condition", "once", "unseen argument", "step", "action"],
)
def test_a_write_that_is_redefined_after_its_approval_asks_again(bench, changed):
    run = bench.run(gate(), act(post_with_default("nobody"))).decide("approve")
    run.redefine(gate(), changed).resume()
    assert (asks_about(run), bench.written) == (("review", changed[0]["name"]), [])
    assert (run.approve().status, len(bench.written)) == ("completed", 1)


def test_a_write_past_a_second_gate_that_was_bypassed_is_covered_by_the_first(bench):
    assert bench.run(ai(), gate(), gate("boss", when="false"), act(send)).approve().status == "completed"
    assert bench.written == [SENT]


@pytest.mark.parametrize(
    "later",
    [(ai(), act(send)), (ai(), gate(when="false"), act(send)), (ai(), act(send, "renamed"))],
    ids=["gate removed", "gate given a condition", "write renamed too"],
)
def test_a_write_that_a_request_has_shown_needs_an_approval_in_every_run_of_the_record(bench, later):
    bench.run(*MAIL, key="k")
    run = bench.run(*later, key="k")
    assert (run.status, run.state.pending.step, bench.written) == ("waiting", "review", [])
    assert (run.approve().status, bench.written) == ("completed", [SENT])


def test_taking_the_gate_out_of_a_waiting_run_does_not_free_its_write(bench):
    run = bench.run(*MAIL).redefine(ai(), act(send)).step("send")
    assert (asks_about(run), bench.written) == (("review", "send"), [])


def test_a_request_also_guards_the_writes_past_the_next_gate(bench):
    assert bench.run(ai(), gate(), gate("boss"), act(send), key="k").state.pending.writes == ()
    assert asks_about(bench.run(ai(), act(send), key="k")) == ("review", "send")


def test_a_request_does_not_guard_a_write_before_it(bench):
    bench.run(act(post, when="false"), gate(), key="k")
    assert bench.run(act(post), key="k").status == "completed"


@pytest.mark.parametrize("other", [{"key": "other"}, {"key": None}])
def test_a_request_guards_no_other_record(bench, other):
    bench.run(*MAIL, key="k")
    assert bench.run(ai(), act(send), **other).status == "completed"


def test_a_gate_covers_the_write_tools_that_it_showed(bench):
    bench.replies = [calls(use("log", line="a"), use("log", line="b"))]
    assert bench.run(gate(), agent_step(agent(log))).approve().status == "completed"
    assert len(bench.written) == 2


def test_with_its_gate_taken_out_each_call_of_a_write_tool_asks(bench):
    bench.run(gate(), agent_step(agent(log)), key="k")
    bench.replies = [calls(use("log", line="a"), use("log", line="a2"))]
    run = bench.run(agent_step(agent(log)), key="k")
    assert (asks_about(run), run.state.pending.writes[0].args, bench.written) == (("review", "help"), {"line": "a"}, [])
    assert (run.approve().state.pending.writes[0].args, len(bench.written)) == ({"line": "a2"}, 1)
    assert (run.approve().status, len(bench.written)) == ("completed", 2)


def test_an_approval_of_one_call_is_used_up_by_that_call(bench):
    bench.replies = [calls(use("log", line="a"), use("log", line="a"))]
    run = bench.run(gate(), agent_step(agent(log))).redefine(agent_step(agent(log))).step("help")
    assert (run.approve().status, len(bench.written)) == ("waiting", 1)


def test_a_gate_does_not_cover_a_tool_that_it_showed_as_asking_first(bench):
    def clerk(confirm):
        def log(line: str):
            return {}

        return agent(tool(confirm=confirm)(log))

    bench.replies = [calls(use("log", line="a"))]
    run = bench.run(gate(), agent_step(clerk(confirm=True))).decide("approve")
    run.redefine(gate(), agent_step(clerk(confirm=False))).resume()
    assert (asks_about(run), bench.written) == (("review", "help"), [])


@pytest.mark.parametrize(("covers_unlisted_tools", "status"), [(True, "completed"), (False, "waiting")])
def test_only_a_request_of_release_1_covers_tools_that_it_did_not_list(bench, covers_unlisted_tools, status):
    bench.replies = [calls(use("log", line="a"))]
    run = bench.start(gate(), agent_step(agent(log)))
    run.record([Asked(step="review", id="old", hash="", covers_unlisted_tools=covers_unlisted_tools)])
    assert run.approve().status == status


def test_a_run_that_stores_no_definitions_still_guards_the_writes_that_it_showed(bench):
    old = bench.run(*MAIL, key="k")
    old.store.durable = [event for event in old.store.durable if not isinstance(event, Defined)]
    assert asks_about(bench.run(ai(), act(send), key="k")) == ("review", "send")


def test_only_the_latest_approval_that_showed_a_write_counts(bench):
    to_al, to_bo = (act(give, name, vars={"value": {"to": name}}) for name in ("al", "bo"))
    run = bench.run(gate(), to_al, gate("boss", when="to"), to_bo, act(post)).approve().approve()
    assert (asks_about(run), bench.written) == (("boss", "post"), [])


def test_a_write_that_loses_an_argument_that_was_shown_asks_again(bench):
    run = bench.run(gate(), act(post_all, vars={"dry_run": True})).decide("approve")
    run.redefine(gate(), act(post_all)).resume()
    assert (asks_about(run), bench.written) == (("review", "post_all"), [])


def test_a_request_for_a_write_that_is_gone_guards_any_that_has_appeared(bench):
    bench.run(gate(), act(post), key="k")
    assert bench.run(act(post, when="false"), act(post, "added"), key="k").status == "completed"
    bench.run(gate(), act(post), key="other")
    assert (bench.run(act(post_all, "renamed"), key="other").status, len(bench.written)) == ("waiting", 1)


@pytest.mark.parametrize("is_erased", [False, True])
def test_a_request_guards_its_write_whatever_the_input_is_now(bench, is_erased):
    bench.run(*MAIL, key="k").skip().is_erased = is_erased
    run = bench.run(ai(), gate(when="false"), act(send), key="k", data={"to": "al"})
    assert (asks_about(run), bench.written) == (("review", "send"), [])


def test_a_first_gate_that_is_asked_again_after_an_edit_at_the_second_shows_the_write(bench):
    run = bench.run(ai(), gate("first"), gate(), act(send))
    assert run.state.pending.writes == ()
    asked = run.approve().approve(edit="Hi").state.pending
    assert (asked.step, [write.args for write in asked.writes]) == ("first", [{"to": "bo", "ai_output": "Hi"}])
    assert (run.approve().status, len(bench.written)) == ("completed", 1)


def test_a_tool_that_was_shown_needs_an_approval_in_a_renamed_agent_step(bench):
    bench.run(gate(), agent_step(agent(log)), key="k")
    bench.replies = [calls(use("log", line="a"))]
    run = bench.run(agent_step(agent(log), "renamed"), key="k")
    assert (asks_about(run), bench.written) == (("review", "renamed"), [])
