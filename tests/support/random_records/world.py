"""What lies outside the product: the writes, which note each call, a model behind the real SDK, and the clock."""

from __future__ import annotations

import json
import random
import re
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import anthropic
import httpx2

import notebook_agent as na
from support.model_server import Answer, says
from support.random_records.definitions import AGENT
from support.random_records.oracle import Call, Json, Write

_REAL_TIME = time.time


class Conditions(NamedTuple):
    """What the world is like during one move. Another process is given the same."""

    luck: str = ""
    fault_rate: float = 0
    seconds_ahead: float = 0
    is_race: bool = False


class World:
    """Its writes now and then raise, or are interrupted, after they have had their effect."""

    def __init__(self) -> None:
        self.conditions = Conditions()
        self.calls: list[Call] = []
        self._functions = self._make_functions()
        http_client = httpx2.Client(transport=httpx2.MockTransport(self._respond))
        self._client = anthropic.Anthropic(api_key="x", base_url="http://127.0.0.1:9", http_client=http_client)

    def time(self) -> float:
        return _REAL_TIME() + self.conditions.seconds_ahead

    def load(self, folder: Path, definitions: Json) -> na.Project:
        project = na.load(folder, client=self._client)
        project.define(functions=self._functions, agents=[{"name": AGENT, "tools": ["log", "refund"]}], **definitions)
        return project

    def take_calls(self) -> list[Call]:
        calls, self.calls = self.calls, []
        return calls

    def attempt(self, action: Callable[[], object]) -> object:
        """The action's result, or else the product's error or the interrupt that ended it."""
        try:
            return action()
        except na.Error as error:
            return error
        except KeyboardInterrupt as interrupt:
            if all(call.returned for call in self.calls):  # A real Ctrl-C.
                raise
            return interrupt

    def _chance(self, about: object) -> random.Random:
        """The items of an `each` step run in threads, so no draw may depend on the order of the calls."""
        return random.Random(f"{self.conditions.luck} {about}")

    def _make_functions(self) -> list[Callable[..., Any]]:
        @na.action
        def charge(ticket: Any, amount: Any) -> None:
            self._happen("charge", ticket=ticket, amount=amount)

        @na.action
        def send(ticket: Any, ai_output: Json, footer: str, language: str = "en") -> None:
            self._happen("send", ticket=ticket, ai_output=ai_output, footer=footer, language=language)

        @na.action
        def mail(ticket: Any, amount: Any, ai_output: Json, to: str, footer: str) -> None:
            self._happen("mail", ticket=ticket, amount=amount, ai_output=ai_output, to=to, footer=footer)

        @na.tool
        def log(ticket: str, text: str) -> None:
            """Add a line to the ticket's history."""
            self._happen("log", ticket=ticket, text=text)

        @na.tool(confirm=True)
        def refund(ticket: str, amount: float, currency: str = "EUR") -> None:
            """Pay money back."""
            self._happen("refund", ticket=ticket, amount=amount, currency=currency)

        return [charge, send, mail, log, refund]

    def _happen(self, action: str, **args: Any) -> None:
        write = Write(action, args)
        chance = self._chance((write.name, write.ticket))
        fails = chance.random() < self.conditions.fault_rate
        self.calls.append(Call(write, returned=not fails))
        if self.conditions.is_race:
            time.sleep(0.002)  # Even on one core, the other process then meets a write that is under way.
        if fails:
            raise chance.choice([ConnectionError("the line went dead"), KeyboardInterrupt()])

    def _respond(self, request: httpx2.Request) -> httpx2.Response:
        answer = self._answer(json.loads(request.content))
        return httpx2.Response(answer.status, content=answer.body, headers={"content-type": answer.kind})

    def _answer(self, request: Json) -> Answer:
        """There are few replies, so that a second run is as likely to repeat a write's arguments as to change them."""
        last = json.dumps(request["messages"][-1])
        chance = self._chance(last)
        if not request.get("tools"):
            return says({"reply": chance.choice(["Sorry.", "Thanks."])})
        if not (tickets := re.findall(r"Help with (\d+)", last)):
            return says("That is all.")
        number = chance.getrandbits(32)
        calls: list[tuple[str, str, Json]] = [
            (f"log_{number}", "log", {"ticket": tickets[-1], "text": chance.choice(["Seen.", "Read."])}),
            (f"refund_{number}", "refund", {"ticket": tickets[-1], "amount": chance.choice([7, 12.5])}),
        ]
        return says("", *chance.sample(calls, chance.choice([1, 2, 2, 2])))


@cache
def the_world() -> World:
    """One serves all of a process's sequences, since a client is slow to make."""
    return World()
