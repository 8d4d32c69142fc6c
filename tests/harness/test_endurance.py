"""`hutch serve` over a long life."""

import os

import pytest

import hutch
from support.clients import operator_env
from support.decoy import children
from support.files import wait_until
from support.running import descendants, status_of

RUNS = 20_000


def holdings(client):
    """Of the dispatcher, and of the process that starts supervisors."""
    wait_until(lambda: len(descendants(client.pid)) == 1)
    pids = [client.pid, *children(client.pid)]
    descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)
    return descriptors, sum(int(status_of(pid)["RssAnon"][0]) for pid in pids)


def work(client, runs):
    tasks = ({"id": n, "command": ["/bin/true"]} for n in range(runs))
    results = hutch.map(tasks, client=client)
    assert [(each.id, each.exit_code) for each in results] == [(n, 0) for n in range(runs)]
    for _ in range(runs // 100):
        with hutch.Episode(client=client, command=["/bin/true"]) as episode:
            episode.exec(["/bin/true"])
        hutch.submit(["/bin/true"], client=client).cancel()
        hutch.policy.check([{"tool": "t", "effect": "allow"}], "t", {}, client=client)


@pytest.mark.timeout(600)
def test_serve_does_not_grow_over_20000_runs(tmp_path, monkeypatch):
    for name, value in operator_env(tmp_path).items():
        monkeypatch.setenv(name, value)
    with hutch.Client() as client:
        work(client, 500)
        descriptors, kilobytes = holdings(client)
        work(client, RUNS)
        descriptors_after, kilobytes_after = holdings(client)
    (tmp_path / "state/hutch/ledger.jsonl").unlink()
    assert descriptors_after == descriptors
    assert kilobytes_after - kilobytes < 256  # less than one smallest allocation for each run
