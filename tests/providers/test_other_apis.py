"""The Responses API, Google and Mistral, through Pydantic AI and the real SDKs."""

import asyncio
import json
import socket

import openai
import pandas as pd
import pytest
from support import other_apis
from support.answers import Answer

import notebook_agent as na
from notebook_agent.api.internals import context_of
from notebook_agent.models import endpoints

APIS = {
    "openai-responses": ("gpt-5.4", other_apis.responses),
    "google": ("gemini-3.5-flash", other_apis.google),
    "mistral": ("mistral-large-latest", other_apis.mistral),
}
ROWS = pd.DataFrame({"text": ["a", "b", "c"]})


@na.tool(effect="read")
def look() -> str:
    """Look the order up."""
    return "It is on its way."


def refusal(status, message, headers=()):
    body = json.dumps({"error": {"message": message, "code": status}})
    return Answer(body, status, "application/json", headers=headers)


class Desk:
    def __init__(self, folder, server, kind):
        self.folder, self.kind, self.url = folder, kind, server.url
        self.model, self.says = APIS[kind]
        self.script, self.requests, self.headers = [], [], []
        server.answer = server.complete = self._answer

    def _answer(self, request, headers):
        self.requests.append(request)
        self.headers.append(headers)
        return self.script.pop(0) if len(self.script) > 1 else self.script[0]

    def load(self, **more):
        provider = {"type": self.kind, "base_url": self.url, "api_key_env": "OWN_KEY"}
        self.folder.write("config.yaml", {"provider": provider, "models": {"m": {"model": self.model}}} | more)
        project = self.folder.load()
        skill = {"name": "ask", "prompt": "Rate {{text}}", "output_schema": {"topic": {"enum": ["tea", "other"]}}}
        agent = {"name": "clerk", "system": "Be brief.", "tools": ["look"]}
        project.define(skills=[skill], agents=[agent], functions=[look])
        return project

    def ask(self, text="tea", **more):
        return self.load(**more).skill("ask").run({"text": text}, live=True)


@pytest.fixture(params=APIS)
def desk(request, folder, server, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "key-of-its-own")
    return Desk(folder, server, request.param)


def test_a_structured_map_is_answered_counted_priced_and_cached(desk):
    desk.script = [desk.says('{"topic": "tea"}')]
    frame = desk.load().skill("ask").map(ROWS, live=True).frame
    assert frame[["ai_output.topic", "input_tokens", "output_tokens"]].values.tolist() == [["tea", 20, 30]] * 3
    assert (frame["cost"] > 0).all() and "other" in json.dumps(desk.requests[0])
    assert "key-of-its-own" in str(desk.headers[0])
    if "input" in desk.requests[0]:  # The Responses API stores a reply unless it is told not to.
        assert desk.requests[0]["store"] is False
    desk.load().skill("ask").map(ROWS, live=True)
    assert len(desk.requests) == 3


def test_reasoning_is_sent_back_also_after_a_reload_and_only_to_its_own_model(desk):
    desk.script = [desk.says(None, streams=True), desk.says("Soon.", streams=True)]
    chat = desk.load().agent("clerk").chat(live=True)
    turn = chat.send("Where is my tea?")
    assert (turn.error, turn.text) == (None, "Soon.")
    assert all(word in json.dumps(desk.requests[1]) for word in ("KEEP-ME", "on its way", "Be brief."))
    desk.load().open(chat.id).send("Thanks")
    assert "KEEP-ME" in json.dumps(desk.requests[2])
    desk.model += "-2"
    assert desk.load().open(chat.id).send("Again").error is None
    assert "KEEP-ME" not in json.dumps(desk.requests[3]) and "on its way" in json.dumps(desk.requests[3])


def test_a_stream_that_closes_early_is_not_used(desk):
    desk.script = [desk.says("Refund 10", streams=True, is_whole=False)]
    assert "Nothing of it was used" in desk.load().agent("clerk").chat(live=True).send("Hello").error


def test_a_passing_error_is_tried_again_by_us_alone(desk):
    desk.script = [refusal(429, "Slow down", (("retry-after", "0.01"),)), desk.says('{"topic": "tea"}')]
    assert desk.ask().status == "completed" and len(desk.requests) == 2
    desk.script = [refusal(500, "Broken", (("retry-after", "0.01"),))]
    assert "answered 500: Broken" in desk.ask().error and len(desk.requests) == 5


def test_a_bad_key_stops_a_batch_and_is_not_shown(desk):
    desk.script = [refusal(401, "Wrong: key-of-its-own")]
    with pytest.raises(na.RunFailed, match=r"\[hidden\].*OWN_KEY"):
        desk.load().skill("ask").map(ROWS, live=True, concurrency=1)
    assert len(desk.requests) == 1


def test_a_server_that_is_down_is_named(desk, monkeypatch):
    monkeypatch.setattr("notebook_agent.models.attempts._TRIES", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        desk.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        run = desk.ask()
    assert "cannot be reached" in run.error


def test_a_reply_that_trickles_is_given_up_at_the_deadline(desk):
    answer = desk.says('{"topic": "tea"}')
    desk.script = [answer._replace(body="\n" * 40 + answer.body, pause=0.05)]
    assert "timed out" in desk.ask(timeouts={"ai_call": "200ms"}).error


def test_it_works_inside_a_running_event_loop_as_in_a_kernel(desk):
    async def cell():
        return desk.ask()

    desk.script = [desk.says('{"topic": "tea"}')]
    assert asyncio.run(cell()).status == "completed"


def test_a_picture_and_a_text_file_are_sent(desk, tmp_path):
    from PIL import Image

    Image.new("RGB", (8, 8)).save(tmp_path / "dot.png")
    (tmp_path / "note.txt").write_text("Green tea")
    desk.script = [desk.says('{"topic": "tea"}')]
    assert [desk.ask(na.File(tmp_path / name)).error for name in ("dot.png", "note.txt")] == [None, None]
    assert "iVBOR" in json.dumps(desk.requests[0]) and "Green tea" in json.dumps(desk.requests[1])


@pytest.mark.parametrize(
    ("provider", "client", "service", "url"),
    [
        ({"type": "openai"}, False, "openai-responses", None),
        ({"type": "openai", "base_url": "https://eu.api.openai.com/v1"}, False, "openai-responses", "/v1"),
        ({"type": "openai", "base_url": "https://api.example.com/v1"}, False, "openai", "/v1"),
        ({"type": "openai"}, True, "openai", "/v1/"),
        ({"type": "azure", "base_url": "https://tea.openai.azure.com/"}, False, "azure", ".com/openai/v1"),
    ],
)
def test_only_openais_own_host_gets_the_responses_api(folder, monkeypatch, provider, client, service, url):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    folder.write("config.yaml", {"provider": provider, "models": {"m": {"model": "gpt-5.4"}}})
    settings = context_of(folder.load()).workspace.settings
    _, endpoint = endpoints.locate(settings.models["m"], settings, openai.OpenAI(api_key="x") if client else None)
    assert endpoint.service.name == service and (endpoint.url.endswith(url) if url else endpoint.url is None)
