"""A forecast from a sample holds the server's bill, and what it has paid for is not paid for again."""

import random

import pandas as pd
import pytest
from support import simulated_bills
from support.model_server import fails, prompt_of, says

import notebook_agent as na

RULES = "".join(f"Rule {n}: be kind to customer number {n}.\n" for n in range(200))
SORT = {"name": "sort", "type": "ai", "prompt": "Sort {{text}}", "output_schema": {"urgent": {"type": "boolean"}}}
DRAFT = {"name": "draft", "type": "ai", "prompt": "Draft {{text}}", "when": "ai_output.urgent == true"}


def answer(request):
    chance = random.Random(prompt := prompt_of(request))
    tokens = 1, min(4000, 1 + int(60 * chance.lognormvariate(0, 1)))
    return says("Dear Ann" if "Draft" in prompt else {"urgent": chance.random() < 0.3}, tokens=tokens)


@pytest.fixture
def billing(server):
    server.otherwise = answer
    return server.start_billing()


def work(folder, *steps, model="claude-sonnet-5-5"):
    config = {"models": {"m": {"model": model}}, "pipelines": [{"name": "work", "steps": steps or (SORT, DRAFT)}]}
    return folder.write("config.yaml", config).load().pipeline("work")


def table(rows=40, seed=0):
    chance = random.Random(seed)
    texts = [f"{seed}-{n} " + "word " * int(30 * chance.lognormvariate(0, 1)) for n in range(rows)]
    return pd.DataFrame({"id": range(rows), "text": texts})


@pytest.mark.parametrize("kind", simulated_bills.KINDS)
def test_the_range_holds_the_bill_nine_times_in_ten_and_is_of_use(kind):
    held, low, high = simulated_bills.outcomes(simulated_bills.KINDS[kind], seeds=150, rows=400)
    assert held >= 0.9 and low > 0.4 and high < 2


@pytest.mark.parametrize(("seed", "start", "key"), [(0, "", "id"), (1, "", None), (2, RULES, "id")], ids=range(3))
def test_the_map_reuses_the_sample_and_its_bill_is_in_the_range(folder, server, billing, seed, start, key):
    pipeline, df = work(folder, SORT | {"prompt": start + SORT["prompt"]}, DRAFT), table(100, seed)
    ceiling = pipeline.estimate(df).cost
    forecast = pipeline.estimate(df, sample=30, live=True, key=key)
    assert (forecast.sampled, forecast.paid, forecast.sample_cost) == (30, 30, pytest.approx(billing.total))
    pipeline.map(df, live=True, key=key)
    assert forecast.low <= billing.total - forecast.sample_cost <= forecast.high < ceiling / 10
    assert len(set(map(prompt_of, server.requests))) == len(server.requests)
    for done in (pipeline.estimate(df, key=key), pipeline.estimate(df, sample=30, live=True, key=key)):
        assert (done.paid, done.cost, done.sample_cost) == (100, 0, 0)


def test_warming_the_cache_is_counted_once(folder, server, billing):
    server.otherwise = lambda request: says({"urgent": False})
    pipeline, df = work(folder, SORT | {"prompt": RULES + "{{id}}"}), table(60)
    forecast = pipeline.estimate(df, sample=5, live=True)
    billing.pass_time(3600)
    pipeline.map(df, live=True)
    assert forecast.cost == pytest.approx(billing.total - forecast.sample_cost, rel=0.03)


def test_asking_again_costs_nothing_and_says_the_same(folder, server, billing):
    first = work(folder).estimate(table(), sample=10, live=True, key="id")
    calls = len(server.requests)
    again = work(folder).estimate(table().iloc[::-1], sample=10, live=True, key="id")
    assert (len(server.requests), again.sample_cost) == (calls, 0)
    assert (again.low, again.cost, again.high) == pytest.approx((first.low, first.cost, first.high))


def test_fresh_counts_the_sample_too_and_deferred_about_halves_the_bill(folder, billing):
    plain, fresh, deferred = (
        work(folder).estimate(table(), sample=20, live=True, **more)
        for more in ({}, {"fresh": True}, {"deferred": True})
    )
    assert (fresh.paid, fresh.cost) == (0, pytest.approx(plain.cost + plain.sample_cost))
    assert deferred.cost == plain.deferred_cost == pytest.approx(plain.cost / 2, rel=0.1)


def test_a_step_that_is_paid_for_in_every_row_is_left_out(folder, server, billing):
    server.otherwise = lambda request: says({"urgent": True}, tokens=(1, 1000 if "Sort" in prompt_of(request) else 10))
    work(folder, SORT).map(table(), live=True, key="id")
    forecast = work(folder).estimate(table(), sample=10, live=True, key="id")
    before = billing.total
    work(folder).map(table(), live=True, key="id")
    assert forecast.cost == pytest.approx(billing.total - before, rel=0.2)


def test_a_step_that_the_sample_never_reaches_raises_the_high_end(folder, server, billing):
    server.otherwise = lambda request: says({"urgent": False})
    forecast = work(folder).estimate(table(), sample=10, live=True)
    assert forecast.high > 10 * forecast.cost and 'No row of the sample reached "draft"' in repr(forecast)


def test_a_sample_makes_no_write_and_asks_nobody(tickets, server):
    df = pd.DataFrame({"ticket_id": ["a", "b", "c"], "email": "ann@cafe.example", "text": ["x", "y", "z"]})
    project = tickets.load()
    assert project.pipeline("tickets").estimate(df, sample=2, live=True, key="ticket_id").sampled == 2
    assert not tickets.outbox() and "waiting" not in set(project.runs()["status"])
    assert project.pipeline("tickets").map(df, live=True, key="ticket_id").frame["error"].isna().all()


def test_with_no_sample_the_ceiling_is_called_one(folder, server):
    shown = repr(work(folder).estimate(table(), sample=10))
    assert "The ceiling is $" in shown and "not the likely cost" in shown and server.requests == []


def test_forced_offline_it_sends_nothing_and_ignores_the_store(folder, server, billing, monkeypatch):
    before = repr(work(folder).estimate(table(4)))
    work(folder).map(table(4), live=True)
    server.requests.clear()
    monkeypatch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")
    assert (repr(work(folder).estimate(table(4), sample=2, live=True)), server.requests) == (before, [])


def test_a_model_with_no_price_is_refused_before_anything_is_sent(folder, server):
    with pytest.raises(na.ProjectError, match='no forecast, because the price of "homemade" is unknown'):
        work(folder, model="homemade").estimate(table(), sample=10, live=True)
    assert server.requests == []


def test_a_sample_that_the_service_refuses_gives_no_forecast(folder, server):
    server.otherwise = lambda request: fails(400)
    with pytest.raises(na.RunFailed, match="too few of the sample's 4 rows"):
        work(folder).estimate(table(), sample=4, live=True)


@pytest.mark.parametrize("sample", [1, 0, -5, 2.5, True, "50"])
def test_a_bad_sample_is_refused(folder, sample):
    with pytest.raises(na.UsageError, match="sample takes a number of rows"):
        work(folder).estimate(table(), sample=sample, live=True)


def test_the_command_forecasts_without_the_eval_extra(folder, server, billing):
    work(folder)
    folder.write("rows.csv", table().to_csv(index=False))
    assert "--sample goes with --estimate" in str(folder.cli("map work rows.csv --out o.csv --live --sample 5"))
    script = (
        "import runpy, sys; sys.modules.update(scipy=None, matplotlib=None); "
        "sys.argv[1:] = 'map work rows.csv --estimate --sample 5 --live --key id'.split(); "
        "runpy.run_module('notebook_agent', run_name='__main__')"
    )
    assert "Forecast for 40 rows: about $" in str(folder.python("-c", script))


@pytest.mark.parametrize("rows", [4, 12])
@pytest.mark.parametrize("earlier", ["others", "the sample"])
def test_the_range_holds_on_a_cold_cache_though_the_sample_never_wrote_it(folder, server, billing, rows, earlier):
    server.otherwise = lambda request: says({"urgent": False})
    step, df = SORT | {"prompt": RULES * 5 + "{{id}}"}, table(rows)
    if earlier == "others":
        work(folder, step).map(df.assign(id=df["id"] + 100), live=True)
    else:  # Its replies are reused, and so say nothing of the cache.
        work(folder, step, DRAFT).estimate(df, sample=3, live=True, key="id")
    forecast, before = work(folder, step).estimate(df, sample=3, live=True, key="id"), billing.total
    billing.pass_time(3600)
    work(folder, step).map(df, live=True, key="id")
    assert billing.total - before <= forecast.high < 10 * (billing.total - before)


def test_a_deferred_map_warms_the_cache_for_an_hour_at_the_full_price(folder, server, billing):
    server.otherwise = lambda request: says({"urgent": False})
    pipeline, df = work(folder, SORT | {"prompt": RULES * 5 + "{{id}}"}), table(8)
    forecast, before = pipeline.estimate(df, sample=3, live=True, deferred=True), billing.total
    billing.pass_time(3600)
    server.batches.before_retrieve = server.batches.end
    pipeline.map(df, live=True, deferred=True).wait(20, 0.01)
    assert forecast.low <= billing.total - before <= forecast.high < 1.3 * (billing.total - before)


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize("sample", [None, 5])
def test_the_limit_that_an_estimate_names_lets_every_row_run(folder, server, billing, sample, deferred):
    server.otherwise = lambda request: says({"urgent": False})
    pipeline, df = work(folder, SORT | {"prompt": RULES * 20 + "{{id}}"}), table(8)
    estimate = pipeline.estimate(df, sample=sample, live=True, deferred=deferred)
    assert f"max_cost={estimate.max_cost:.2f}" in repr(estimate)
    billing.pass_time(3600)
    server.batches.before_retrieve = server.batches.end
    batch = pipeline.map(df, live=True, deferred=deferred, max_cost=estimate.max_cost)
    assert set((batch.wait(20, 0.01) if deferred else batch).frame["status"]) == {"completed"}
