import json
from html.parser import HTMLParser

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.folder import Folder
from support.model_server import says

import notebook_agent as na
from notebook_agent.base.faults import Unfit
from notebook_agent.definitions.schemas.reply_json import extract

PIECES = [
    '"',
    "{",
    "}",
    "[",
    "]",
    "```",
    "\n",
    "\\",
    "<b>",
    "</div>",
    "&lt;",
    "{{x}}",
    "$1",
    "é",
    "\u2028",
    "a",
    " ",
    ",",
    ":",
    "no",
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
SCALARS = st.none() | st.booleans() | st.integers(-3, 3) | st.sampled_from([0.5, 2.0]) | TEXT
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(TEXT, VALUES, min_size=1, max_size=3)
WRAPPERS = st.sampled_from([("", ""), ("Here: ", " Done."), ("```json\n", "\n```")])
with_fixtures = settings(
    max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
)


@given(OBJECTS, WRAPPERS)
def test_a_whole_value_is_extracted_and_no_part_of_a_cut_off_one(value, wrapper):
    text = json.dumps(value)
    assert extract(text.join(wrapper)) == value
    for end in range(len(text)):
        with pytest.raises(Unfit):
            extract(wrapper[0] + text[:end])


@given(TEXT | st.text())
def test_extraction_gives_json_or_a_clear_error(text):
    try:
        value = extract(text)
    except Unfit as error:
        assert "reply" in str(error)
    else:
        assert json.loads(json.dumps(value, allow_nan=False)) == value


def made(folder, answer):
    @na.action(effect="read")
    def fetch():
        return answer

    steps = [
        {"name": "fetch", "type": "deterministic", "action": "fetch", "save_as": "fetched"},
        {"name": "draft", "type": "ai", "prompt": "Use {{given}}", "output_schema": {"type": "object"}},
        {"name": "review", "type": "approval"},
        {"name": "send", "type": "deterministic", "action": "unwritten"},
    ]

    @na.action
    def unwritten(given):
        return {"error": given}

    project = folder.load()
    project.define(pipelines=[{"name": "p", "steps": steps}], functions=[fetch, unwritten])
    return project.pipeline("p")


@with_fixtures
@given(data=OBJECTS, fetched=VALUES, reply=OBJECTS, decision=st.sampled_from(["approve", "skip", "adjust"]))
def test_record_then_replay_is_the_identity(tmp_path_factory, server, data, fetched, reply, decision):
    pipeline = made(Folder(tmp_path_factory.mktemp("p")), fetched)
    server.otherwise = lambda _: says(reply)
    run = pipeline.run({"given": data}, live=True)
    run = run.adjust("more") if decision == "adjust" else run
    (run.skip if decision == "skip" else run.approve)(request=run.pending.id).save()
    report, columns = pipeline.test(strict=True), ["step", "attempt", "status", "input", "output"]
    assert json.dumps(report.results[0]["data"]) == json.dumps(run.data)
    assert report.trace[columns].astype(str).values.tolist() == run.trace[columns].astype(str).values.tolist()


class Tags(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.opened = set()
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.opened.add(tag)


@with_fixtures
@given(text=st.tuples(TEXT, TEXT).map("<blink x='1'>".join))
def test_no_text_becomes_markup(tmp_path_factory, server, text):
    pipeline = made(folder := Folder(tmp_path_factory.mktemp("p")), text)
    server.otherwise = lambda _: says({text: text})
    run = pipeline.run({"given": text}, live=True).adjust(text)
    batch = pipeline.map(pd.DataFrame({"given": [text], text: [text]}, index=[text]), live=True, key="given")
    folder.write("fixtures/p/draft.json", {"error": text}).write("fixtures/p/_input.json", {"given": 1})
    with pytest.raises(na.CheckFailed) as failure:
        pipeline.test()
    project = folder.load()
    project.define(agents=[{"name": "a"}])
    server.script = [says(text, ("t", text, {text: text}))]
    turn = project.agent("a").chat(live=True).send(text)
    for shown in (
        run,
        run.pending,
        run.trace,
        batch,
        batch.pending,
        failure.value.report,
        turn,
        na.diff(run, run.fork("fetch")),
    ):
        assert "blink" not in Tags(shown).opened and "&lt;blink" in shown._repr_html_()
