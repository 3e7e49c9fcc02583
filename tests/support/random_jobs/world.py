"""What lies outside the product: the writes, which note each call, and a model behind the real SDK."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Callable
from typing import Any

import anthropic
import httpx2

import notebook_agent as na
from support.model_server import Answer, says
from support.random_jobs.oracle import Call, Json, Write


class Writes:
    """Actions and tools that now and then raise, or are interrupted, after they have had their effect."""

    def __init__(self, chance: random.Random) -> None:
        self._chance, self._fault_rate = chance, chance.choice([0, 0.15, 0.35])
        self._calls: list[Call] = []

    def take_calls(self) -> list[Call]:
        calls, self._calls = self._calls, []
        return calls

    def has_interrupted(self) -> bool:
        """False for a real Ctrl-C, which must end the sequence."""
        return any(not call.returned for call in self._calls)

    def functions(self) -> list[Callable[..., Any]]:
        @na.action
        def charge(ticket: str, amount: Any) -> None:
            self._happen("charge", ticket=ticket, amount=amount)

        @na.action
        def send(ticket: str, ai_output: Json, footer: str, language: str = "en") -> None:
            self._happen("send", ticket=ticket, ai_output=ai_output, footer=footer, language=language)

        @na.action
        def mail(ticket: str, amount: Any, ai_output: Json, to: str, footer: str) -> None:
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
        fails = self._chance.random() < self._fault_rate
        self._calls.append(Call(Write(action, args), returned=not fails))
        if fails:
            raise self._chance.choice([ConnectionError("the line went dead"), KeyboardInterrupt()])


class Model:
    """It has few replies, so that a second run is as likely to repeat a write's arguments as to change them."""

    def __init__(self, chance: random.Random) -> None:
        self._chance, self._replies = chance, 0
        transport = httpx2.MockTransport(self._respond)
        self.client = anthropic.Anthropic(
            api_key="x", base_url="http://127.0.0.1:9", http_client=httpx2.Client(transport=transport)
        )

    def _respond(self, request: httpx2.Request) -> httpx2.Response:
        self._replies += 1
        answer = self._answer(json.loads(request.content))
        return httpx2.Response(answer.status, content=answer.body, headers={"content-type": answer.kind})

    def _answer(self, request: Json) -> Answer:
        if not request.get("tools"):
            return says({"reply": self._chance.choice(["Sorry.", "Thanks."])})
        tickets = re.findall(r"Help with ([\w-]+)", json.dumps(request["messages"][-1]))
        if not tickets:
            return says("That is all.")
        calls: list[tuple[str, str, Json]] = [
            (f"log_{self._replies}", "log", {"ticket": tickets[-1], "text": self._chance.choice(["Seen.", "Read."])}),
            (f"refund_{self._replies}", "refund", {"ticket": tickets[-1], "amount": self._chance.choice([7, 12.5])}),
        ]
        return says("", *self._chance.sample(calls, self._chance.choice([1, 2, 2, 2])))
