"""A cached module beside a native program, and a long one beside plain wasmtime and native code."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import wasmtime

from ..harness import CORES, HUTCH, Bench, Command, Row, Times

HELLO = '#include <stdio.h>\nint main(void) { puts("hello"); }\n'
SIEVE = """
#include <stdio.h>
#include <string.h>
static char composite[200000];
int main(void) {
    long long found = 0;
    for (int round = 0; round < 7000; round++) {
        memset(composite, 0, sizeof composite);
        for (int n = 2 + round % 2; n < (int)sizeof composite; n++)
            if (!composite[n] && ++found)
                for (int multiple = 2 * n; multiple < (int)sizeof composite; multiple += n)
                    composite[multiple] = 1;
    }
    printf("%lld\\n", found);
}
"""


def build(folder: Path, name: str) -> None:
    common = ["clang", "-O2", "-Wl,--strip-debug", f"{name}.c", "-o"]
    subprocess.run([*common, name], cwd=folder, check=True)
    subprocess.run([*common, f"{name}.wasm", "--target=wasm32-wasi"], cwd=folder, check=True)


def embedded(module: Path) -> float:
    """Seconds in wasmtime's Python embedding, with its default settings, after compiling."""
    store = wasmtime.Store()
    store.set_wasi(wasmtime.WasiConfig())
    linker = wasmtime.Linker(store.engine)
    linker.define_wasi()
    instance = linker.instantiate(store, wasmtime.Module.from_file(store.engine, module))
    main = instance.exports(store)["_start"]
    assert isinstance(main, wasmtime.Func)
    start = time.perf_counter()
    main(store)
    return time.perf_counter() - start


def measure(bench: Bench) -> Iterator[Row]:
    folder = bench.folder("workspace", {"hello.c": HELLO, "sieve.c": SIEVE})
    build(folder, "hello")
    build(folder, "sieve")

    def contained(program: str) -> Command:
        return [HUTCH, "run", "-w", folder, "--cpu", CORES, "--", program]

    starts = {"container": contained("./hello"), "cached module": contained("hello.wasm")}
    times = bench.interleave(starts, rounds=200)
    yield from (each.row() for each in times.values())
    yield times["cached module"].against(times["container"], at_most=1.5)
    yield bench.interleave({"C source": contained("hello.c")}, rounds=10)["C source"].row()

    bench.time(contained("sieve.wasm"))
    tier, plain, native = Times("wasm tier", []), Times("plain wasmtime", []), Times("native", [])
    for _ in range(5):
        tier.seconds.append(bench.time(contained("sieve.wasm")))
        plain.seconds.append(embedded(folder / "sieve.wasm"))
        native.seconds.append(bench.time([folder / "sieve"]))
    yield from (tier.row(), plain.row(), native.row())
    yield tier.against(plain, at_most=1.02)
    yield tier.against(native)
