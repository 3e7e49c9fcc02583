"""How quickly the inbox lists and searches 20,000 records. It reads Linux's /proc."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.folder import Folder
from support.served import Served

SIZE = 20_000
CONFIG = """
pipelines:
  - name: ask
    title: "{{name}}: {{subject}}"
    steps: [{name: review, type: approval, draft: "Dear {{name}}, we are sorry about order {{id}}."}]
"""
PATHS = {
    "the first page": "lists?list=waiting",
    "the last page": "lists?list=waiting&page={last_page}",
    "a search for one name": "lists?search=müller",
    "for two words": "lists?search=customer+{last}",
    "for a word in a long text": "lists?search=teapot",
    "for a word in all": "lists?search=late",
    "for nothing there": "lists?search=nobody",
}


def ticket(number: int) -> dict[str, object]:
    """One in ten has a text of some 1,500 characters, which the store keeps in pieces."""
    text = " ".join(f"Parcel {number}-{n} has not come." for n in range(4 if number % 10 else 50))
    name = "Zoë Müller" if number == 1234 else f"Customer {number}"
    return {"id": number, "name": name, "subject": "Late tea", "text": text + " The teapot broke." * (number == 1230)}


def processor_seconds(inbox: Served) -> float:
    fields = Path(f"/proc/{inbox.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def milliseconds(inbox: Served, path: str) -> str:
    def once() -> float:
        started = time.perf_counter()
        pages = inbox.call("GET", path).json()["pages"]
        assert bool(pages[0]["rows"]) != path.endswith("nobody")
        return (time.perf_counter() - started) * 1000

    first, before = once(), processor_seconds(inbox)
    median = statistics.median(once() for _ in range(5))
    used = (processor_seconds(inbox) - before) / 5 * 1000
    return f"{median:.0f} ms, with {used:.0f} ms of the server's processor time. The first time: {first:.0f} ms"


def measure(folder: Folder) -> None:
    inbox = Served(folder)
    try:
        inbox.add("ann")
        for what, path in PATHS.items():
            print(f"{what}: {milliseconds(inbox, '/inbox/' + path.format(last=SIZE - 1, last_page=SIZE // 50))}")
        seen, path, before = set(), "requests", processor_seconds(inbox)
        while path:
            page = inbox.call("GET", f"/inbox/{path}")
            seen |= {each["id"] for each in page.json()}
            path = page.links.get("next", {}).get("url", "")
        assert len(seen) == SIZE
        print(f"all the requests, for a program: {processor_seconds(inbox) - before:.1f} s of processor time")
        status = Path(f"/proc/{inbox.process.pid}/status").read_text()
        print(f"the server's memory: {int(status.partition('VmHWM:')[2].split()[0]) // 1024} MiB")
    finally:
        inbox.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        project = Folder(Path(root)).write("config.yaml", CONFIG)
        project.load().pipeline("ask").map([ticket(n) for n in range(SIZE)], live=True, key="id", concurrency=32)
        measure(project)
