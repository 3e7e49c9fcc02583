import os
import sysconfig
import time

import pytest
from hypothesis import HealthCheck, settings
from support import postgres
from support.folder import URL_VARIABLE, Folder
from support.model_server import ModelServer
from support.post_room import PostRoom
from support.served import Served
from support.shop import REPOSITORY, Mailbox, copy_example
from support.stores import Stores

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


# The other safety tests would add a minute. `--store postgres` runs them.
ON_BOTH_STORES = ("store/*", "safety/test_records.py", "safety/test_spent_keys.py", "safety/test_many_decisions.py")
ON_BOTH_STORES += ("live/test_reopened_runs.py",)


def pytest_sessionfinish():
    postgres.close_shared()  # xdist kills a worker that is slow to exit, before `atexit` has had its turn.


def pytest_addoption(parser):
    parser.addoption("--store", choices=("sqlite", "postgres"), help="put each test's folder on this kind of store")


def pytest_generate_tests(metafunc):
    has_its_own = metafunc.definition.get_closest_marker("own_store") or "postgres_server" in metafunc.fixturenames
    if "store_kind" in metafunc.fixturenames and not has_its_own:
        if chosen := metafunc.config.getoption("store", None):
            metafunc.parametrize("store_kind", [chosen])
        elif any(map(metafunc.definition.path.match, ON_BOTH_STORES)):
            metafunc.parametrize("store_kind", ["sqlite", "postgres"])


def pytest_configure(config):
    config.addinivalue_line("markers", "own_store: the test is about one kind of store, so its folder is left alone")
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "NOTEBOOK_AGENT_", "SHOP_")):
            del os.environ[name]
    # A test that forgets its server must not reach a real one, even with a credential from a profile.
    os.environ["ANTHROPIC_BASE_URL"] = "http://127.0.0.1:9"
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NOTHING_SKIPS"):
        report.outcome, report.longrepr = "failed", f"nothing may skip here: {report.longrepr}"
    return report


@pytest.fixture
def store_kind():
    return "sqlite"


@pytest.fixture
def folder(tmp_path, store_kind, request, monkeypatch):
    if store_kind == "sqlite":
        yield Folder(tmp_path)
        return
    monkeypatch.setenv(URL_VARIABLE, url := request.getfixturevalue("postgres_url"))
    if not request.node.get_closest_marker("own_store"):  # Such a test lets time pass by patching `time.time`.
        monkeypatch.setattr("notebook_agent.store.postgres.PostgresDatabase.now", lambda _: time.time())
    yield Folder(tmp_path, url)
    assert not (tmp_path / ".notebook-agent/state.db").exists(), "the test has used SQLite: mark it own_store"


@pytest.fixture
def postgres_server():
    return postgres.shared()


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of an empty database."""
    yield (url := postgres_server.new_database())
    postgres.shared().drop_database(url)


@pytest.fixture
def tickets(folder):
    """The project that `init` writes, unpinned so that a test can change it."""
    assert folder.cli("init").code == 0
    folder.remove("fixtures/tickets/_contract.json")
    return folder


@pytest.fixture
def example(folder):
    copy_example(folder.path)
    return folder.name_the_store()


def _running(service, monkeypatch):
    for name, value in service.environment().items():
        monkeypatch.setenv(name, value)
    yield service
    service.stop()


@pytest.fixture
def server(monkeypatch):
    yield from _running(server := ModelServer(), monkeypatch)
    assert not server.refused, "the real service would have refused a request"


@pytest.fixture
def room(folder, server):
    return PostRoom(folder, server)


@pytest.fixture
def serve():
    """Starts inboxes, and ends them."""
    started = []
    yield lambda folder, *flags, **more: started.append(Served(folder, *flags, **more)) or started[-1]
    for inbox in started:
        if inbox.process.returncode is None:
            inbox.stop()


@pytest.fixture(params=["sqlite", "postgres"])
def stores(request):
    yield (made := Stores(postgres.shared() if request.param == "postgres" else None))
    made.close()


@pytest.fixture
def mailbox(monkeypatch):
    yield from _running(Mailbox(), monkeypatch)


@pytest.fixture
def samples():
    path = REPOSITORY.parent / "shared" / "samples"
    if not path.is_dir():
        pytest.skip("there is no ../shared/samples beside this clone")
    return path
