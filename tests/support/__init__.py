"""What the tests share. None of it needs pytest."""

from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
BUILD = PROJECT / "build"
HUTCH = BUILD / "hutch"
PROBE = BUILD / "tests" / "probe" / "probe"
