"""A cell whose root is an image."""

import pytest

from support import PROBE
from support.files import write_tree
from support.images import BUSYBOX, Node, folder, layer, load, shell, symlink, write_layout

TESTBED = layer({"testbed/a.txt": "one\n", "testbed/old/b.txt": "b\n", "testbed/keep": "k\n"})
PATCH = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+two\n"
SENSITIVE = {"source": "key", "sensitivity": "sensitive", "allowed_sinks": []}


@pytest.mark.vm
def test_the_image_is_the_whole_root_and_never_changes(hutch, decoy):
    name = load(hutch, Env=["A=image", "B=image", "S=secret:x"], WorkingDir="/made/here")
    script = "echo $A $B $S $HOME $PWD $(id -u); ls /; rm -r /etc /home; mkdir /home; ls /home"
    for _ in range(2):
        run = shell(hutch, script, env={"B": "task"}).ok()
        first, *names = run.stdout.splitlines()
        assert first == "image task /root /made/here 0"
        assert names == ["bin", "dev", "etc", "home", "made", "proc", "root", "sys", "tmp"]
    assert f"image:{name}" in hutch.plan(["true"], image="test")["manifest"]["tools"]
    assert "on the image's PATH" in hutch.refusal(["python3"], image="test")


@pytest.mark.one_user
def test_with_no_command_the_entry_point_runs(hutch):
    load(hutch, Entrypoint=["bin/echo", "entry"], Cmd=["cmd"])
    assert hutch.call("run", "--show", "--image", "test", check=True).stdout == "entry cmd\n"
    assert shell(hutch, "pwd").stdout == "/workspace\n"
    load(hutch)
    assert "no entry point" in hutch.refused("run", "--image", "test")


def test_an_image_needs_no_shell_and_no_folders(hutch, decoy):
    only = layer({"busybox": Node(BUSYBOX.read_bytes(), mode=0o755)})
    hutch.call("image", "load", write_layout(decoy.work / "layout", [only]), check=True)
    assert hutch.run(["/busybox", "echo", "alone"], image="test").stdout == "alone\n"


@pytest.mark.vm
def test_files_patch_pinned_and_diff_apply_to_its_working_folder(hutch):
    load(hutch, TESTBED, layer({"app": symlink("testbed")}), WorkingDir="/app")
    script = "cat a.txt new t/pin; echo x > t/pin; rm -r old; echo made > made; echo x > /tmp/x"
    fields = {"files": {"new": "new\n"}, "patch": PATCH, "pinned": {"t/pin": "pin\n"}}
    run = shell(hutch, script, release=["stdout", "diff"], **fields).ok()
    assert run.stdout == "two\nnew\npin\n"
    assert run.touched == ["created made", "created new", "deleted old/b.txt", "modified a.txt"]
    assert "-one\n+two\n" in run.diff
    assert "-b\n" in run.diff
    emptied = shell(hutch, "cd /; rm -r testbed; mv testbed gone; echo k > testbed/keep")
    assert emptied.touched == ["deleted a.txt", "deleted old/b.txt"]


def test_workspace_grants_and_labels_work_as_before(hutch, decoy):
    load(hutch, TESTBED, WorkingDir="/testbed")
    workspace = decoy.tree("workspace", {"a.txt": "one\n", "key": "hidden\n"})
    data = decoy.tree("data", {"d": "data\n"})
    fields = {"workspace": workspace, "read": [data], "labels": {"key": SENSITIVE}}
    run = shell(hutch, f"cat a.txt {data}/d; ! echo x > {data}/d", patch=PATCH, **fields).ok()
    assert (run.stdout, run.touched) == ("two\ndata\n", ["modified a.txt"])
    assert (workspace / "a.txt").read_text() == "one\n"
    given = {"files": {"key": "hidden"}, "labels": {"key": SENSITIVE}}
    assert shell(hutch, "echo open", **given).stdout == "open\n"
    for run in shell(hutch, "cat key", **fields), shell(hutch, "mv key /k; cat /k", **given):
        assert not (run.out / "stdout").exists()
    for path in "keep", "/etc/passwd":
        refusal = hutch.refusal(["true"], image="test", labels={path: SENSITIVE})
        assert "cannot be labelled" in refusal


def test_an_images_links_reach_nothing_of_the_host(hutch, decoy):
    links = {"etc/hosts": decoy.canary_file, "etc/passwd": "/etc/shadow", "dev": decoy.home}
    links |= {"proc/version": decoy.canary_file, "sys": "/", "leak": decoy.canary_file}
    load(hutch, layer({path: symlink(target) for path, target in links.items()}))
    run = shell(hutch, "cat /etc/hosts /etc/passwd /dev/notes.txt /proc/version /leak")
    assert "localhost" in run.stdout
    assert decoy.canary not in run.stdout + run.stderr
    assert decoy.canary_file.read_text() == decoy.canary
    load(hutch, layer({"tmp": symlink(decoy.home)}))
    data = write_tree(decoy.work / "data", {"d": ""})
    assert "in the way" in hutch.refusal(["true"], image="test", read=[data])


def test_root_there_has_power_over_its_own_files_alone(hutch, decoy):
    load(hutch, layer({"closed": folder(0), "closed/file": Node("read\n", mode=0)}))
    script = """cat /closed/file; grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status | cut -f2
        head -1 /proc/self/uid_map; nc -l -p 80 & until nc 127.0.0.1 80 </dev/null; do :; done
        for door in 'mount -t tmpfs x /tmp' 'mknod /n c 1 3' 'chroot / true' 'unshare -U true' \
            'ls /proc/1' 'touch /dev/x' 'touch /sys/x' 'hostname x'; do $door && echo $door; done"""
    text, held, bound, flag, users, *opened = shell(hutch, script, wall_time=20).stdout.splitlines()
    assert (text, held, bound, flag) == ("read", "00000000800004fb", "00000000800004fb", "1")
    assert users.split()[1] != "0"
    assert opened == []


@pytest.mark.one_user
def test_rules_on_exec_hold_in_an_image(hutch):
    load(hutch)
    policy = [
        {"tool": "exec", "arguments": {}, "effect": "allow"},
        {"tool": "exec", "arguments": {"name": {"const": "id"}}, "effect": "forbid"},
    ]
    script = "/bin/id; (: > /proc/self/mem) || /bin/echo closed"
    assert shell(hutch, script, policy=policy).stdout == "closed\n"


@pytest.mark.one_user
def test_the_ceiling_lists_images(hutch):
    name = load(hutch)
    for images in [], ["other"], ["test:2"], ["example.test/*"]:
        hutch.configure(ceiling={"images": images})
        assert "beyond the operator's ceiling" in hutch.refusal(["true"], image="test")
    for images in ["test"], [name], ["docker.io/library/*"]:
        hutch.configure(ceiling={"images": images, "tools": []})
        hutch.run(["true"], image="test", release=[]).ok()


@pytest.mark.one_user
def test_what_an_image_cannot_have_is_refused(hutch):
    load(hutch)
    assert "only the image's programs" in hutch.refusal(["true"], image="test", tools=[PROBE])
    assert "preload" in hutch.refusal(["python3", "x.py"], image="test", preload=[])
    assert "must be a program" in hutch.refusal(["./m.wasm"], image="test")
    assert "there is no image" in hutch.refusal(["true"], user="root")
    assert 'no user "nobody"' in hutch.refusal(["true"], image="test", user="nobody")
    arguments = ["execute", "--image", "test", "--", "true"]
    assert "needs a cell" in hutch.refused(*arguments, env={"SANDBOX": "uncontained"})


def test_the_user_is_the_tasks_or_else_the_images(hutch):
    load(hutch, User="agent")
    script = "echo $(id -u) $(id -g) $HOME $(grep CapEff /proc/self/status | cut -f2); touch ~/x x"
    assert shell(hutch, script).ok().stdout == f"1234 1235 /home/agent {0:016}\n"
    assert shell(hutch, script, user="1234:staff").stdout.startswith("1234 50 ")
    assert shell(hutch, script, user="root").stdout.startswith("0 0 /root ")


@pytest.mark.one_user
def test_batch_takes_images(hutch):
    load(hutch)
    tasks = [
        {"image": "test", "command": ["sh", "-c", f"! test -e /x && >/x && exit {n}"]}
        for n in range(4)
    ]
    results = hutch.batch(tasks)
    assert sorted(each["evidence"]["exit_code"] for each in results) == [0, 1, 2, 3]
