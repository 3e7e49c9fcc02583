"""Checks on replies and on edits, as the engine asks for them."""

from typing import Annotated

import pydantic
import pytest
from support.engine import Bench, Dies, act, ai, gate, send

from notebook_agent import DecisionError, Refusal, action
from notebook_agent.base.faults import Fault
from notebook_agent.definitions.code.functions import mark_of
from notebook_agent.definitions.code.reply_types import of_model
from notebook_agent.engine.event_fields import Meter
from notebook_agent.engine.requests import Choice, Failure

TOTAL = {"total": {"type": "int"}, "note": {"type": "string"}}


@action(effect="pure")
def polite(ai_output):
    if "rude" in ai_output:
        raise Refusal("it is rude")


@action(effect="pure")
def short(ai_raw, limit=9):
    if len(ai_raw) > limit:
        raise Refusal("it is long")


@action(effect="pure")
def small(ai_output):
    if 100 / ai_output["total"] < 1:
        raise Refusal("it is large")


@action(effect="pure")
def quotes(ai_output, first):
    if first not in ai_output:
        raise Refusal("it does not quote")


def checked(*checks, **keys):
    return ai(**keys)[0], {"checks": {check.__name__: mark_of(check, "action") for check in checks}}


@pytest.fixture
def bench():
    return Bench()


def test_every_refusal_goes_back_to_the_model_in_one_retry(bench):
    bench.replies = ["a long and rude one", "Kind"]
    run = bench.run(checked(polite, short, retries=1))
    assert (run.status, run.state.data["ai_output"], run.state.cost) == ("completed", "Kind", 0.5)
    told = bench.model_calls[1].messages[-1]["content"]
    assert "polite: it is rude; short: it is long" in told and "JSON" not in told


def test_resume_after_the_last_retry_asks_afresh(bench):
    bench.replies = ["rude", "rude"]
    run = bench.run(checked(polite, retries=1))
    assert run.error == "the reply was refused by polite: it is rude"
    assert run.resume().status == "completed"
    assert [len(call.messages) for call in bench.model_calls] == [1, 3, 1]


@pytest.mark.parametrize("outcome", [False, "too long", "", {"ok": False}, 0, 1, KeyError("x"), SystemExit(0)])
def test_a_check_that_neither_passes_nor_refuses_fails_the_step_and_keeps_the_reply(bench, outcome):
    outcomes = [outcome, True]

    @action(effect="pure")
    def odd(ai_output):
        if isinstance(given := outcomes.pop(0), BaseException):
            raise given
        return given

    run = bench.run(checked(odd, retries=3))
    assert run.status == "failed" and "odd r" in run.error
    assert (run.resume().status, len(bench.model_calls)) == ("completed", 1)


def test_a_reply_outlives_a_process_that_dies_in_its_check(bench, monkeypatch):
    def dies(request):
        raise Dies

    with monkeypatch.context() as patch:
        patch.setattr(bench, "_call", dies)
        run = bench.run(checked(polite))
    assert run.status == "ready"
    assert (run.resume().status, len(bench.model_calls)) == ("completed", 1)


def test_a_check_that_lacks_an_argument_spends_nothing(bench):
    assert 'the check quotes needs the argument "first"' in bench.run(checked(quotes)).error
    assert not bench.model_calls


def test_a_fixture_that_runs_out_says_what_refused_its_reply(bench):
    bench.replies = ["rude", Failure(Fault("recorded once", "test"))]
    assert bench.run(checked(polite, retries=1)).error.endswith("it is rude; recorded once")


def test_a_reply_is_not_kept_over_an_edit_of_what_its_check_saw(bench):
    bench.replies = ["one", "one, I say", "two, I say"]
    steps = ai("a", save_as="first"), checked(quotes, name="b"), gate(draft="{{first}}")
    run = bench.run(*steps).approve(edit="two")
    assert (run.status, run.state.data["ai_output"]) == ("completed", "two, I say")


@pytest.mark.parametrize(("total", "why"), [(500, "refused by small: it is large"), (0, "ZeroDivisionError")])
def test_a_recorded_edit_is_checked_before_the_write_and_asked_again(bench, total, why):
    bench.replies = [{"total": 5, "note": "Hi"}]
    run = bench.run(checked(small, output_schema=TOTAL), gate(), act(send))
    first = run.state.pending
    again = run.approve(edit={"total": total}).state.pending
    assert again.id != first.id and again.draft == first.draft and not bench.written
    assert why in again.warnings[-1] and f'{{"total": {total}}}' in again.warnings[-1]
    assert run.approve(edit={"total": 7}).status == "completed"
    assert bench.written == [("send", {"to": "bo", "ai_output": {"total": 7, "note": "Hi"}})]


@pytest.mark.parametrize("now", [checked(), checked(polite, quotes)])
def test_an_edit_does_not_pass_where_its_checks_cannot_run(bench, now):
    run = bench.run(checked(polite), gate(), act(send))
    run.redefine(now, gate(), act(send)).approve(edit="rude")
    assert "could not be checked" in run.state.pending.warnings[-1] and not bench.written


def test_an_edit_waits_out_a_fault_of_the_workers(bench):
    run = bench.run(checked(polite), gate(), act(send)).decide("approve", edit="Kind")
    bench.answers["draft"] = Failure(Fault("no worker", "setup"))
    assert run.resume().error == "no worker"
    bench.answers.clear()
    assert run.resume().status == "completed" and bench.written[0][1]["ai_output"] == "Kind"


def test_a_fixtures_refused_edit_fails_the_case(bench):
    bench.answers["review"] = Choice("approve", Meter("fixture", "review.json"), edit="rude")
    run = bench.run(checked(polite), gate(), act(send))
    assert (run.error, run.state.failure.fault.cause) == (
        "review.json: the edit was refused by polite: it is rude",
        "test",
    )


REVIEWED = checked(polite, on_refusal="review")


@pytest.mark.parametrize("review", [gate(), gate(when="false"), gate(draft="{{nothing}}", when="false")])
def test_a_refused_reply_waits_at_the_gate_and_only_a_passing_edit_is_sent(bench, review):
    bench.replies = ["rude"]
    run = bench.run(REVIEWED, review, act(send))
    assert (run.status, run.state.pending.draft) == ("waiting", "rude")
    for edit in (None, "rude"):
        with pytest.raises(DecisionError, match="polite: it is rude. It cannot be approved as it is"):
            run.approve(edit)
    assert run.approve("still rude").status == "waiting"
    with pytest.raises(DecisionError, match="cannot be approved as it is"):
        run.approve()
    assert bench.written == []
    assert run.approve("Kind").status == "completed"
    assert bench.written == [("send", {"to": "bo", "ai_output": "Kind"})]


def test_a_reply_that_passes_does_not_force_the_gate(bench):
    assert bench.run(REVIEWED, gate(when="false")).status == "completed"


def test_a_person_gets_the_last_reply_that_fits_the_schema_and_else_the_step_fails(bench):
    steps = checked(small, output_schema=TOTAL, on_refusal="review", retries=2), gate()
    bench.replies = [{"total": 200, "note": ""}, {"total": 300, "note": ""}, "No JSON"]
    assert bench.run(*steps).state.pending.draft["total"] == 300
    bench.replies = ["No JSON"] * 3
    assert bench.run(*steps).status == "failed"


def test_a_rewrite_of_a_refused_reply_is_checked_like_any_reply(bench):
    bench.replies = ["rude", "more rude", "Kind"]
    run = bench.run(REVIEWED, gate(), act(send)).adjust("Be kind")
    assert run.state.pending.drafted.refusal
    assert run.adjust("Kinder").approve().status == "completed"
    assert bench.written == [("send", {"to": "bo", "ai_output": "Kind"})]


def test_a_fixture_cannot_approve_a_refused_reply(bench):
    bench.replies, bench.answers = ["rude"], {"review": Choice("approve", Meter("fixture", "review.json"))}
    assert "review.json: the reply was refused by polite" in bench.run(REVIEWED, gate(), act(send)).error
    assert bench.written == []


@pytest.mark.parametrize("rest", [[], [act(send)]])
def test_without_its_gate_a_refused_reply_fails_and_resume_asks_afresh(bench, rest):
    bench.replies = ["rude"]
    run = bench.start(REVIEWED, gate(), *rest).step("draft").redefine(checked(polite), *rest).resume()
    assert (run.error, bench.written) == ("the reply was refused by polite: it is rude", [])
    assert run.resume().state.data["ai_output"] == "Hello"


def test_a_fork_does_not_inherit_a_refused_reply(bench):
    bench.replies = ["rude"]
    assert bench.run(REVIEWED, gate()).fork("review").resume().state.pending.draft == "Hello"


def test_an_approval_does_not_cover_a_reply_that_is_refused_after_it(bench):
    second = checked(polite, name="second", prompt="Sum up {{first}}", save_as="sum", on_refusal="review")
    bench.replies = ["One", "Fine", "rude"]
    run = bench.run(ai(save_as="first"), second, gate(draft="{{first}}"), act(send)).approve("Two")
    assert (run.status, run.state.pending.draft, bench.written) == ("waiting", "rude", [])


def test_an_edit_of_a_reply_that_the_validators_refused_is_tidied_as_a_reply_is(bench):
    class Bill(pydantic.BaseModel):
        currency: Annotated[str, pydantic.AfterValidator(str.upper)]
        total: int = pydantic.Field(le=100)

    step = ai(on_refusal="review")[0], {"reply_type": (typed := of_model(Bill)), "schema": typed.schema}
    bench.replies = [{"currency": "eur", "total": 200}]
    run = bench.run(step, gate()).approve({"total": 20})
    assert (run.status, run.state.data["ai_output"]) == ("completed", {"currency": "EUR", "total": 20})
