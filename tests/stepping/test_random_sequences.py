"""Whatever a person does, in whatever order, a write runs only with arguments that they approved."""

import itertools
import random
from contextlib import suppress

import pytest
from support.model_server import says

import notebook_agent as na

STEPS = [
    {"name": "draft", "type": "ai", "skill": "write"},
    {"name": "review", "type": "approval"},
    {"name": "note", "type": "deterministic", "action": "note"},
    {"name": "second", "type": "approval"},
    {"name": "send", "type": "deterministic", "action": "send"},
]


class Person:
    """Keeps its own account of approvals, from what the runs showed it."""

    def __init__(self, project, chance):
        self.project, self.chance, self.versions = project, chance, itertools.count()
        self.approved, self.written, self.wrong, self.stale = {}, {}, [], []
        self.again = None
        self.reword()
        project.define(pipelines=[{"name": "p", "steps": STEPS}], functions=[self.action("note"), self.action("send")])
        self.runs = [project.pipeline("p").start({}, live=True)]

    def action(self, name):
        def write(ai_output):
            if self.approved.get((self.run.id, name)) != ai_output:
                self.wrong.append(f"{name} ran with {ai_output}, unapproved")
            if (self.run.id, name) in self.written and self.again != name:
                self.wrong.append(f"{name} ran twice")
            self.written[self.run.id, name] = ai_output

        write.__name__ = name
        return na.action(write)

    def reword(self):
        self.project.define(skills=[{"name": "write", "prompt": f"v{next(self.versions)}"}])

    def withdraw(self, *names):
        for name in names:
            self.approved.pop((self.run.id, name), None)

    def step(self):
        name, again = self.chance.choice(STEPS)["name"], self.chance.random() < 0.2
        self.again = name if again else None
        if again:
            self.withdraw(
                *{"draft": ("note", "send"), "review": ("note", "send"), "note": ("send",), "second": ("send",)}.get(
                    name, ()
                )
            )
        self.run.step(name, again)

    def decide(self):
        if (request := self.run.pending) is None:
            return
        self.stale.append((self.run, request.id))
        word = self.chance.choice(["approve"] * 5 + ["edit", "adjust", "skip"])
        if word in ("adjust", "skip"):
            self.withdraw("note", "send")
            return getattr(self.run, word)("because")
        edit = f"edit {next(self.versions)}" if word == "edit" and request.draft else None
        for write in request.writes:
            self.approved[self.run.id, write["step"]] = edit or write["args"]["ai_output"]
        self.run.approve(edit)

    def click_a_stale_card(self):
        if self.stale:
            run, request = self.chance.choice(self.stale)
            if run.pending is None or run.pending.id != request:
                with pytest.raises(na.DecisionError):
                    run.approve(request=request)

    def fork(self):
        self.runs.append(self.run.fork(self.chance.choice(STEPS)["name"]))

    def resume(self):
        self.run.resume()

    def act(self):
        self.run, self.again = self.chance.choice(self.runs[-2:]), None
        moves = (
            [self.step] * 6 + [self.decide] * 8 + [self.resume] * 3 + [self.reword, self.fork, self.click_a_stale_card]
        )
        with suppress(na.ApprovalPending, na.DecisionError, na.ProjectError):
            self.chance.choice(moves)()


def test_no_write_runs_without_a_current_approval(folder, server):
    replies = itertools.count()
    server.otherwise = lambda _: says(f"reply {next(replies)}")
    writes = 0
    for seed in range(25):
        person = Person(folder.load(), random.Random(seed))
        for _ in range(50):
            person.act()
        assert person.wrong == [], f"seed {seed}"
        writes += len(person.written)
    assert writes > 25
