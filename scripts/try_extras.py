"""Uses a feature of each extra. Those of the named extras must work, and every other must say what to install.

python scripts/try_extras.py [EXTRA ...]
"""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import StringIO
from pathlib import Path

import pandas as pd

import notebook_agent as na
from notebook_agent.ui.cli.console import main as command

REPOSITORY = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(REPOSITORY / "tests"))

from support.model_server import ModelServer, fails
from support.postgres import Server, why_missing

TABLE = pd.DataFrame({"ticket_id": ["1", "2"], "email": "a@cafe.example", "text": ["Late", "Lost"], "urgency": [1, 2]})


def labels_every_row(executor: object = None) -> bool:
    return set(na.load(".").skill("triage").map(TABLE, live=True, executor=executor).frame["status"]) == {"completed"}


def ci() -> bool:
    return command(["refresh", "tickets.ipynb"]) == 0


def dask() -> bool:
    from dask.distributed import Client

    with Client(processes=False, dashboard_address=None) as client:  # type: ignore[no-untyped-call]
        return labels_every_row(client)


def evaluation() -> bool:
    return na.evaluate(na.load(".").skill("triage"), TABLE, "urgency", live=True).plot() is not None


def http() -> bool:
    with chdir(REPOSITORY):
        return command(["test", "orders", "--surface", "http"]) == 0


def lab() -> bool:
    listing = [Path(sys.executable).with_name("jupyter-labextension"), "list"]
    return "anywidget" in subprocess.run([*map(str, listing)], capture_output=True, text=True, check=True).stderr


def learn() -> bool:
    TABLE.to_csv("examples.csv", index=False)
    prompt = "{{#examples}}{{text}} => {{urgency}}\n{{/examples}}{{text}} =>"
    project = na.load(".")
    project.define(skills=[{"name": "near", "prompt": prompt, "examples": {"file": "examples.csv", "nearest": 1}}])
    return set(project.skill("near").map(TABLE, live=True).frame["status"]) == {"completed"}


def embedding() -> bool:
    with open("config.yaml", "a") as config:
        print("embedding: Xenova/all-MiniLM-L6-v2", file=config)
    return learn()


def notices() -> bool:
    received = threading.Event()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            received.set()
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver, open("config.yaml", "a") as config:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        os.environ["NOTIFY_URLS"] = f"json://127.0.0.1:{receiver.server_port}"
        print("notices: {urls_env: NOTIFY_URLS}", file=config, flush=True)
        na.load(".").pipeline("tickets").map(TABLE, live=True, key="ticket_id")
        receiver.shutdown()
    return received.is_set()


def openai() -> bool:
    provider = f"{{type: openai, base_url: '{os.environ['ANTHROPIC_BASE_URL']}/v1'}}"
    Path("config.yaml").write_text(f"models: {{local: {{model: small, provider: {provider}}}}}")
    return labels_every_row() and reaches("openai-responses")


def reaches(kind: str) -> bool:
    """Whether this provider's call gets to the server, which does not speak its API and refuses it."""
    server = ModelServer()
    server.answer = lambda request, headers: fails(400, "it has arrived")  # type: ignore[method-assign]
    server.complete = server.answer  # type: ignore[method-assign]
    provider = f"{{type: {kind}, base_url: '{server.url}'}}"
    Path("config.yaml").write_text(f"models: {{local: {{model: small, provider: {provider}}}}}")
    return "it has arrived" in str(na.load(".").skill("triage").map(TABLE, live=True).frame["error"].iloc[0])


def google() -> bool:
    return reaches("google")


def mistral() -> bool:
    return reaches("mistral")


def parquet() -> bool:
    TABLE.to_csv("in.csv", index=False)
    return command(["map", "triage", "in.csv", "--live", "--out", "out.parquet"]) == 0


def pdf() -> bool:
    file = na.File(next((REPOSITORY / "notebooks/invoices/fixtures/_files").glob("*.pdf")))
    print(file.error)
    return file.error is None and bool(file.pages)


def postgres() -> bool:
    with open("config.yaml", "a") as config:
        print("store: {url_env: TEAM_STORE}", file=config)
    if reason := why_missing():
        print(reason.partition(":")[0])
        os.environ["TEAM_STORE"] = f"postgresql:///none?host={Path.cwd()}"  # No server has a socket there.
        return labels_every_row()
    with Server() as server:
        os.environ["TEAM_STORE"] = server.url()
        return labels_every_row()


FEATURES = {
    feature.__name__: feature
    for feature in (ci, dask, embedding, google, http, lab, learn, mistral, notices, openai, parquet, pdf, postgres)
}
FEATURES["eval"] = evaluation
STARTED_BY_THE_USER = ("dask", "lab")  # So it is not for us to say that they are missing.


def attempt(feature: Callable[[], bool]) -> tuple[bool, str]:
    """Whether it works in a new project, and what it says."""
    with tempfile.TemporaryDirectory() as root, chdir(root), redirect_stdout(said := StringIO()), redirect_stderr(said):
        command(["init", "."])
        said.truncate(0)
        try:
            return feature(), said.getvalue()
        except na.Error as error:
            return False, str(error)


def main(installed: list[str]) -> None:
    os.environ.update(ModelServer().environment())
    for extra, feature in FEATURES.items():
        if extra in installed or extra not in STARTED_BY_THE_USER:
            works, said = attempt(feature)
            if not works and (extra in installed or "pip install" not in said):
                sys.exit(f"the feature of the {extra} extra failed: {said}")
            print(f"{extra}: {'works' if works else 'says what to install'}", end="; ")
    print()


if __name__ == "__main__":
    main(sys.argv[1:])
