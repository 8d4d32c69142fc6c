"""How a preloaded interpreter ends. Taking the imports apart would be half of a short candidate's
time, so it does only what the candidate could observe."""

import _weakref
import atexit
import builtins
import gc
import sys
from _thread import _count as count_threads
from atexit import _ncallbacks as count_callbacks
from gc import collect, get_objects, unfreeze
from os import _exit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The candidate may replace any function, and none of its code must be run from here.
globals()["__builtins__"] = dict(vars(builtins))
classes_of, names_of = vars(type)["__mro__"].__get__, vars(type)["__dict__"].__get__

WITH_C_EXIT_HANDLERS = 0x68750000  # in the status of _exit(), as freeze.c has it


def has_finalizer(kind: type) -> bool:
    """A proxy does not tell whether it has a callback."""
    if kind is _weakref.ProxyType or kind is _weakref.CallableProxyType:
        return True
    return kind is not Exit and any("__del__" in names_of(each) for each in classes_of(kind))


def has_callback(value: "Any") -> bool:
    """The interpreter's own are built in."""
    callback = value.__callback__ if issubclass(type(value), _weakref.ref) else None
    return callback is not None and type(callback) is not type(len)


def may_act_when_freed(objects: "list[object]") -> bool:
    kinds = {id(kind): kind for kind in map(type, objects)}
    return any(map(has_finalizer, kinds.values())) or any(map(has_callback, objects))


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
        self.comes_last = not count_callbacks()
        atexit.register(self.after_the_callbacks)

    def prepare(self) -> None:
        """Modules that outlive the last collection are emptied from the newest to the oldest."""
        file = sys.modules["_io"]._IOBase
        self.files = [_weakref.ref(o) for o in get_objects() if issubclass(type(o), file)]
        self.module_count = len(sys.modules)
        sys.modules["gc"] = sys.modules.pop("gc")
        vars(gc)["_exit"] = Exit(self)

    def before_the_program(self, is_script: bool) -> None:
        """After a script, the interpreter flushes the streams in another order."""
        self.streams = dict(sorted(self.streams.items(), reverse=not is_script))
        self.witness: list[None] = []  # goes out of the collector's sight if the program freezes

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
        if count_callbacks() == 1 and "threading" not in sys.modules:
            self.after_the_callbacks()

    def after_the_callbacks(self) -> None:
        """The interpreter flushes the streams next, and changes the status if that fails."""
        for name, original in self.streams.items():
            if vars(sys).get(name) is not original:
                self.status = None
        if self.status is None or not self.comes_last or count_threads() or self.may_lose_work():
            return
        if self.has_only_known_types:
            self.exit_unless(must_go_on=False)
        elif len(sys.modules) == self.module_count and "__main__" in sys.modules:
            del sys.modules["__main__"]
            collect()  # for what C frees
            self.exit_unless(any(map(may_hold_what_c_frees, get_objects())))

    def may_lose_work(self) -> bool:
        objects = get_objects()
        return id(self.witness) not in map(id, objects) or may_act_when_freed(objects)

    def exit_unless(self, must_go_on: bool) -> None:
        if self.status is not None and not must_go_on and self.flush():
            _exit(self.status | (0 if self.has_only_known_types else WITH_C_EXIT_HANDLERS))

    def flush(self) -> bool:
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
        objects = get_objects()
        self.ending.exit_unless(
            may_act_when_freed(objects) or any(map(may_hold_what_c_frees, objects))
        )
        del objects
        self.imports.clear()
        self.finders.clear()
        unfreeze()
        collect()
