import pytest
from support.folder import Folder
from support.lab import browser_on, chromium, find_chromium, lab_server


@pytest.fixture(scope="session")
def jupyter_server(tmp_path_factory):
    if not find_chromium():
        pytest.skip("there is no chromium on PATH")
    with lab_server(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture(scope="module")  # Playwright runs an event loop, which other modules' tests must not inherit.
def lab(jupyter_server):
    with browser_on(jupyter_server) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("there is no chromium on PATH")
    with chromium() as running:
        yield running


@pytest.fixture
def folder(lab, tmp_path):
    (lab.root / tmp_path.name).mkdir()
    return Folder(lab.root / tmp_path.name)


@pytest.fixture
def first_cell(server):
    return f"%load_ext notebook_agent\nimport os, notebook_agent as na\nos.environ.update({server.environment()!r})"
