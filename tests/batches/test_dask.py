import os
import signal

import pandas as pd
import pytest
from distributed import Client
from support.model_server import prompt_of, says

import notebook_agent as na

ROWS = pd.DataFrame({"n": range(30)})


@pytest.fixture
def client(server):
    server.otherwise = lambda request: says(prompt_of(request))._replace(delay=0.1)
    with Client(n_workers=2, threads_per_worker=2, processes=True, host="127.0.0.1", dashboard_address=None) as made:
        yield made


@pytest.fixture
def written():
    return []


@pytest.fixture
def pipeline(folder, written):
    folder.write("config.yaml", "modules: [doubling]\npipelines: []")
    folder.write(
        "doubling.py", "import notebook_agent as na\n@na.action(effect='pure')\ndef double(n): return {'twice': 2 * n}"
    )

    @na.action(effect="read")
    def locate():
        return {"reader": os.getpid()}

    @na.action
    def keep(n, reader):
        written.append((n, reader))

    steps = [{"name": name, "type": "deterministic", "action": name} for name in ("double", "locate", "keep")]
    steps.insert(2, {"name": "say", "type": "ai", "prompt": "say {{twice}}"})
    project = folder.load()
    project.define(pipelines=[{"name": "p", "steps": steps}], functions=[locate, keep])
    return project.pipeline("p")


def test_dask_gives_the_frame_that_threads_give(pipeline, client, written):
    spread = pipeline.map(ROWS.assign(key=ROWS["n"]), live=True, key="key", executor=client).frame
    assert len(written) == len(ROWS)
    assert os.getpid() not in {reader for _, reader in written}
    threads = pipeline.map(ROWS.assign(key=ROWS["n"] + 1000), live=True, key="key").frame
    assert set(threads["reader"]) == {os.getpid()}
    assert sorted(zip(spread["n"], spread["reader"], strict=True)) == sorted(written[: len(ROWS)])
    own = ["run_id", "reader", "key"]
    pd.testing.assert_frame_equal(spread.drop(columns=own), threads.drop(columns=own))
    assert spread["ai_output"].tolist() == [f"say {2 * n}" for n in ROWS["n"]]


def test_a_killed_worker_loses_no_row_and_repeats_no_write(pipeline, client, server, written):
    doomed, answer = [next(iter(client.run(os.getpid).values()))], server.otherwise

    def killing(request):
        if len(written) >= 10 and doomed:
            os.kill(doomed.pop(), signal.SIGKILL)
        return answer(request)

    server.otherwise = killing
    assert set(pipeline.map(ROWS, live=True, key="n", executor=client).frame["status"]) == {"completed"}
    assert (doomed, sorted(n for n, _ in written)) == ([], ROWS["n"].tolist())


def test_a_function_from_a_cell_runs_on_a_worker(folder, server):
    folder.notebook(
        "%load_ext notebook_agent\nimport os, pandas as pd, notebook_agent as na\nfrom distributed import Client",
        "FACTOR = 3\n@na.action(effect='pure')\ndef scale(n): return {'scaled': n * FACTOR, 'pid': os.getpid()}",
        "%%pipeline define p\nsteps: [{name: a, type: deterministic, action: scale}]",
        """
        with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
            batch = na.load().pipeline("p").map(pd.DataFrame({"n": [2]}), live=True, key="n", executor=client)
        data = na.load().open(batch.frame["run_id"][0]).result
        assert data["scaled"] == 6 and data["pid"] != os.getpid()
        """,
    )
    assert (ran := folder.papermill()).code == 0, ran.output
