"""Checks on replies and on edits, as the engine asks for them."""

import pytest
from support.engine import Bench, Dies, act, ai, gate, send

from notebook_agent import Refusal, action
from notebook_agent.base.faults import Fault
from notebook_agent.definitions.code.functions import mark_of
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
