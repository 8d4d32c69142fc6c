"""The programs in tests/wasi, each built when it is first needed."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

from . import PROJECT

SOURCES = PROJECT / "tests" / "wasi"
NATIVE = ["/usr/bin/cc", "-O1"]
C_FOR_WASI = ["/usr/bin/clang", "--target=wasm32-wasi", "-O1", "-Wl,--strip-debug"]
RUST_FOR_WASI = ["/usr/bin/rustc", "--target=wasm32-wasi", "-O", "-Cstrip=debuginfo"]
_folder = tempfile.TemporaryDirectory(prefix="hutch-wasi-")


def built(compiler: list[str], source: str) -> bytes:
    output = Path(_folder.name, hashlib.sha256(repr((compiler, source)).encode()).hexdigest())
    if not output.exists():
        subprocess.run([*compiler, str(SOURCES / source), "-o", str(output)], check=True)
    return output.read_bytes()
