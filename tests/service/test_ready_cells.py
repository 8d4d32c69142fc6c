"""Cells that `serve` builds ahead: each is used once, and none shows what is no longer so."""

import pytest

from support.files import wait_until
from support.ready import KEPT, await_cells, cells, output, warm
from support.serve import Serve, outcome


@pytest.fixture(autouse=True)
def kept(hutch):
    hutch.configure(**KEPT)


@pytest.fixture
def serve(decoy, kept):
    return Serve(decoy)


def test_a_ready_cell_runs_one_task_and_is_not_granted_before(serve, hutch):
    task = {"command": ["sh", "-c", "ls; echo trace > left"], "release": ["stdout"]}
    ready = warm(serve, task)
    assert sum(line["event"] == "manifest" for line in hutch.ledger()) == 2

    waiting = serve.send("run", task={"command": ["sh", "-c", "sleep 30"]})
    wait_until(lambda: serve.processes("sleep"))
    assert cells(serve) == ready  # so it is one of those that holds the sleep
    serve.ask("cancel", request=waiting)
    serve.reply(waiting)
    wait_until(lambda: len(ready & cells(serve)) == 1)
    assert [output(serve, task) for _ in range(4)] == [""] * 4


@pytest.mark.one_user
def test_execute_takes_a_ready_cell_only_when_it_is_contained(serve):
    def tier(sandbox):
        result = serve.ask("execute", task={"command": ["true"]}, sandbox=sandbox)
        return result["evidence"]["resource_counters"]["tier"]

    assert tier(None) == tier("24") == "container"
    ready = await_cells(serve, 2)
    assert tier("uncontained") == "uncontained"
    assert cells(serve) == ready
    assert tier(None) == "container"
    wait_until(lambda: len(ready & cells(serve)) == 1)


def test_ready_cells_go_when_no_task_comes(hutch, decoy):
    hutch.configure(keep_ready=1)
    serve = Serve(decoy)

    def builds_ahead():
        serve.ask("run", task={"command": ["true"]})
        return cells(serve)

    wait_until(builds_ahead)
    wait_until(lambda: not cells(serve) and not decoy.cgroups_left())


def test_a_task_of_another_shape_gets_its_own_limits_and_view(decoy):
    first = decoy.tree("first", {"private": ""})
    serve = Serve(decoy)
    task = {"command": ["sh", "-c", "ls; df -k --output=size /tmp"], "release": ["stdout"]}
    warm(serve, task | {"workspace": str(first)})
    assert output(serve, task | {"disk": "1M"}).split() == ["1K-blocks", "1024"]


@pytest.mark.parametrize("copied", [False, True])
def test_a_ready_cell_never_shows_a_stale_workspace(hutch, decoy, copied):
    hutch.configure(**KEPT, always_copy=copied)
    repo = decoy.tree("repo", {"deep/file": "first"})
    serve = Serve(decoy)
    task = {"command": ["cat", "deep/file"], "workspace": str(repo), "release": ["stdout"]}

    def settle():
        for _ in range(3):
            serve.ask("run", task=task)
        if not copied:
            await_cells(serve, 2)

    settle()
    (repo / "deep/file").write_text("edited")
    assert output(serve, task) == "edited"
    settle()
    repo.rename(repo.with_name("old"))
    decoy.tree("repo", {"deep/file": "replaced"})
    assert output(serve, task) == "replaced"


def test_nor_a_stale_one_that_lies_deep_in_another_grant(decoy):
    outer = decoy.tree("outer", {"middle/repo/file": "first"})
    repo = outer / "middle/repo"
    task = {"command": ["cat", "file"], "workspace": repo, "write": [outer], "release": ["stdout"]}
    serve = Serve(decoy)
    warm(serve, task)
    repo.rename(repo.with_name("old"))
    decoy.tree("outer", {"middle/repo/file": "replaced"})
    assert output(serve, task) == "replaced"


def test_a_ready_cell_does_not_outlive_a_change_of_config(hutch, decoy):
    repo = decoy.tree("repo", {"file": ""})
    serve = Serve(decoy)
    command = ["df", "-k", "--output=size", "/tmp"]
    task = {"command": command, "workspace": str(repo), "release": ["stdout"]}
    warm(serve, task)
    hutch.configure(**KEPT, protected=[str(repo / "file")])
    assert serve.failure("run", task=task)["kind"] == "refused"
    hutch.configure(**KEPT, ceiling={"workspace": str(repo), "disk": "1M", "release": ["stdout"]})
    warm(serve, task)
    hutch.configure(**KEPT, ceiling={"workspace": str(repo), "disk": "16M", "release": ["stdout"]})
    assert output(serve, task).split()[-1] == "16384"


def test_a_ready_cell_takes_files_a_patch_and_its_own_wall_time(serve):
    warm(serve, {"command": ["sh", "-c", ":"]})
    result = serve.ask(
        "run",
        task={
            "command": ["sh", "-c", "cat file; sleep 30"],
            "files": {"file": "old\n"},
            "patch": "--- a/file\n+++ b/file\n@@ -1 +1 @@\n-old\n+new\n",
            "wall_time": 1,
            "release": ["stdout"],
        },
    )
    assert result["released"]["stdout"] == "new\n"
    assert result["evidence"]["resource_counters"]["outcome"] == "wall_time"


def test_shapes_that_take_turns_each_get_a_ready_cell_of_their_own(decoy, serve):
    tasks = {
        name: {
            "command": ["cat", "name"],
            "workspace": str(decoy.tree(name, {"name": name})),
            "release": ["stdout"],
        }
        for name in "abcdefgh"
    }
    for task in [*tasks.values()] * 2:
        serve.ask("run", task=task)
    for name, task in tasks.items():
        ready = await_cells(serve, len(tasks))
        assert output(serve, task) == name
        wait_until(lambda ready=ready: len(ready - cells(serve)) == 1)


@pytest.mark.one_user
def test_only_the_latest_shapes_keep_their_cells(serve):
    for size in range(1, 21):
        for _ in range(2):
            serve.ask("run", task={"command": ["true"], "disk": f"{size}M"})
    await_cells(serve, 2 * 16)


def test_a_result_comes_after_every_process_and_the_ledger_and_the_rest_follows(
    hutch, decoy, serve
):
    serve.ask("run", task={"command": ["sh", "-c", "sleep 30 & sleep 0.1"]})
    assert not serve.processes("sleep")
    assert hutch.ledger()[-1]["event"] == "destroyed"
    wait_until(lambda: len(serve.processes()) == 1 and not decoy.cgroups_left())  # the zygote


@pytest.mark.one_user
def test_a_teardown_that_fails_after_the_result_is_reported(decoy, serve):
    if not (decoy.root and decoy.cgroups):
        pytest.skip("only a cgroup can be left behind")
    running = serve.send("run", task={"command": ["sleep", "30"]})
    wait_until(lambda: serve.processes("sleep"))
    (decoy.cgroups_left()[0] / "in-the-way").mkdir()
    serve.ask("cancel", request=running)
    assert outcome(serve.reply(running)) == "cancelled"
    assert b"cannot remove the cgroup" in serve.process.communicate()[1]
