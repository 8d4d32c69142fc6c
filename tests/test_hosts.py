"""Hosts that lack something: `run` refuses with the cause, and `doctor` gives the cure. Each is
made by namespaces inside the decoy host."""

import json

import pytest

from support import HUTCH, IN_VM, PROBE

TRIAL = f"{HUTCH} run -- {PROBE} nap 0"
NO_GVISOR = {"gvisor": {"runsc": "/nonexistent"}}


@pytest.fixture(autouse=True)
def _no_slow_trials(hutch):
    hutch.configure(**NO_GVISOR)


def findings(done):
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ready"] else 1), done.stderr
    assert all((check["cure"] is None) == (check["status"] == "ok") for check in report["checks"])
    return {check["name"]: check for check in report["checks"]}


def on_host(decoy, change, command):
    """Runs `command` without capabilities, in namespaces on which `change` has acted with them."""
    drop = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
    enter = ["unshare", "--mount"]
    if not decoy.root:
        enter += ["--map-current-user", "--keep-caps"]
    script = f'{change}; exec "$@" {command}'
    return decoy.run([*enter, "sh", "-ec", script, "sh", *([] if decoy.root else drop)])


def assert_refused(decoy, change, cause, check, cure):
    done = on_host(decoy, change, TRIAL)
    assert (done.returncode, done.stdout) == (125, ""), done
    assert cause in done.stderr
    found = findings(on_host(decoy, change, f"{HUTCH} doctor --json"))
    assert (found[check]["status"], found["cell"]["status"]) == ("missing", "missing")
    assert cure in found[check]["cure"]


@pytest.mark.vm
@pytest.mark.delegated
def test_doctor_builds_a_cell_and_says_what_run_will_do(hutch):
    found = findings(hutch.call("doctor", "--json"))
    assert any("destr" in json.dumps(line) for line in hutch.ledger())
    limits_by = hutch.run([PROBE, "nap", 0]).counters["limits_by"]
    assert found["limits"]["detail"].startswith(f"by {limits_by}")
    assert found["limits"]["status"] == {"cgroup": "ok", "watchdog": "limited"}[limits_by]
    for name in [
        "user_namespaces",
        "apparmor",
        "proc",
        "landlock",
        "seccomp",
        "cell",
        "git",
        "wasm",
    ]:
        assert found[name]["status"] == "ok", found[name]
    if IN_VM:
        assert found["landlock"]["detail"] == "ABI 2"
        assert ("overlay, for" if hutch.decoy.root else "copied") in found["workspace"]["detail"]
    assert hutch.decoy.cgroups_left() == []


@pytest.mark.one_user
def test_doctor_speaks_to_people_and_shows_no_control_bytes(hutch):
    done = hutch.call("doctor", "--ledger", "/nowhere/\x1b[2J/ledger")
    assert done.returncode == 1
    assert "ledger" in next(line for line in done.stdout.splitlines() if line.startswith("missing"))
    assert "cure: " in done.stdout
    assert "\x1b" not in done.stdout
    assert done.stdout.endswith("cannot run cells here yet.\n")


@pytest.mark.one_user
def test_without_git_cells_still_run(decoy):
    hide = "for git in /usr/bin/git /usr/local/bin/git; do "
    hide += "[ ! -e $git ] || mount --bind /dev/null $git; done"
    found = findings(on_host(decoy, hide, f"{HUTCH} doctor --json"))
    assert (found["git"]["status"], found["cell"]["status"]) == ("limited", "ok")


def test_with_no_cgroup_to_write_the_watchdog_holds_unless_forbidden(hutch):
    hide = "mount -t tmpfs -o ro none /sys/fs/cgroup"
    done = on_host(hutch.decoy, hide, f"{HUTCH} run --memory 32M -- {PROBE} memory 128")
    counters = json.loads(done.stdout)["resource_counters"]
    assert (counters["outcome"], counters["limits_by"]) == ("memory", "watchdog")
    hutch.configure(require_cgroup=True, **NO_GVISOR)
    assert_refused(hutch.decoy, hide, "require_cgroup", "limits", "")


@pytest.mark.unprivileged
def test_user_namespaces_off(decoy):
    change = "echo 0 >/proc/sys/user/max_user_namespaces"
    assert_refused(decoy, change, "max_user_namespaces", "user_namespaces", "max_user_namespaces=")


@pytest.mark.vm
@pytest.mark.unprivileged
def test_a_masked_proc_is_refused(decoy):
    change = "mount --bind /dev/null /proc/uptime"
    assert_refused(decoy, change, "masked", "proc", "systempaths=unconfined")


@pytest.mark.unprivileged
def test_apparmor_that_allows_namespaces_and_refuses_mounts(decoy):
    """Landlock stands in for it: under any ruleset, namespaces can be made and mounts cannot."""
    change = (
        "mount -t tmpfs none /proc/sys/kernel; "
        "echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; "
        f'set -- "$@" {PROBE} without-mounts'
    )
    assert_refused(decoy, change, "AppArmor", "apparmor", f"profile hutch {HUTCH} ")
