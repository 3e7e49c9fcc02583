"""`agree` keeps its promise, and gives no classifier's answer that is not certified."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.model_server import fails, prompt_of, says

import notebook_agent as na
from notebook_agent.base import extras
from notebook_agent.tables import cascade

WORDS = {"card": "visa pin chip", "refund": "money back return", "login": "password locked account"}
TOPIC = {"topic": {"type": "string", "enum": list(WORDS)}}
SKILL = {"name": "topic", "prompt": "{{text}}", "output_schema": TOPIC}
MODELS = {"m": {"model": "claude-sonnet-5-5", "max_tokens": 100}}
SAME = ["text", "status", "ai_output.topic", "answered_by"]


def table(rows=300):
    chance = random.Random(0)
    topics = sorted(chance.choices(list(WORDS), k=rows))
    texts = [f"{' '.join(chance.sample(WORDS[topic].split(), 2))} {n}" for n, topic in enumerate(topics)]
    return pd.DataFrame({"id": range(rows), "text": texts})


def topic_of(text):
    return next(topic for topic, words in WORDS.items() if text.split()[0] in words)


def answer(request):
    return says({"topic": topic_of(prompt_of(request))})


@pytest.fixture
def skill(folder, server):
    server.otherwise = answer
    return folder.write("config.yaml", {"models": MODELS}).write("skills/topic.yaml", SKILL).load().skill("topic")


def test_the_classifier_takes_most_rows_and_a_second_map_pays_for_nothing(skill, server):
    batch = skill.map(table(), live=True, agree=0.95)
    frame, sent = batch.frame, len(server.requests)
    assert frame["ai_output.topic"].tolist() == list(map(topic_of, frame["text"]))
    assert (frame["answered_by"] == "model").sum() == sent < 200 and set(frame["status"]) == {"completed"}
    assert frame.query("answered_by == 'classifier'")["run_id"].isna().all()
    assert f"saved {300 - sent} calls, or about $" in repr(batch)
    assert "at least 95% of all rows that did not fail" in batch._html()
    again = skill.map(table().iloc[::-1], live=True, agree=0.95).resume().frame
    pd.testing.assert_frame_equal(again[SAME].sort_index(), frame[SAME])
    assert len(server.requests) == sent


def test_a_saved_batch_replays_in_python_and_in_a_notebook_under_nbval(skill, folder, server):
    batch = skill.map(table(), live=True, key="id", agree=0.95)
    batch.save("all")
    sent = len(server.requests)
    pd.testing.assert_frame_equal(skill.map(table(), key="id", agree=0.95).frame[SAME], batch.frame[SAME])
    folder.write("rows.csv", table().to_csv(index=False))
    folder.notebook("%load_ext notebook_agent", "%pipeline map topic rows.csv --agree 0.95 --out done.csv")
    assert (ran := folder.nbval("--nbval-lax")).code == 0, ran.output
    assert pd.read_csv(folder.path / "done.csv")[SAME].values.tolist() == batch.frame[SAME].values.tolist()
    assert len(server.requests) == sent


def test_a_boolean_is_compared_with_a_plain_map_like_any_answer(skill, folder, server):
    folder.write("skills/topic.yaml", SKILL | {"output_schema": {"is_card": {"type": "boolean"}}})
    server.otherwise = lambda request: says({"is_card": topic_of(prompt_of(request)) == "card"})
    batch = skill.map(table(200), live=True, agree=0.9)
    frame = batch.frame
    assert frame["ai_output.is_card"].tolist() == [topic_of(text) == "card" for text in frame["text"]]
    assert frame["ai_output.is_card"].dtype == "boolean" and "classifier" in set(frame["answered_by"])
    assert na.diff(batch, skill.map(table(200), live=True)).frame.empty


def test_answers_that_cannot_be_learnt_all_come_from_the_model(skill, server):
    server.otherwise = lambda request: says({"topic": random.Random(prompt_of(request)).choice(list(WORDS))})
    batch = skill.map(table(200), live=True, agree=0.95)
    assert set(batch.frame["answered_by"]) == {"model"} and len(server.requests) == 200
    assert "No classifier could be certified" in repr(batch)


def test_max_cost_leaves_rows_ready_and_a_higher_one_goes_on(skill, server):
    stopped = skill.map(table(), live=True, agree=0.95, max_cost=0.01)
    assert set(stopped.frame["status"]) == {"completed", "ready"} and "not certified yet" in repr(stopped)
    assert set(stopped.frame["answered_by"].dropna()) == {"model"}
    frame = skill.map(table(), live=True, agree=0.95, max_cost=1).frame
    assert set(frame["status"]) == {"completed"} and (frame["answered_by"] == "model").sum() == len(server.requests)


def test_an_outage_certifies_nothing_and_resume_goes_on(skill, server):
    server.otherwise = lambda request: answer(request) if len(server.requests) <= 80 else fails(400)
    with pytest.raises(na.RunFailed) as raised:
        skill.map(table(), live=True, agree=0.95, concurrency=1)
    assert set(raised.value.run.frame["answered_by"].dropna()) == {"model"}
    server.otherwise = answer
    frame = raised.value.run.resume().frame
    assert set(frame["status"]) == {"completed"} and "classifier" in set(frame["answered_by"])


def test_an_interrupt_between_rounds_returns_the_models_rows(skill, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(cascade.LinearSVC, "fit", interrupt)
        batch = skill.map(table(), live=True, agree=0.95)
    assert batch.frame["status"].value_counts().to_dict() == {"ready": 260, "completed": 40}
    assert "classifier" in set(batch.resume().frame["answered_by"])


@pytest.mark.parametrize("key", [None, "id"])
def test_only_the_models_rows_can_be_labelled(skill, key):
    batch = skill.map(table(), live=True, key=key, agree=0.95)
    with pytest.raises(na.DecisionError, match="the classifier answered it"):
        batch.label(batch.frame)
    assert batch.label(batch.frame.query("answered_by == 'model'").head(2)).frame["reviewed"].count() == 2


@pytest.mark.parametrize(
    ("schema", "rows", "options", "message"),
    [
        (TOPIC | {"why": {"type": "string"}}, 300, {}, "has 2 fields"),
        ({"why": {"type": "string"}}, 300, {}, "another type"),
        (TOPIC, 199, {}, "at least 200 usable rows"),
        (TOPIC, 300, {"agree": 0.99}, "at least 1,000 usable rows"),
        (TOPIC, 300, {"deferred": True}, "cannot be deferred"),
        *((TOPIC, 300, {"agree": share}, "between 0 and 1") for share in (95, 1, 0, True, "0.9", float("nan"))),
    ],
)
def test_what_does_not_suit_is_refused_before_any_call(skill, folder, server, schema, rows, options, message):
    folder.write("skills/topic.yaml", SKILL | {"output_schema": schema})
    for call in (skill.map, skill.estimate):
        with pytest.raises(na.UsageError, match=message):
            call(table(rows), live=True, **{"agree": 0.95} | options)
    assert not server.requests


def test_a_pipeline_that_can_write_is_refused(tickets, server):
    with pytest.raises(na.UsageError, match="can write"):
        tickets.load().pipeline("tickets").map(table(), live=True, key="id", agree=0.95)
    assert not server.requests


def test_a_missing_extra_is_named(skill, server, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(na.ProjectError, match="agree needs the learn extra"):
        skill.map(table(), live=True, agree=0.95)
    assert not server.requests


def test_the_estimate_counts_every_row_and_says_so(skill):
    estimate = skill.estimate(table(), agree=0.95)
    assert estimate.calls == 300 and "not known beforehand" in repr(estimate)


def test_a_check_passes_a_broken_promise_no_more_often_than_its_risk():
    assert sum(cascade.RISKS) == pytest.approx(0.05)
    for left, sampled, allowed in [(200, 60, 10), (900, 150, 50)]:
        passing = [k for k in range(sampled + 1) if cascade.is_certified(left, sampled, k, allowed, 0.035)]
        assert passing
        for wrong in range(left + 1):
            broken = [k for k in passing if wrong - k > allowed]
            assert stats.hypergeom.pmf(broken, left, wrong, sampled).sum() <= 0.035


def simulate(seed, noise=0.0, failing=0.0, rows=1000):
    chance = np.random.default_rng(seed)
    classes = np.sort(chance.choice(4, rows, p=[0.6, 0.3, 0.09, 0.01]))
    vectors = np.eye(4)[classes] + chance.normal(0, 0.2, (rows, 4))
    labels = [str(label) for label in np.where(chance.random(rows) < noise, chance.choice(4, rows), classes)]
    labels, asked = [None if chance.random() < failing else label for label in labels], []

    def ask(positions):
        asked.extend(positions)
        return [labels[at] for at in positions]

    certificate = cascade.certify(vectors, 0.95, ask, seed)
    guesses = certificate.guesses if certificate else {}
    assert len(set(asked)) == len(asked) and not guesses.keys() & set(asked)
    return len(guesses), sum(labels[at] != guess for at, guess in guesses.items())


def test_the_promise_holds_for_noisy_sorted_tables_with_a_rare_class():
    results = [simulate(seed, noise) for seed, noise in zip(range(20), itertools.cycle([0.02, 0.06, 0.1, 0.15]))]
    assert sum(wrong > 50 for _, wrong in results) <= 1 and sum(guessed > 400 for guessed, _ in results) >= 5


@pytest.mark.parametrize("trouble", [{"noise": 1}, {"failing": 0.4}, {"failing": 1}])
def test_noise_and_failures_certify_nothing(trouble):
    assert simulate(0, **trouble) == (0, 0)


def test_no_check_is_much_larger_than_what_was_learnt_from():
    chance = np.random.default_rng(0)
    classes = chance.choice(30, 3000)
    vectors = np.eye(30)[classes] + chance.normal(0, 0.25, (3000, 30))
    for seed in range(3):
        certificate = cascade.certify(vectors, 0.95, lambda positions: list(map(str, classes[positions])), seed)
        assert len(certificate.sample) <= (3000 - len(certificate.guesses)) / 3


@pytest.mark.parametrize("key", [None, "id"])
def test_a_row_that_a_person_corrected_keeps_the_correction(skill, key):
    some = skill.map(table().head(20), live=True, key=key)
    some.label(some.frame.assign(**{"ai_output.topic": "login"}))
    frame = skill.map(table(), live=True, key=key, agree=0.95).frame
    assert set(frame["ai_output.topic"].head(20)) == {"login"} and "classifier" in set(frame["answered_by"])


@pytest.mark.parametrize("is_reworded", [False, True])
def test_an_offline_map_leaves_the_labelled_rows_to_the_model_as_the_live_one_did(skill, folder, is_reworded):
    some = skill.map(table().head(20), live=True, key="id")
    some.label(some.frame.assign(**{"ai_output.topic": "login"}))
    if is_reworded:
        skill = folder.write("skills/topic.yaml", SKILL | {"prompt": "{{text}}?"}).load().skill("topic")
    skill.map(table().tail(20), live=True, key="id").save("others")
    live = skill.map(table(), live=True, key="id", agree=0.95)
    live.save("all")
    pd.testing.assert_frame_equal(skill.map(table(), key="id", agree=0.95).frame[SAME], live.frame[SAME])


def test_an_offline_map_learns_from_a_plain_batch_as_a_live_one_does(skill):
    plain = skill.map(table(), live=True, key="id")
    plain.label(plain.frame.head(20).assign(**{"ai_output.topic": "login"})).save("plain")
    live = skill.map(table(), live=True, key="id", agree=0.95)
    pd.testing.assert_frame_equal(skill.map(table(), key="id", agree=0.95).frame[SAME], live.frame[SAME])
