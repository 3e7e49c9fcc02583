"""A person's matches last, mean the candidate and not its number, and score the skill."""

import json
import re

import pandas as pd
import pytest
from support.model_server import prompt_of, says

import notebook_agent as na
from notebook_agent.ui.jupyter.queue_presenters import presenter_for

PROMPT = "Vendor: {{name}}\n{{#candidates}}\n{{number}}. {{name}}\n{{/candidates}}"
MASTER = pd.DataFrame({"name": ["Acme Ltd", "Acme Tools", "Cobalt Inc", "Zed Oy"]}, index=list("abcd"))
VENDORS = pd.DataFrame({"id": [1, 2, 3, 4], "name": ["Acme", "Cobalt", "Zephyr", None]})
MESSY = pd.DataFrame({"name": ["Acme Ltd", "Acme Limited", "Acme Tools", "Cobalt Inc", "Zed Oy"]})


def by_first_word(request):
    own, *listed = prompt_of(request).splitlines()
    return says({"matches": [n for n, line in enumerate(listed, 1) if line.split()[1] == own.split()[1]]})


@pytest.fixture
def same(folder, server):
    server.otherwise = by_first_word
    folder.write("config.yaml", {"models": {"m": {"model": "claude-sonnet-5-5", "max_tokens": 100}}})
    return folder.write("skills/same.yaml", {"name": "same", "prompt": PROMPT}).load().skill("same")


def correct(batch, at, matches):
    return batch.label(batch.frame.loc[[at]].assign(matches=[matches]))


def send(queue, at, ticked=None):
    line = queue.state()["lines"][at]
    fields = None if ticked is None else {"matches": json.dumps(ticked)}
    rows = {line.id: {"request": line.request, "action": "approve", "text": "", "fields": fields}}
    for kind in ("stage", "send"):
        queue.receive({"type": kind, "rows": rows, "screen": "one", "number": 1})
    return queue.state()["lines"][at]


def shortlist(queue, at):
    return queue.state()["views"][queue.state()["lines"][at].id].shortlist


@pytest.mark.parametrize("key", [None, "id"])
def test_a_correction_means_its_candidate_under_any_prompt_number_or_index(same, key):
    batch = same.match(VENDORS, MASTER, "name", k=2, live=True, key=key)
    assert batch.frame["matches"][0] == ["a", "b"]
    assert send(presenter_for(batch.review()), 0, [2]).status == "corrected"
    assert batch.frame["matches"][0] == ["b"]
    grown = pd.concat([pd.DataFrame({"name": ["Acme A"]}), MASTER[::-1]], ignore_index=True).assign(seen="today")
    again = same.using(system="Be careful.").match(VENDORS[::-1], grown, "name", k=3, live=True, key=key)
    assert grown["name"][again.frame["matches"][0]].tolist() == ["Acme Tools"]
    queue = presenter_for(again.review())
    assert shortlist(queue, 2).ticked == [3] and queue.state()["lines"][2].status == "unchecked"
    again = same.using(system="Be careful.").match(VENDORS, MASTER, "name", k=2, live=True, key=key)
    assert again.frame["reviewed"].fillna("").tolist() == ["corrected", "", "", ""]


def test_a_label_does_not_pass_to_the_row_that_takes_its_index_label(same):
    correct(same.match(VENDORS, MASTER, "name", live=True), 2, ["d"])
    assert same.match(VENDORS, MASTER.replace("Zed Oy", "Other"), "name", live=True).frame["matches"][2] == []


def test_none_of_these_leaves_room_for_a_later_candidate(same):
    correct(same.match(VENDORS, MASTER, "name", live=True), 0, [])
    grown = pd.concat([MASTER, pd.DataFrame({"name": ["Acme AB"]}, index=["e"])])
    assert same.match(VENDORS, grown, "name", live=True).frame["matches"][0] == ["e"]


@pytest.mark.parametrize("live", [True, False])
def test_a_frame_can_name_a_row_that_was_not_shortlisted_and_the_queue_can_take_it_back(same, folder, live):
    same.match(VENDORS, MASTER, "name", k=2, live=True).save("vendors")
    batch = same.match(VENDORS, MASTER, "name", k=2, live=live)
    sheet = pd.read_csv(batch.write(folder.path / "out.csv")).assign(matches=['["a", "d"]', '["c"]', None, "b"])
    assert batch.label(sheet).frame["matches"].tolist() == [["a", "d"], ["c"], [], ["b"]]
    assert batch.frame["reviewed"].fillna("").tolist() == ["corrected", "confirmed", "", "corrected"]
    queue = presenter_for(batch.review())
    assert shortlist(queue, 0).ticked == [1, 3] and shortlist(queue, 0).candidates[2].remark == "not shortlisted"
    assert "from 1 to 3" in send(queue, 0, [4]).problem
    assert send(queue, 0, [1]).status == "corrected" and batch.frame["matches"][0] == ["a"]


def test_a_frame_with_a_mistake_keeps_no_label(same):
    batch = same.match(VENDORS, MASTER, "name", live=True)
    with pytest.raises(na.DecisionError, match=r"row 1.*no index label"):
        batch.label(batch.frame[:2].assign(matches=[["a"], ["z"]]))
    with pytest.raises(na.DecisionError, match='only "matches" is read'):
        batch.label(batch.frame[:1].assign(**{"ai_output.matches": [[3]]}))
    assert "reviewed" not in batch.frame


def test_corrections_split_and_join_clusters_for_good(same):
    batch = same.dedupe(MESSY, "name", k=2, live=True)
    assert batch.frame["cluster"].tolist() == [0, 0, 0, 1, 2]
    correct(correct(batch, 2, []), 4, [3])
    clusters = batch.frame["cluster"].tolist()
    assert clusters[2] not in clusters[:2] and clusters[3] == clusters[4]
    correct(batch, 0, [1])
    again = same.using(system="Be careful.").dedupe(MESSY[::-1], "name", k=4, live=True).frame.sort_index()
    assert again["cluster"].tolist() == [2, 2, 1, 0, 0]


def scores(evaluation):
    return evaluation.summary.set_index("metric")["mean"].to_dict()


def test_a_truth_column_gives_precision_and_recall_of_pairs_that_ci_holds(same, folder, server):
    vendors = VENDORS.assign(true=[["a", "d"], "c", None, ["b"]])
    batch = same.match(vendors, MASTER, "name", k=2, live=True, key="id")
    evaluation = na.evaluate(same, batch, truth="true", live=True)
    expected = pytest.approx({"accuracy": 2 / 4, "precision": 2 / 3, "recall": 2 / 4})
    assert scores(evaluation) == expected and len(server.requests) == 3
    assert "not shortlisted: d" in repr(evaluation)
    evaluation.save("same", at_least={"precision": 0.6, "recall": 0.5})
    assert scores(na.evaluate(same, batch, truth="true")) == expected
    assert folder.cli("eval").code == 0
    assert "precision 66.7%" in folder.cli("eval same --live").output
    evaluation.save("same", at_least={"recall": 0.6})
    assert "recall is 0.5, which is below" in folder.cli("eval").output


def test_variants_are_compared_on_all_their_pairs_and_a_failed_row_finds_nothing(same, server):
    batch = same.match(VENDORS[:3].assign(true=["a", "c", None]), MASTER, "name", k=2, live=True)
    server.otherwise = lambda request: says({"matches": [9] if "Vendor: Cobalt" in prompt_of(request) else [1, 2]})
    evaluation = na.evaluate({"plain": same, "eager": same.using(system="Say yes.")}, batch, truth="true", live=True)
    assert evaluation.summary["mean"].tolist() == pytest.approx([2 / 3, 2 / 3, 1, 0, 1 / 4, 1 / 2])
    assert evaluation.compare("plain", "eager", "precision").difference == pytest.approx(1 / 4 - 2 / 3)


def test_an_evaluation_names_matches_by_their_index_labels(same, server):
    batch = same.match(VENDORS[:2].assign(true=["a", "c"]), MASTER, "name", k=4, live=True)
    server.otherwise = lambda _: says({"matches": [1, 2, 3, 4]})
    evaluation = na.evaluate({"plain": same, "eager": same.using(system="Yes.")}, batch, truth="true", live=True)
    eager = evaluation.frame.iloc[2]
    assert eager["true"] == ["a"] and sorted(eager["answer"]) == ["a", "b", "c", "d"]
    assert evaluation.confusions("eager").iloc[0].tolist() == [["a"], eager["answer"], 1]
    compared = evaluation.compare("plain", "eager", "precision")
    assert compared.frame["eager.answer"].iloc[0] == eager["answer"] and '["a"]' in repr(compared)


def test_the_labels_are_a_truth(same):
    batch = same.match(VENDORS, MASTER, "name", k=2, live=True)
    with pytest.raises(na.UsageError, match="nobody has confirmed"):
        na.evaluate(same, batch, truth=batch, live=True)
    correct(correct(batch, 0, ["a", "c", "d"]), 1, ["c"])
    found = scores(na.evaluate(same, batch, truth=batch, live=True))
    assert found == pytest.approx({"accuracy": 1 / 2, "precision": 2 / 3, "recall": 2 / 4})


def test_the_truth_of_a_dedupe_names_its_clusters_and_is_hidden_from_the_model(same, server):
    batch = same.dedupe(MESSY.assign(firm=["f1", "f1", "f2", "f3", "f3"]), "name", k=4, live=True)
    before = len(server.requests)
    server.otherwise = lambda _: says({"matches": [1, 2, 3, 4]})
    found = scores(na.evaluate(same.using(prompt="{{name}} {{candidates}}"), batch, truth="firm", live=True))
    assert (found["precision"], found["recall"]) == pytest.approx((4 / 20, 1))
    assert [re.findall(r"f\d", prompt_of(request)) for request in server.requests[before:]] == [[]] * 5


def test_a_change_outside_matches_is_not_dropped_in_silence(folder, server, capsys, tmp_path):
    server.otherwise = lambda _: says({"matches": [1], "why": "Same name."})
    folder.write("config.yaml", {"models": {"m": {"model": "claude-sonnet-5-5", "max_tokens": 100}}})
    skill = {"name": "same", "prompt": PROMPT, "output_schema": {"why": {"type": "string"}}}
    same = folder.write("skills/same.yaml", skill).load().skill("same")
    batch = same.match(VENDORS, MASTER, "name", k=2, live=True)
    with pytest.raises(na.DecisionError, match=r'"ai_output\.why" has been changed'):
        batch.label(batch.frame.assign(**{"ai_output.why": "Other."}))
    batch.write(out := tmp_path / "out.csv")
    batch.label(pd.read_csv(out))
    batch = same.dedupe(MESSY, "name", live=True)
    batch.label(batch.frame)
    assert 'The column "cluster" is not read' in "".join(capsys.readouterr())


@pytest.mark.parametrize("redact", [None, ["name"]])
@pytest.mark.parametrize("verb", ["match", "dedupe"])
def test_an_offline_batch_has_the_corrections_that_were_saved(same, folder, verb, redact):
    def run(**options):
        tables = (VENDORS, MASTER) if verb == "match" else (MESSY,)
        return getattr(same, verb)(*tables, "name", k=2, **options)

    first, second = (["b", "d"], ["a"]) if verb == "match" else ([], [3])
    correct(correct(run(live=True), 0, first), 3 if verb == "match" else 4, second)
    live = run(live=True)
    live.save("s", redact=redact)
    offline = run(scenario="s")
    columns = [name for name in ("matches", "ai_output.matches", "reviewed", "cluster") if name in live.frame]
    pd.testing.assert_frame_equal(offline.frame[columns], live.frame[columns])
    offline.save("s", redact=redact)
    assert not redact or "Acme" not in (folder.path / "fixtures/same/s.jsonl").read_text()


def test_rows_that_took_no_call_are_labelled_under_an_index_that_repeats(same):
    vendors = pd.DataFrame({"id": [1, 2, 3, 4], "name": ["Acme", None, None, None]}, index=[0, 0, 1, 1])
    batch, truth = same.match(vendors, MASTER, "name", live=True), [["a"], [], ["d"], []]
    assert batch.label(batch.frame.assign(matches=truth)[::-1]).frame["matches"].tolist()[0] == ["a"]
    assert batch.frame["matches"].tolist() == truth


@pytest.mark.parametrize(
    ("at", "matches", "old", "new"),
    [(2, ["d"], "Zed Oy", "Zed AB"), (0, [], "Acme Ltd", "Acme plc"), (0, ["b"], "Acme", "Acme Co")],
    ids=["its match", "a candidate that was refused", "the row"],
)
def test_a_row_whose_correction_has_lapsed_is_named_and_is_unchecked_again(same, at, matches, old, new):
    correct(correct(same.match(VENDORS, MASTER, "name", live=True, key="id"), at, matches), 1, ["c"])
    tables = VENDORS.replace(old, new), MASTER.replace(old, new)
    batch = same.match(*tables, "name", live=True, key="id")
    assert (
        f"lapsed in 1 row, since a value that it rests on has changed. Check again the rows with the index: {at}."
        in repr(batch)
    )
    assert batch.frame["reviewed"].dropna().to_dict() == {1: "confirmed"}
    with pytest.raises(na.UsageError, match="only one labelled row"):
        na.evaluate(same, batch, truth=batch, live=True)
    batch.save("s")
    offline = same.match(*tables, "name", key="id", scenario="s")
    pd.testing.assert_frame_equal(offline.frame[["matches", "reviewed"]], batch.frame[["matches", "reviewed"]])
    queue = presenter_for(batch.review())
    assert queue.state()["lines"][at].status == "unchecked"
    assert send(queue, at).status != "unchecked" and "lapsed" not in repr(batch)


def test_a_dedupe_says_when_rows_that_were_told_apart_are_joined_again(same):
    correct(same.dedupe(MESSY, "name", k=4, live=True), 2, [])
    assert "lapsed" not in repr(same.dedupe(MESSY.replace("Zed Oy", "Zed AB"), "name", k=4, live=True))
    batch = same.dedupe(
        MESSY.replace("Acme Ltd", "Acme plc").replace("Acme Limited", "Acme AB"), "name", k=4, live=True
    )
    assert batch.frame["cluster"][:3].nunique() == 1 and "Check again the rows with the index: 2." in repr(batch)


@pytest.mark.parametrize(("on", "k"), [("name", 1), ("name", 3), ({"name": "former"}, 2)])
def test_a_scorecard_does_not_answer_for_other_shortlists(same, on, k):
    vendors = VENDORS.assign(true=[["a", "d"], "c", None, ["b"]])
    master = MASTER.assign(former=MASTER["name"].tolist()[::-1])
    batch = same.match(vendors, master, "name", k=2, live=True)
    na.evaluate(same, batch, truth="true", live=True).save("same")
    na.evaluate(same, batch, truth="true")
    with pytest.raises(na.CheckFailed, match="has not been measured as it is now"):
        na.evaluate(same, same.match(vendors, master, on, k=k, live=True), truth="true")


def test_a_correction_whose_only_candidate_has_changed_is_named(same):
    correct(same.match(VENDORS, MASTER, "name", k=1, live=True, key="id"), 2, [])
    batch = same.match(VENDORS, MASTER.replace("Zed Oy", "Zed AB"), "name", k=1, live=True, key="id")
    assert "Check again the rows with the index: 2." in repr(batch)
    assert "lapsed" not in repr(same.dedupe(VENDORS, "name", live=True, key="id"))


def test_a_change_to_the_reply_in_an_earlier_runs_frame_is_not_taken_for_a_confirmation(same):
    earlier = same.match(VENDORS, MASTER, "name", k=2, live=True, key="id").frame.head(1).copy()
    batch = same.match(VENDORS, MASTER, "name", k=3, live=True, key="id")
    with pytest.raises(na.Error, match='only "matches" is read'):
        batch.label(earlier.assign(**{"ai_output.matches": [[]]}))
    assert batch.label(earlier).frame["reviewed"][0] in ("confirmed", "corrected")
