"""A table of tickets, and the ways in which tomorrow's export differs from today's."""

from __future__ import annotations

import random
from collections.abc import Hashable
from dataclasses import dataclass

from support.random_records.oracle import Json

REGION = "north"
KEYS = [("ticket",), ("email",), ("region", "ticket")]
_AMOUNTS: dict[float, list[object]] = {12.5: [12.5, "12.50", "12.5"], 7: [7, 7.0, "7"]}


@dataclass
class Ticket:
    """`number` and `amount` are values, and the cells are how the table now spells them."""

    number: int
    topic: str
    amount: float
    number_cell: object
    amount_cell: object

    @property
    def used(self) -> Hashable:
        return self.topic, self.amount


class Table:
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self.tickets = [Ticket(7, "billing", 12.5, 7, 12.5), Ticket(8, "login", 7, 8, 7)]
        self.key_columns = chance.choice(KEYS)
        self._unused: Json = {"exported": 0}

    def pick(self) -> Ticket:
        return self._chance.choices(self.tickets, weights=[4, 1])[0]

    def export(self) -> list[Ticket]:
        return self._chance.choice([self.tickets, self.tickets[::-1], self.tickets[:1], self.tickets[:1]])

    def row(self, ticket: Ticket) -> Json:
        names = {"ticket": ticket.number_cell, "email": f"c{ticket.number}@example.com", "region": REGION}
        return names | {"topic": ticket.topic, "amount": ticket.amount_cell} | self._unused

    def key_of(self, ticket: Ticket) -> object:
        values = [self.row(ticket)[name] for name in self.key_columns]
        return values if len(values) > 1 else values[0]

    def retype_the_amounts(self) -> str:
        for ticket in self.tickets:
            ticket.amount_cell = self._chance.choice(_AMOUNTS[ticket.amount])
        return str([ticket.amount_cell for ticket in self.tickets])

    def retype_the_keys(self) -> str:
        spell = self._chance.choice([int, float, str, "{:03}".format, "{:03}".format])
        for ticket in self.tickets:
            ticket.number_cell = spell(ticket.number)
        return str([ticket.number_cell for ticket in self.tickets])

    def add_a_column(self) -> str:
        self._unused[f"column_{len(self._unused)}"] = "more"
        return str(self._unused)

    def change_an_unused_cell(self) -> str:
        self._unused["exported"] += 1
        return str(self._unused)

    def change_a_used_cell(self) -> str:
        ticket = self.tickets[0]
        if self._chance.random() < 0.4:
            ticket.topic = "login" if ticket.topic == "billing" else "billing"
        else:
            ticket.amount_cell = ticket.amount = 7 if ticket.amount == 12.5 else 12.5
        return str(ticket.used)
