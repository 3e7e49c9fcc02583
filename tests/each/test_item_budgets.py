"""A parent and its children share one budget, and one cache."""

import pytest
from support.model_server import prompt_of, says
from support.morning import EACH, decide, statuses

from notebook_agent.runtime.children import THREADS

IDS = "ABCDEFGHIJKL"
COSTLY = says({"reply": "Sorry."}, tokens=(100, 400))


def spent(inbox):
    return int(inbox.folder.load().runs()[["input_tokens", "output_tokens"]].sum().sum())


def test_a_small_budget_with_the_default_max_tokens_still_works(inbox):
    inbox.setting("budgets: {per_pipeline_tokens: 2000}")
    assert statuses(inbox.morning(IDS)) == ["waiting"] * 12


@pytest.mark.parametrize("name", ["morning", "week"])
def test_the_children_together_stay_within_the_parents_tokens(inbox, name):
    inbox.setting("budgets: {per_pipeline_tokens: 2000}\nmodels: {m: {model: claude-haiku-4-5, max_tokens: 400}}")
    inbox.server.otherwise = lambda request: COSTLY
    run = inbox.run({"emails": inbox.emails(IDS), "days": inbox.days(IDS[:2], IDS[2:])}, "k", name)
    assert (len(inbox.server.requests), spent(inbox)) == (3, 1500)
    decide(run, *["skip"] * 3)
    assert "budgets.per_pipeline_tokens allows 2,000 tokens" in run.error
    inbox.config("2000", "9000")
    assert (len(inbox.folder.load().open(run.id).resume().children.pending), spent(inbox)) == (9, 6000)


def test_the_children_together_stay_within_the_parents_cost(inbox):
    inbox.setting("budgets: {per_pipeline_cost: 0.007}\nmodels: {m: {model: claude-haiku-4-5, max_tokens: 400}}")
    inbox.server.otherwise = lambda request: COSTLY
    run = inbox.morning(IDS)
    assert (statuses(run).count("waiting"), inbox.folder.load().runs()["cost"].sum()) == (3, pytest.approx(0.0063))


def test_a_child_that_goes_on_alone_is_held_to_the_budget_too(inbox):
    inbox.setting("budgets: {per_pipeline_tokens: 2000}\nmodels: {m: {model: claude-haiku-4-5, max_tokens: 400}}")
    inbox.server.otherwise = lambda request: COSTLY
    refused = inbox.folder.cli(f"adjust {inbox.morning('ABC').children.frame['run_id'][0]} shorter")
    assert (refused.code, "share their parent's budget" in refused.output, spent(inbox)) == (1, True, 1500)


@pytest.mark.parametrize("where", ["before", "after"])
def test_the_parents_own_calls_come_out_of_the_same_budget(inbox, where):
    inbox.setting("budgets: {per_pipeline_tokens: 1400}\nmodels: {m: {model: claude-haiku-4-5, max_tokens: 450}}")
    own = "      - {name: own, type: ai, prompt: Sum up}\n"
    inbox.config(EACH, own + EACH if where == "before" else EACH + own)
    inbox.server.otherwise = lambda request: COSTLY
    run = inbox.morning()
    run.children.decide(run.children.pending.assign(decision="skip"))
    assert ("per_pipeline_tokens" in run.error, spent(inbox)) == (True, 1000)


def test_a_spent_day_stops_the_other_children(inbox):
    inbox.setting("budgets: {per_day_tokens: 100}\nmodels: {m: {model: claude-haiku-4-5, max_tokens: 400}}")
    run = inbox.morning([f"{n:02}" for n in range(30)])
    assert "per_day_tokens" in run.error.splitlines()[1]
    assert len(inbox.folder.load().runs()) <= 1 + THREADS


def test_one_child_writes_what_all_share_to_the_cache_and_the_rest_read_it(inbox):
    rules = " ".join(f"Rule {n}: be kind to customer number {n}." for n in range(200))
    inbox.setting("models: {m: {model: claude-sonnet-5-5}}")
    inbox.folder.edit("skills/draft.yaml", "Answer", rules)
    inbox.server.otherwise = lambda request: says({"reply": prompt_of(request)[-1]})._replace(delay=0.05)
    billing, run = inbox.server.start_billing(), inbox.morning(IDS)
    assert (run.children.frame["cached_tokens"] > 0).sum() == 11
    assert run.trace["cost"].sum() == pytest.approx(billing.total)
