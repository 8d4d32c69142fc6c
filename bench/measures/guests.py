"""A whole run of /bin/true in the tiers with a guest, and gVisor's beside plain `runsc do`."""

import json
import statistics
from collections.abc import Iterator

from ..harness import HUTCH, PROJECT, Bench, Command, Row, Times
from ..rivals import program

TRUE = ["/bin/true"]


def in_tier(bench: Bench, hostility: str) -> Command:
    options: Command = [
        "--config",
        PROJECT / "tests/guest/config.json",
        "--evidence",
        bench.scratch / "said",
    ]
    workspace = bench.folder("workspace", {"file": ""})
    return [HUTCH, "run", *options, "-w", workspace, "--hostility", hostility, "--", *TRUE]


def counters(bench: Bench) -> dict[str, int]:
    return dict(json.loads((bench.scratch / "said").read_text())["resource_counters"])


def gvisor(bench: Bench) -> Iterator[Row]:
    """Rootless, plain runsc uses its host's network, as hutch has it use the cell's."""
    runsc: Command = [program(bench, "runsc"), "--rootless", "--root", bench.folder("runsc")]
    commands: dict[str, Command] = {
        "gvisor": in_tier(bench, "hostile"),
        "runsc do": [*runsc, "do", *TRUE],
        "the same, no network": [*runsc, "--network=none", "do", *TRUE],
    }
    times = bench.interleave(commands, rounds=100)
    yield from (each.row() for each in times.values())
    yield times["gvisor"].against(times["runsc do"], at_most=1.1)
    yield Row("gvisor, peak memory", f"{counters(bench)['peak_memory_bytes'] / 2**20:7.0f} MiB")


def microvm(bench: Bench) -> Iterator[Row]:
    seconds, peaks = [], []
    for _ in range(5):
        seconds.append(bench.time(in_tier(bench, "arbitrary")))
        peaks.append(counters(bench)["peak_memory_bytes"] / 2**20)
    name = "microvm, emulated" if counters(bench)["emulated"] else "microvm, on KVM"
    yield Times(name, seconds).row()
    yield Row(f"{name}, peak memory", f"{statistics.median(peaks):7.0f} MiB")


def measure(bench: Bench) -> Iterator[Row]:
    yield from gvisor(bench)
    yield from microvm(bench)
