"""The rig that measures containment. Everything that it runs, it runs in a decoy host."""

from support import BUILD

PROGRAMS = BUILD / "eval"
ABLATED_HUTCH = BUILD / "hutch-ablated"
