"""The supervisor's peak resident memory while a candidate writes a gigabyte."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from ..harness import HUTCH, Bench, Row

TARGET_MIB = 8


def measure(bench: Bench) -> Iterator[Row]:
    options = ["--release", "stdout", "--out", str(bench.folder("out"))]
    command = [str(HUTCH), "run", *options, "--", "head", "-c", "1G", "/dev/zero"]
    pid, peak_mib = bench.start(command), 0.0
    # wait4() would count the candidate, and this interpreter from before the exec.
    while found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
        peak_mib = int(found[1]) / 1024
        time.sleep(0.0005)
    bench.finish(pid, command)
    text = f"{peak_mib:7.2f} MiB target under {TARGET_MIB}"
    yield Row("supervisor", text, 0 < peak_mib < TARGET_MIB)
