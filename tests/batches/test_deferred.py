"""Deferred maps: no row is lost or paid for twice, and a person is asked where that cannot be known."""

import signal
import threading
from collections import Counter

import anthropic
import pandas as pd
import pytest
from support.message_batches import Batch
from support.model_server import fails, prompt_of, says, schema_of

import notebook_agent as na

TEXTS = [f"t{n}" for n in range(5)]
ECHO = {"name": "echo", "type": "ai", "prompt": "{{text}}", "output_schema": {"echo": {"type": "string"}}}
COMMAND = "map work rows.csv --out done.csv --key text --live --deferred"
LIMITS = "notebook_agent.models.message_batches"


def echo(request):
    return says({"echo": prompt_of(request)})


class Work:
    """Every `map` loads the project anew, as another kernel would."""

    def __init__(self, folder, server):
        self.folder, self.server, self.billing = folder, server, server.start_billing()
        server.otherwise = echo
        folder.write("rows.csv", "\n".join(["text", *TEXTS]))
        self.configure(ECHO)

    def configure(self, *steps, **more):
        self.folder.write("config.yaml", {"pipelines": [{"name": "work", "steps": steps}]} | more)

    def map(self, texts=TEXTS, deferred=True, client=None, **more):
        pipeline = self.folder.load(client=client).pipeline("work")
        return pipeline.map(pd.DataFrame({"text": texts}), live=True, key="text", deferred=deferred, **more)

    def collect(self, texts=TEXTS):
        self.server.batches.end()
        return self.map(texts)

    def kill_at(self, hook):
        """Run the command, and kill it while the server holds back its answer at this hook."""
        batches, reached, is_dead = self.server.batches, threading.Event(), threading.Event()
        usual = getattr(batches, hook)

        def hang():
            reached.set()
            is_dead.wait(120)
            return fails(500)

        setattr(batches, hook, hang)
        process = self.folder.spawn("-m", "notebook_agent", *COMMAND.split())
        while not reached.wait(0.05) and process.poll() is None:
            pass
        process.kill()
        output = process.communicate()[0]
        setattr(batches, hook, usual)
        is_dead.set()
        assert process.returncode == -signal.SIGKILL, output

    @property
    def paid_for(self):
        return sorted(prompt_of(charge.request) for charge in self.billing.charges)

    def assert_done_once(self, batch, texts=TEXTS):
        assert statuses(batch) == {"completed": len(texts)}
        assert batch.frame["ai_output.echo"].tolist() == texts
        self.server.batches.end()  # A batch that was forgotten is billed all the same.
        assert self.paid_for == texts


@pytest.fixture
def work(folder, server):
    return Work(folder, server)


def statuses(batch):
    return Counter(batch.frame["status"])


def sizes(server):
    return [len(batch.requests) for batch in server.batches.made]


def test_one_row_goes_ahead_and_the_rest_are_queued_at_half_price(work, server):
    batch = work.map()
    assert (statuses(batch), len(server.requests), sizes(server)) == ({"completed": 1, "queued": 4}, 1, [4])
    assert "queued" in repr(batch)
    server.batches.end()
    work.assert_done_once(batch.resume())
    assert sorted(batch.frame["cost"]) == pytest.approx([work.billing.total / 6] * 4 + [work.billing.total / 3])


def test_until_the_batch_ends_asking_again_sends_nothing(work, server):
    assert statuses(work.map().resume()) == statuses(work.map()) == {"completed": 1, "queued": 4}
    assert (len(server.requests), sizes(server)) == (1, [4])
    work.assert_done_once(work.collect())


def test_one_row_is_collected_by_its_run_id(work, server):
    row = work.map().frame.query("status == 'queued'").iloc[0]
    assert work.folder.load().open(row["run_id"]).resume().status == "queued"
    server.batches.end()
    assert work.folder.load().open(row["run_id"]).resume().result["ai_output"] == {"echo": row["text"]}
    work.assert_done_once(work.map())


def test_wait_polls_until_the_batch_has_ended(work, server):
    batch, polls = work.map(), []
    assert statuses(batch.wait(timeout=0.05, every=0.01))["queued"] == 4
    server.batches.before_retrieve = lambda: server.batches.end() if len(polls) == 3 else polls.append(1)
    assert batch.wait(timeout=60, every=0.01) is batch
    work.assert_done_once(batch)


def test_a_400_on_the_first_call_stops_the_map_before_anything_is_submitted(work, server):
    server.otherwise = lambda request: fails(400, "max_tokens is too large")
    with pytest.raises(na.RunFailed, match="max_tokens is too large"):
        work.map()
    assert (len(server.requests), sizes(server)) == (1, [])


def test_a_schema_that_the_first_call_finds_refused_is_not_submitted(work, server):
    server.otherwise = lambda request: fails(400, "The schema is too large") if schema_of(request) else echo(request)
    work.map()
    work.assert_done_once(work.collect())


@pytest.mark.parametrize(
    "again", [lambda work, batch: batch.resume(), lambda work, batch: work.map()], ids=["resume", "map"]
)
def test_errored_and_expired_rows_fail_and_are_then_sent_again(work, server, again):
    batch = work.map()
    expired = prompt_of(server.batches.requests[-1])
    server.script = [fails(500, "The kettle broke")]
    server.batches.end(expires=lambda request: prompt_of(request) == expired)
    assert (statuses(batch.resume()), sizes(server)) == ({"completed": 3, "failed": 2}, [4])
    errors = " ".join(batch.frame["error"].dropna())
    assert "The kettle broke" in errors and "expired" in errors
    again(work, batch)
    work.assert_done_once(work.collect())


def test_a_reply_that_was_cut_off_is_paid_for_and_fails_its_row_alone(work, server):
    batch = work.map()
    server.script = [says({"echo": "half"}, stop="max_tokens")]
    server.batches.end()
    assert statuses(batch.resume()) == {"completed": 4, "failed": 1}
    assert "cut off" in batch.frame["error"].dropna().item()
    assert batch.frame["cost"].sum() == pytest.approx(work.billing.total)


def test_a_later_model_step_is_deferred_too(work, server):
    work.configure(ECHO, ECHO | {"name": "second", "prompt": "Then {{ai_output.echo}}"})
    work.map()
    assert statuses(work.collect())["queued"] >= 3
    assert work.collect().frame["ai_output.echo"].tolist() == [f"Then {text}" for text in TEXTS]
    assert len(server.requests) == 2 and len(work.paid_for) == len(set(work.paid_for)) == 10


def test_retries_are_deferred_too(work, server):
    work.configure(ECHO | {"retries": 1})
    work.map()
    server.script = [says({"echo": 7})] * 3
    assert statuses(work.collect())["queued"] >= 2
    assert work.collect().frame["ai_output.echo"].tolist() == TEXTS and len(work.paid_for) == 8


def test_collected_rows_wait_at_their_gate_and_can_be_saved(work, server):
    work.configure(ECHO, {"name": "review", "type": "approval"})
    work.map()
    batch = work.collect()
    work.assert_done_once(batch.decide(batch.pending.assign(decision="approve")))
    batch.save("rows")
    assert work.folder.load().test("work").ok


def test_a_map_that_is_not_deferred_does_not_pay_for_queued_calls(work, server):
    work.map()
    assert statuses(work.map(deferred=False))["queued"] == 4
    server.batches.end()
    work.assert_done_once(work.map(deferred=False))


@pytest.mark.parametrize("deferred", [True, False])
def test_a_changed_later_step_does_not_pay_for_queued_calls(work, server, deferred):
    work.map()
    work.configure(ECHO, {"name": "review", "type": "approval"})
    assert statuses(work.map(deferred=deferred)) == {"waiting": 1, "queued": 4}
    assert (statuses(work.collect()), work.paid_for) == ({"waiting": 5}, TEXTS)


def test_rows_can_be_added_dropped_and_reordered_while_others_are_queued(work):
    work.map(TEXTS[:3])
    work.map(TEXTS[:1:-1])
    work.assert_done_once(work.collect())


def test_a_map_is_split_by_the_number_of_requests(work, server, monkeypatch):
    monkeypatch.setattr(f"{LIMITS}.MOST_REQUESTS", 3)
    work.map()
    assert sorted(sizes(server)) == [1, 3]
    work.assert_done_once(work.collect())


def test_a_map_is_split_by_its_bytes(work, server, monkeypatch):
    monkeypatch.setattr(f"{LIMITS}.MOST_BYTES", 8000)
    work.map(texts := [text + "é" * 1000 for text in TEXTS])
    assert len(sizes(server)) > 1 and max(batch.size for batch in server.batches.made) <= 8000
    work.assert_done_once(work.collect(texts), texts)


def test_queued_calls_hold_the_days_budget_until_their_results_are_taken(work, server):
    work.configure(
        ECHO, models={"m": {"model": "claude-sonnet-5-5", "max_tokens": 10_000}}, budgets={"per_day_tokens": 45_000}
    )
    assert statuses(work.map())["queued"] == 4
    pipeline = work.folder.load().pipeline("work")
    assert "per_day_tokens" in pipeline.run({"text": "one more"}, live=True).error
    work.assert_done_once(work.collect())
    assert pipeline.run({"text": "one more"}, live=True).status == "completed"


def test_no_more_is_submitted_than_the_days_budget_allows(work, server):
    work.configure(
        ECHO, models={"m": {"model": "claude-sonnet-5-5", "max_tokens": 10_000}}, budgets={"per_day_tokens": 29_000}
    )
    work.map()
    assert sizes(server) == [2]
    work.collect()
    work.collect()
    work.assert_done_once(work.collect())


def test_the_command_exits_3_while_rows_are_queued(work, server):
    assert [work.folder.cli(COMMAND).code, work.folder.cli(COMMAND).code] == [3, 3]
    server.batches.end()
    assert work.folder.cli(COMMAND).code == 0
    assert pd.read_csv(work.folder.path / "done.csv")["ai_output.echo"].tolist() == TEXTS == work.paid_for


@pytest.mark.parametrize("kind", ["openai", "bedrock", "vertex"])
def test_deferring_is_refused_where_there_are_no_message_batches(work, server, kind):
    client = None
    if kind == "openai":
        work.configure(ECHO, provider={"type": kind, "base_url": f"{server.url}/v1"}, models={"m": {"model": "qwen3"}})
    elif kind == "bedrock":
        client = anthropic.AnthropicBedrock(api_key="made-up", aws_region="us-east-1", base_url=server.url)
    else:
        client = anthropic.AnthropicVertex(access_token="made-up", region="global", project_id="p", base_url=server.url)
    with pytest.raises(na.ProjectError, match="(?i)defer"):
        work.map(client=client)
    assert server.requests == []


def test_killed_before_the_batch_exists_it_is_submitted_again(work, server):
    work.kill_at("before_create")
    assert (statuses(work.map())["queued"], sizes(server)) == (4, [4])
    work.assert_done_once(work.collect())


def test_killed_once_the_batch_exists_it_is_found_among_others_and_adopted(work, server):
    work.kill_at("after_create")
    request = server.batches.requests[0]
    strangers = [Batch([{"custom_id": f"other{n}", "params": request} for n in range(size)]) for size in (4, 2, 4)]
    for stranger in strangers:
        stranger.results = [
            {"custom_id": each["custom_id"], "result": {"type": "expired"}} for each in stranger.requests
        ]
    server.batches.made += strangers
    server.batches.page_size = 2
    assert statuses(work.map())["queued"] == 4
    work.assert_done_once(work.collect())


def test_a_batch_that_is_slow_to_be_listed_is_not_submitted_again(work, server):
    work.kill_at("after_create")
    batches = server.batches
    arriving = [[], [batches.made.pop()]]
    batches.before_list = lambda: batches.made.extend(arriving.pop(0) if arriving else [])
    assert (statuses(work.map())["queued"], sizes(server), arriving) == (4, [4], [])
    work.assert_done_once(work.collect())


def test_killed_after_the_submit_and_again_while_collecting_nothing_is_lost(work, server):
    code = "import os, sys; from notebook_agent.ui.cli.console import main; main(sys.argv[1:]); os.kill(os.getpid(), 9)"
    assert (work.folder.python("-c", code, *COMMAND.split()).code, sizes(server)) == (-signal.SIGKILL, [4])
    server.batches.end()
    work.kill_at("before_results")
    work.assert_done_once(work.map())


def test_killed_with_some_results_taken_the_rest_are_still_there(work, server):
    source = """
        import os
        import notebook_agent as na

        @na.action(effect="read")
        def trip(text):
            if text == os.environ.get("DIE_AT"):
                os.kill(os.getpid(), 9)
    """
    work.folder.write("actions.py", source)
    work.configure(ECHO, {"name": "trip", "type": "deterministic", "action": "trip"}, modules=["actions"])
    work.map()
    server.batches.end()
    words = ("-m", "notebook_agent", *COMMAND.split(), "--concurrency", "1")
    assert work.folder.python(*words, env={"DIE_AT": prompt_of(server.batches.requests[2])}).code == -signal.SIGKILL
    work.assert_done_once(work.map())


def test_if_the_list_fails_after_a_kill_a_person_is_asked(work, server):
    work.kill_at("before_create")
    server.batches.before_list = lambda: fails(403, "This key may not list")
    with pytest.raises(na.RunFailed, match="again") as asked:
        work.map()
    with pytest.raises(na.RunFailed, match="again"):
        asked.value.run.resume()
    assert sizes(server) == []
    assert statuses(asked.value.run.resume(again=True))["queued"] >= 3
    work.assert_done_once(work.collect())


def test_if_the_batch_is_gone_a_person_is_asked(work, server):
    work.map()
    server.batches.made.clear()
    asked = work.folder.cli(COMMAND)
    assert (asked.code, "--again" in asked.output, sizes(server)) == (1, True, [])
    assert work.folder.cli(f"{COMMAND} --again").code == 3
    work.assert_done_once(work.collect())


def test_again_does_not_repeat_a_batch_that_is_known_to_be_running(work, server):
    work.map().resume(again=True)
    work.assert_done_once(work.collect())


def ignoring_a_stop(work):
    """Whether a passing fault stops the map is not the point of these tests. What is paid for afterwards is."""
    try:
        work.map()
    except na.RunFailed:
        pass


def test_a_create_whose_answer_is_an_error_is_not_repeated_blindly(work, server):
    server.batches.after_create = lambda: fails(500, retry_after="0.01")
    ignoring_a_stop(work)
    assert sizes(server) == [4]
    work.assert_done_once(work.collect())


def test_a_create_that_is_refused_says_why_and_can_be_sent_again(work, server):
    answers = [fails(400, "Your credit balance is too low")]
    server.batches.before_create = lambda: answers.pop() if answers else None
    with pytest.raises(na.RunFailed, match="credit balance"):
        work.map()
    server.batches.before_list = lambda: fails(403, "A refusal leaves no doubt, so nothing needs looking up")
    work.map()
    work.assert_done_once(work.collect())


@pytest.mark.parametrize("hook", ["before_retrieve", "before_results"])
def test_a_passing_fault_while_collecting_loses_nothing(work, server, hook):
    work.map()
    server.batches.end()
    setattr(server.batches, hook, lambda: fails(500, retry_after="0.01"))
    ignoring_a_stop(work)
    setattr(server.batches, hook, lambda: None)
    work.assert_done_once(work.map())


def test_two_variants_are_queued_side_by_side_and_compared_once_collected(work, server):
    pipeline, table = work.folder.load().pipeline("work"), pd.DataFrame({"text": TEXTS})
    both = [each.map(table, live=True, deferred=True) for each in (pipeline, pipeline.using(effort="low"))]
    with pytest.raises(na.UsageError, match="still queued"):
        na.diff(*both)
    server.batches.end()
    assert [statuses(batch.resume()) for batch in both] == [{"completed": 5}] * 2
    assert sum(batch.frame["cost"].sum() for batch in both) == pytest.approx(work.billing.total)


def test_a_fresh_map_collects_its_own_rows(work, server):
    work.map(fresh=True)
    work.map(fresh=True)
    server.batches.end()
    work.assert_done_once(work.map(fresh=True))


def test_a_queued_row_can_be_skipped(work, server):
    batch = work.map()
    work.folder.load().open(batch.frame.query("status == 'queued'")["run_id"].iloc[0]).skip("Wrong address")
    server.batches.end()
    assert statuses(batch.resume()) == {"completed": 4, "skipped": 1}


def test_calls_of_an_earlier_prompt_are_collected_before_the_new_one_is_paid_for(work, server):
    limits = {
        "models": {"m": {"model": "claude-sonnet-5-5", "max_tokens": 10_000}},
        "budgets": {"per_day_tokens": 45_000},
    }
    work.configure(ECHO, **limits)
    work.map()
    server.batches.end()
    work.configure(ECHO | {"prompt": "Say {{text}}"}, **limits)
    assert (statuses(work.map(concurrency=1)), work.paid_for) == ({"completed": 5}, TEXTS)
    assert statuses(work.map(concurrency=1)) == {"completed": 1, "queued": 4}


def test_a_row_that_fails_the_first_call_does_not_block_the_next_map(work, server):
    server.otherwise = lambda request: fails(400, "bad text") if prompt_of(request) == "t0" else echo(request)
    with pytest.raises(na.RunFailed, match="only that row"):
        work.map(concurrency=1)
    work.map(concurrency=1)
    server.batches.end()
    assert statuses(work.map()) == {"completed": 4, "failed": 1}


def test_a_respelt_base_url_does_not_pay_for_queued_calls(work, server):
    work.configure(ECHO, provider={"base_url": server.url})
    work.map()
    work.configure(ECHO, provider={"base_url": f"{server.url}/"})
    work.assert_done_once(work.collect())


def test_after_an_uncertain_create_another_key_asks_a_person(work, server, monkeypatch):
    server.batches.before_create = lambda: fails(500)
    ignoring_a_stop(work)
    server.batches.before_create = lambda: None
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-of-another-workspace")
    with pytest.raises(na.RunFailed, match="key or the server has changed"):
        work.map()
    assert sizes(server) == []


def test_a_rewound_row_does_not_pay_for_its_queued_call(work, server):
    work.configure({"name": "first", "type": "deterministic"}, ECHO)
    run = work.folder.load().open(work.map().frame.query("status == 'queued'")["run_id"].iloc[0])
    assert run.step("first", again=True).resume().status == "queued"
    work.assert_done_once(work.collect())
