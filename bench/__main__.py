"""`python -m bench [MEASURE...]` prints a table, and fails if a target was missed."""

import argparse
import importlib
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

from . import measures
from .harness import Bench


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(measures.__path__)]
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("measures", nargs="*", help=f"any of: {', '.join(known)} (default: all)")
    chosen = parser.parse_args().measures or known
    if unknown := set(chosen) - set(known):
        parser.error(f"no such measure: {', '.join(unknown)} (there are: {', '.join(known)})")

    host, user = os.uname(), "root" if os.getuid() == 0 else "unprivileged"
    print(f"Linux {host.release}, {host.machine}, {len(os.sched_getaffinity(0))} cores, {user}")
    missed = 0
    for name in chosen:
        module = importlib.import_module(f"{measures.__name__}.{name}")
        print(f"\n{name}: {module.__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="hutch-bench-") as scratch:
            for row in module.measure(Bench(Path(scratch))):
                print(f"  {row}", flush=True)
                missed += row.met is False
    return 1 if missed else 0


sys.exit(main())
