"""An operator's environment in a scratch folder, for harmless candidates that need no decoy."""

from pathlib import Path

from . import HUTCH


def operator_env(folder: Path) -> dict[str, str]:
    return {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "HUTCH_PROGRAM": str(HUTCH),
        "XDG_CONFIG_HOME": str(folder / "config"),
        "XDG_STATE_HOME": str(folder / "state"),
        "XDG_CACHE_HOME": str(folder / "cache"),
    }
