import _socket
import asyncio
import json
import os
import runpy
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial, update_wrapper
from typing import Annotated, Literal

import cloudpickle
import pydantic
import pytest

import notebook_agent as na
from notebook_agent.definitions.code.calling import Returned, call_function
from notebook_agent.definitions.code.functions import mark_of
from notebook_agent.definitions.code.user_code import invoke

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def as_tool(function, **options):
    return mark_of(na.tool(**options)(function), "tool")


def called(tool, part="tool", **args):
    assert tool.argument_faults(args) == []
    return call_function(tool, part, args, "", None)


def project_of(folder, action):
    project = folder.load()
    step = {"name": "a", "type": "deterministic", "action": getattr(action, "func", action).__name__}
    project.define(pipelines=[{"name": "p", "steps": [step]}], functions=[action])
    return project


def look(client: "OnlyForTypeCheckers", order: str, key: str = "", **rest):  # noqa: F821
    """Find an order."""
    if order == "lost":
        raise ValueError(f"rejected {key}")
    return {"got": [client, order, key]}


class Shop:
    limit = 10

    def total(self, order: str):
        return self.limit

    @na.tool(confirm=True)
    def refund(self, amount: int):
        return amount

    @refund.gate
    def within_limit(self, amount):
        if amount > self.limit:
            raise na.Refusal("too much")

    @na.tool
    @classmethod
    def most(cls):
        return cls.limit


@pytest.mark.parametrize("finish", [lambda bound: bound, lambda bound: update_wrapper(bound, look)])
def test_a_partial_hides_what_it_binds(finish):
    tool = as_tool(finish(partial(look, "c", key="k")))
    assert (tool.name, tool.description, tool.parameters) == ("look", "Find an order.", {"order": True})
    assert called(cloudpickle.loads(cloudpickle.dumps(tool)), order="1") == Returned({"got": ["c", "1", "k"]})
    assert tool.argument_faults({"order": "1", "key": "mine"})


def test_an_open_schema_cannot_reach_a_bound_argument():
    tool = as_tool(partial(look, "c", key="k"), input_schema={"type": "object", "additionalProperties": True})
    assert tool.argument_faults({"order": "1", "key": "mine"})
    with pytest.raises(na.ProjectError, match="bound already"):
        _ = as_tool(partial(look, "c", key="k"), input_schema={"properties": {"key": {}}}).hinted


def test_run_data_cannot_override_a_bound_argument(folder):
    project = project_of(folder, na.action(effect="pure")(partial(look, "c", key="k")))
    assert project.pipeline("p").run({"order": "1", "key": "x", "client": "y"}).data["got"] == ["c", "1", "k"]


def test_a_partials_code_follows_its_function_and_its_constants_but_not_a_secret(monkeypatch):
    monkeypatch.setenv("OLD_KEY", "old-secret-1")
    monkeypatch.setenv("NEW_KEY", "new-secret-2")
    old, new, other = (as_tool(partial(look, "c", key=key)) for key in ("old-secret-1", "new-secret-2", "eu"))
    assert old.code == new.code != other.code != as_tool(partial(lambda client, key: 1, "c", key="eu")).code
    assert called(old, order="lost").message == "ValueError: rejected <secret>"


def test_methods_are_tools_and_their_gates_get_the_object():
    assert called(as_tool(Shop().total), order="1") == called(mark_of(Shop.most, "tool")) == Returned(10)
    assert called(mark_of(Shop().refund, "tool"), "gate", amount=11).message == "too much"


def test_a_partial_keeps_the_guards_of_its_tool():
    bound = partial(Shop().refund, amount=11)
    assert called(mark_of(bound, "tool"), "gate").message == "too much"
    with pytest.raises(na.UsageError, match="would drop"):
        na.tool(bound)


def test_what_cannot_be_called_is_refused(folder):
    with pytest.raises(na.UsageError, match="method with no object"):
        folder.load().define(functions=[Shop.refund])
    with pytest.raises(na.UsageError, match="does not take"):
        na.tool(partial(Shop().total, colour=1))


def test_null_is_taken_where_none_is_the_default_and_the_schema_stays():
    class Place(pydantic.BaseModel):
        town: str = None

    def search(name: str, places: list[Place] = None, town: str = None, size: Literal["s"] = None):
        return [places and places[0].town, town, size]

    tool = as_tool(search)
    assert called(tool, name="a", places=[{"town": None}], town=None, size=None) == Returned([None] * 3)
    assert tool.argument_faults({"name": None})
    assert tool.hinted.schema.json["properties"]["town"] == {"type": "string", "default": None}


def test_annotated_text_is_the_description():
    def pay(cents: Annotated[int, "In cents"], note: Annotated[str, "Why"] | None = None): ...

    assert [rule["description"] for rule in as_tool(pay).hinted.schema.json["properties"].values()] == [
        "In cents",
        "Why",
    ]


@pytest.mark.parametrize("hint", [float, float | None])
def test_an_infinite_default_is_left_to_python(hint):
    def search(most: hint = float("inf")):
        return most > 1e308

    tool = as_tool(search)
    json.dumps([tool.hinted.schema.json, tool.hinted.defaults], allow_nan=False)
    assert called(tool) == Returned(True)


def test_a_unicode_pattern_is_enforced():
    def greet(name: Annotated[str, pydantic.Field(pattern=r"^\p{L}+$")]):
        return name

    assert called(as_tool(greet), name="Zoë") == Returned("Zoë")
    assert as_tool(greet).argument_faults({"name": "R2"})


def test_what_the_service_would_refuse_is_named():
    def measure(größe: int): ...

    assert "größe" in as_tool(measure).why_unsendable()
    assert "<lambda>" in as_tool(lambda: 1).why_unsendable()
    assert as_tool(lambda: 1).why_unsendable("one") is None
    assert "anyOf" in as_tool(measure, input_schema={"type": "object", "anyOf": [{}]}).why_unsendable()
    assert '"type": "object"' in as_tool(measure, input_schema={}).why_unsendable()


async def running_loop():
    return asyncio.get_running_loop()


def test_async_functions_share_a_loop_that_outlives_an_exit():
    async def leave():
        sys.exit(3)

    async def leave_in_a_task():
        await asyncio.gather(leave())

    first = invoke(running_loop, {})
    for function in (leave, leave_in_a_task):
        with pytest.raises(SystemExit):
            invoke(function, {})
    assert invoke(running_loop, {}) is first


def test_an_async_function_may_invoke_another_through_sync_code():
    async def directly():
        return invoke(through_to_thread, {})

    async def through_to_thread():
        return await asyncio.to_thread(invoke, running_loop, {})

    async def through_a_pool():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(invoke, running_loop, {}).result()

    assert invoke(directly, {}) is invoke(through_a_pool, {})


@posix_only
def test_an_interrupt_cancels_the_function_and_waits_for_its_cleanup():
    cleaned = []

    async def slow():
        try:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.sleep(30)
        finally:
            cleaned.append(threading.current_thread().daemon)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            invoke(slow, {})
    finally:
        signal.signal(signal.SIGINT, previous)
    assert cleaned == [True]


@posix_only
def test_a_forked_process_gets_a_loop_of_its_own(folder):
    script = """
import asyncio, os, signal
from notebook_agent.definitions.code.user_code import invoke
async def loop(): return asyncio.get_running_loop()
first = invoke(loop, {})
if not os.fork():
    signal.alarm(10)
    os._exit(invoke(loop, {}) is first)
assert os.wait()[1] == 0 and invoke(loop, {}) is first
"""
    assert folder.python("-c", script).code == 0


@pytest.mark.parametrize("in_executor", [False, True])
def test_the_guard_sees_async_functions_each_time(folder, in_executor):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        @na.action(effect="pure")
        async def fetch():
            with socket.socket() as client:
                if in_executor:
                    await asyncio.get_running_loop().run_in_executor(None, client.connect, listener.getsockname())
                else:
                    client.connect(listener.getsockname())

        for _ in range(2):
            with pytest.raises(na.CheckFailed, match="opened a network connection"):
                project_of(folder, fetch).test()


def test_the_guard_allows_the_socket_pair_of_windows(folder, monkeypatch):
    monkeypatch.delattr(_socket, "socketpair", raising=False)
    monkeypatch.setattr(socket, "socketpair", runpy.run_path(socket.__file__, run_name="socket")["socketpair"])

    @na.action(effect="pure")
    def count():
        return asyncio.run(asyncio.sleep(0, {"n": 1}))

    assert project_of(folder, count).pipeline("p").run({}).data["n"] == 1


def test_two_partials_of_one_function_cannot_replace_each_other_in_silence(folder):
    def mail(to, text):
        return {}

    with pytest.raises(na.UsageError, match="two of these functions are named mail"):
        folder.load().define(functions=[na.action(partial(mail, to=to)) for to in ("ann", "bo")])
