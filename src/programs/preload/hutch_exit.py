"""How a preloaded interpreter ends. Taking the imports apart would be half of a short candidate's
time, so it does only what the candidate could observe."""

import _thread
import _weakref
import atexit
import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

WITH_C_EXIT_HANDLERS = 0x68750000  # in the status of os._exit(), as freeze.c has it


def may_act_when_freed(value: object) -> bool:
    """The interpreter's own callbacks are built in."""
    if issubclass(type(value), _weakref.ref):
        callback = value.__callback__  # type: ignore[attr-defined]
        return callback is not None and type(callback) is not type(len)
    return type(value) is not Exit and hasattr(type(value), "__del__")


def may_hold_what_c_frees(value: object) -> bool:
    """Such as a database, which the collector may not know of: a namespace that is not emptied."""
    return type(value) is dict and "__builtins__" in value and value.get("__name__", "") is not None


class Ending:
    """Made before the imports, so that `atexit` calls it after all that they register."""

    status: "int | None" = None  # that the interpreter will exit with, where that is certain
    has_only_known_types = False  # none buffers in C, or acts when freed but by __del__

    def __init__(self) -> None:
        self.streams: dict[str, Any] = {"stderr": sys.stderr, "stdout": sys.stdout}
        self.files: list[_weakref.ReferenceType[Any]] = []
        self.comes_last = not atexit._ncallbacks()
        atexit.register(self.after_the_callbacks)

    def prepare(self) -> None:
        """Modules that outlive the last collection are emptied from the newest to the oldest."""
        file = sys.modules["_io"]._IOBase
        self.files = [_weakref.ref(o) for o in gc.get_objects() if issubclass(type(o), file)]
        self.module_count = len(sys.modules)
        sys.modules["gc"] = sys.modules.pop("gc")
        vars(gc)["_exit"] = Exit(self)

    def note(self, code: object) -> None:
        """As the interpreter reads a SystemExit. An odd number is left to it."""
        if not isinstance(code, int):
            self.status = 0 if code is None else 1
        elif 0 <= code <= 255:
            self.status = int(code)

    def note_import(self, module: str) -> None:
        self.has_only_known_types = False

    def after_the_program(self) -> None:
        """On its way to `atexit` the interpreter would free the template's syntax tree."""
        self.note(0)
        if atexit._ncallbacks() == 1 and "threading" not in sys.modules:
            self.after_the_callbacks()

    def after_the_callbacks(self) -> None:
        """The interpreter flushes the streams next, and changes the status if that fails."""
        for name, original in self.streams.items():
            if original.closed or getattr(sys, name, None) is not original:
                self.status = None
        if self.status is None or not self.comes_last or _thread._count():
            return
        if any(map(may_act_when_freed, gc.get_objects())):
            return
        if self.has_only_known_types:
            self.exit_unless(must_go_on=False)
        elif len(sys.modules) == self.module_count and "__main__" in sys.modules:
            del sys.modules["__main__"]
            gc.collect()  # for what C frees
            self.exit_unless(any(map(may_hold_what_c_frees, gc.get_objects())))

    def exit_unless(self, must_go_on: bool) -> None:
        if self.status is not None and not must_go_on and self.flush():
            os._exit(self.status | (0 if self.has_only_known_types else WITH_C_EXIT_HANDLERS))

    def flush(self) -> bool:
        """The standard streams first, as the interpreter has it."""
        try:
            for file in (*self.streams.values(), *(reference() for reference in self.files)):
                if file and not file.closed:
                    file.flush()
        except Exception:
            return False
        return True


class Exit:
    """The second chance. The interpreter drops this once it has freed the candidate's modules."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending
        self.imports = list(sys.modules.values())
        self.finders = sys.meta_path  # one holds imports, and the interpreter keeps the list

    def __del__(self) -> None:
        """The collector lists only what the candidate made, and an import still holds."""
        self.ending.exit_unless(
            any(may_act_when_freed(o) or may_hold_what_c_frees(o) for o in gc.get_objects())
        )
        self.imports.clear()
        self.finders.clear()
        gc.unfreeze()
        gc.collect()
