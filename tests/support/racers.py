"""What each of several processes does at the same moment."""

import importlib
import os
from contextlib import suppress
from functools import partial
from threading import BrokenBarrierError

import notebook_agent as na
from support.post_room import ROW
from support.shop import TICKET


def racer(work):
    def run(folder, environment, barrier, results, *args):
        os.environ.update(environment)
        try:
            results.put(work(na.load(folder), barrier, *args))
        except Exception as error:
            results.put("StoreError" if isinstance(error, na.StoreError) else repr(error))

    run.__qualname__ = work.__qualname__
    return run


@racer
def approve_and_resume(project, barrier, run_id):
    run, outcome = project.open(run_id), "refused"
    barrier.wait()
    with suppress(na.DecisionError, na.StoreError):
        run.approve()
        outcome = "approved"
    with suppress(na.StoreError):
        run.resume()
    return outcome


@racer
def run_and_approve(project, barrier):
    run = project.pipeline("support").run(TICKET, live=True)
    barrier.wait()
    return run.approve().status


@racer
def run_once(project, barrier, key):
    pipeline = project.pipeline("support")
    barrier.wait()
    return pipeline.run(TICKET, live=True, key=key).status


@racer
def pause_after_checking(project, barrier, check, checked, key):
    module_name, name = check.split(".")
    module = importlib.import_module(f"notebook_agent.store.{module_name}")
    original = getattr(module, name)

    def check_and_pause(reader, *args):
        found = original(reader, *args)
        if hasattr(reader, "lock_budget"):  # A transaction.
            with suppress(BrokenBarrierError):
                checked.wait(0.7)
            checked.abort()
        return found

    pipeline = project.pipeline("mail")
    if check.startswith("ledger"):
        go = pipeline.start(ROW, live=True, key=key).resume
    else:  # The first runs of a store wait for each other anyway, since they store the same definitions.
        pipeline.run(ROW | {"id": str(os.getpid())}, live=True, key=str(os.getpid()))
        go = partial(pipeline.run, ROW, live=True, key=key)
    setattr(module, name, check_and_pause)
    barrier.wait(30)
    return go().status


def open_at_once(folder, barrier):
    project = na.load(folder)
    barrier.wait()
    assert project.open("mail").name == "mail"


def map_in_checkout(path, environment, barrier, table, key):
    os.environ.update(environment, LOGNAME=path.name)
    project = na.load(path)
    subject = project.pipeline("mail") if key else project.skill("draft")
    barrier.wait()
    batch = subject.map(table, live=True, key=key, concurrency=2)
    (path / "result.json").write_text(batch.frame[["status", "ai_output.reply", "run_id"]].to_json(orient="values"))
