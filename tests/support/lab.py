"""Real JupyterLab, driven in real Chromium."""

from __future__ import annotations

import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, build_opener

import nbformat
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from support.shop import free_port

_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_SESSION = "window.jupyterapp?.shell.currentWidget?.sessionContext"
_KERNEL = f"{_SESSION}?.session?.kernel"
_IDLE = f"() => {_KERNEL}?.status === 'idle' && {_KERNEL}.connectionStatus === 'connected'"
_CELLS = "window.jupyterapp.shell.currentWidget.content"


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


class Notebook:
    def __init__(self, page: Page, origin: str) -> None:
        self.page = page
        self.foreign: list[str] = []  # Whatever the page asked of another host.
        page.on(
            "request",
            lambda r: self.foreign.append(r.url) if not r.url.startswith((origin, "data:", "blob:")) else None,
        )

    def wait_until_idle(self) -> None:
        self.page.wait_for_function(_IDLE)

    def command(self, name: str, **args: Any) -> None:
        self.page.evaluate(
            "([name, args]) => window.jupyterapp.commands.execute(name, args).then(() => 0, () => 0)", [name, args]
        )

    def run_all(self) -> None:
        self.command("notebook:run-all-cells")
        self.wait_until_idle()

    def select(self, at: int) -> None:
        self.page.evaluate(f"at => {{ {_CELLS}.deselectAll(); {_CELLS}.activeCellIndex = at }}", at)

    def run(self, *cells: int) -> Locator:
        for at in cells:
            self.select(at)
            self.command("notebook:run-cell")
        return self.output(cells[-1])

    def start(self, at: int) -> None:
        """Run a cell, and do not wait for it."""
        self.select(at)
        self.page.evaluate("() => { window.jupyterapp.commands.execute('notebook:run-cell') }")

    def output(self, at: int) -> Locator:
        return self.page.locator(".jp-Notebook .jp-Cell").nth(at).locator(".jp-OutputArea")

    def button(self, at: int, name: str) -> Locator:
        return self.output(at).get_by_role("button", name=name, exact=True)

    def restart_kernel(self) -> None:
        self.page.evaluate(f"() => {_SESSION}.restartKernel()")
        self.wait_until_idle()

    def save_and_reload(self) -> None:
        self.command("docmanager:save")
        self.page.reload()
        self.wait_until_idle()

    def use_theme(self, name: str) -> None:
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")


class Lab:
    def __init__(self, root: Path, url: str, token: str, browser: Browser) -> None:
        self.root, self._url, self._token, self.browser = root, url, token, browser

    @contextmanager
    def open(self, folder: Path, cells: Sequence[str]) -> Iterator[Notebook]:
        path = folder / "work.ipynb"
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        nbformat.write(
            nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells], metadata=kernel), path
        )
        page = self.browser.new_page(viewport={"width": 1250, "height": 3000})
        page.set_default_timeout(60_000)
        notebook = Notebook(page, self._url)
        try:
            page.goto(
                f"{self._url}/lab/workspaces/{secrets.token_hex(4)}/tree/{path.relative_to(self.root)}?token={self._token}"
            )
            notebook.wait_until_idle()
            yield notebook
            page.evaluate(f"() => {_SESSION}.shutdown()")
        finally:
            page.close()


class Server(NamedTuple):
    root: Path
    url: str
    token: str


@contextmanager
def jupyter_lab(root: Path) -> Iterator[Lab]:
    with lab_server(root) as server, browser_on(server) as lab:
        yield lab


@contextmanager
def chromium() -> Iterator[Browser]:
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS)


@contextmanager
def browser_on(server: Server) -> Iterator[Lab]:
    with chromium() as browser:
        yield Lab(*server, browser)


@contextmanager
def lab_server(root: Path) -> Iterator[Server]:
    port, token = free_port(), secrets.token_hex(16)
    private = {f"JUPYTERLAB_{name}_DIR": str(root / f".{name}") for name in ("SETTINGS", "WORKSPACES")}
    command = [
        sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}",
        "--ServerApp.port_retries=0", f"--IdentityProvider.token={token}", "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]  # fmt: skip
    with open(root / ".log", "w") as log:
        server = subprocess.Popen(
            command, cwd=root, env=os.environ | private, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        _wait_for(url := f"http://127.0.0.1:{port}", server, root / ".log")
        yield Server(root, url, token)
    finally:
        server.terminate()
        server.wait(60)


def _wait_for(url: str, server: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            build_opener(ProxyHandler({})).open(f"{url}/api", timeout=5).close()
            return
        except OSError:
            time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
