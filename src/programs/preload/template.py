"""Runs in the template's cell, as `python FLAGS template.py MODULE...`. It imports the modules and
has itself frozen. What follows the freeze runs in each candidate's cell, and does what the
interpreter would have done with that command line. Where it cannot, it starts a fresh one."""

import sys

STARTUP = set(sys.modules)
OWN_FOLDER = __file__.rpartition("/")[0]
ADDS_FOLDER = sys.path[:1] == [OWN_FOLDER]  # not so under -I or -P
sys.path[:ADDS_FOLDER] = [OWN_FOLDER]

import gc  # noqa: E402
import os  # noqa: E402

from hutch_exit import Ending  # noqa: E402
from hutch_unseen import Unseen, shadows, top_names  # noqa: E402

OWN_MODULES = [sys.modules.pop(name) for name in ("hutch_exit", "hutch_unseen")]
sys.path_importer_cache.pop(sys.path.pop(0))

SIGUSR2 = 12
MOST_GAPS = 20_000
FILE_SYSTEM_CODEC = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
FOR_THE_TEMPLATE = ("LD_PRELOAD=", "GLIBC_TUNABLES=", "HUTCH_PRELOAD_CODE=")
UNASKED = "--unasked"  # before the modules, as control/preload.c has it


def stamp(folder: str) -> "int | None":
    return os.stat(folder).st_mtime_ns if os.access(folder, os.F_OK) else None


def missing_path_entries() -> "list[str]":
    """`site` leaves out what a .pth file names and is not there: an editable install, for one."""
    entries = []
    for folder in filter(os.path.isdir, sys.path):
        for name in os.listdir(folder):
            path = os.path.join(folder, name)
            if name.endswith(".pth") and os.access(path, os.R_OK) and os.path.isfile(path):
                with open(path, "rb") as file:
                    lines = os.fsdecode(file.read()).splitlines()
                paths = (line for line in lines if not line.startswith(("#", "import ")))
                entries += [os.path.join(folder, line.rstrip()) for line in paths]
    return [entry for entry in entries if not os.path.exists(entry)]


def import_all(modules: "list[str]") -> None:
    """One that ends in "?" may be missing."""
    for name in modules:
        try:
            __import__(name.rstrip("?"))
        except ImportError:
            if not name.endswith("?"):
                raise
    if len(os.listdir("/proc/self/fd")) > 4:
        sys.exit("an import left a file open")
    sys.stdout.flush()
    sys.stderr.flush()


def name_the_sources(modules: "list[object]") -> None:
    """The freezer notes each file that is opened, and one with bytecode beside it was not."""
    for module in modules:
        if not issubclass(type(module), type(sys)):
            continue
        path = object.__getattribute__(module, "__dict__").get("__file__")  # or a lazy one loads
        if isinstance(path, str) and path.endswith(".py") and os.access(path, os.R_OK):
            os.close(os.open(path, os.O_RDONLY))


def fill_the_gaps() -> "list[object]":
    """Python puts a new object where an old one was freed, and so the first thousand would each
    have a page of the image copied. Once the gaps of each size are full, they lie side by side."""
    fillers: list[object] = [None]
    for size in range(48, 513, 16):
        in_a_row = 0
        for _ in range(MOST_GAPS):
            fillers.append(bytes(size - 34))
            in_a_row = in_a_row + 1 if id(fillers[-1]) - id(fillers[-2]) == size else 0
            if in_a_row == 12:
                break
    return fillers


def freeze() -> object:
    """From a child, so that libraries stop their threads as they do for any fork. The collector
    would touch each page, and so have it copied for every candidate."""
    if child := os.fork():
        os._exit(1 if os.waitpid(child, 0)[1] else 0)
    gc.collect()
    fillers = fill_the_gaps()
    gc.freeze()
    os.kill(os.getpid(), SIGUSR2)
    return fillers


def own_strings(name: str) -> "list[str]":
    file, text = os.open(f"/proc/self/{name}", os.O_RDONLY), b""
    while more := os.read(file, 4096 + len(text)):
        text += more
    os.close(file)
    return text.decode(*FILE_SYSTEM_CODEC).split("\0")[:-1]


def as_variables(lines: "list[str]") -> "dict[str, str]":
    return dict(line.split("=", 1) for line in lines)


def take_over_variables(lines_before: "list[str]", lines_now: "list[str]") -> None:
    """Those that an import set stay."""
    if lines_now == lines_before:
        return
    before, now = as_variables(lines_before), as_variables(lines_now)
    for name in before.keys() - now.keys():
        os.environ.pop(name, None)
    os.environ.update({name: value for name, value in now.items() if before.get(name) != value})


def imports_would_differ(first: str) -> bool:
    """The template saw neither the workspace nor later installations."""
    for folder, then in STAMPS.items():
        if folder.startswith(TEMPLATE_FOLDER):  # a relative path, which means another one now
            return True
        if stamp(folder) != then:
            sys.path_importer_cache.pop(folder, None)
            if then or shadows(folder, SOUGHT):
                return True
    return bool(ADDS_FOLDER and IMPORTED and shadows(first, IMPORTED))


def hide_own_frames() -> None:
    """The interpreter still reports the exception and chooses the exit code."""
    hook = sys.excepthook

    def report(kind: "type[BaseException]", error: BaseException, _: object) -> None:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        sys.excepthook = hook
        hook(kind, error.with_traceback(frames), frames)
        if not isinstance(error, KeyboardInterrupt):
            END.note(1)

    sys.excepthook = report


def leave_out_own_depth() -> None:
    """This module's frame, and before Python 3.12 its exec(), count towards the recursion limit."""
    own = 1 if sys.version_info >= (3, 12) else 2
    get_limit, set_limit = sys.getrecursionlimit, sys.setrecursionlimit
    vars(sys).update(
        getrecursionlimit=lambda: get_limit() - own,
        setrecursionlimit=lambda n: set_limit(n + own if 0 < n < 2**31 - own else n),
    )
    set_limit(get_limit() + own)


def main_names() -> "dict[str, object]":
    """Held by no name here, so that they are freed at exit."""
    return vars(sys.modules["__main__"])


def first_folder(word: str) -> str:
    if word in ("-c", "-m"):
        return "" if word == "-c" else os.getcwd()
    return os.path.dirname(os.path.realpath(word))


def is_source(word: str) -> bool:
    if word in ("-c", "-m"):
        return True
    return os.path.isfile(word) and (word.endswith(".py") or starts_as_a_script(word))


def starts_as_a_script(path: str) -> bool:
    """A zip file may start as one too."""
    with open(path, "rb") as file:
        return file.read(2) == b"#!" and b"\0" not in file.read()


def compile_command(text: str) -> object:
    return compile(text, "<string>", "exec", dont_inherit=True)


def load(words: "list[str]", main: "dict[str, object]") -> object:
    """The code that `words` name, with sys.argv and `main` made ready for it."""
    if words[0] == "-m":
        sys.argv = ["-m", *words[2:]]
        return None
    if words[0] == "-c":
        sys.argv = ["-c", *words[2:]]
        main["__loader__"] = sys.modules["builtins"].__loader__
        return COMPILED.get(words[1]) or compile_command(words[1])
    sys.argv = words
    path = os.path.join(os.getcwd(), words[0]) if sys.version_info >= (3, 9) else words[0]
    main.update(__file__=path, __cached__=None)
    main["__loader__"] = type(globals()["__loader__"])("__main__", path)
    with open(path, "rb") as script:
        return compile(script.read(), path, "exec", dont_inherit=True)


TEMPLATE_FOLDER = os.getcwd()
FLAGS = own_strings("cmdline").index(__file__)
VARIABLES = [line for line in own_strings("environ") if not line.startswith(FOR_THE_TEMPLATE)]
STAMPS = {folder: stamp(folder) for folder in sys.path}
MISSING = missing_path_entries()
AHEAD = os.environ.get("HUTCH_PRELOAD_CODE", "")
COMPILED = {AHEAD: compile_command(AHEAD)}  # the first compile() also sets up a hundred types
END = Ending()
if sys.argv[1:2] == [UNASKED]:
    MODULES = Unseen(lambda: import_all(sys.argv[2:]), END.note_import).modules.copy()
    MODULES.update(sys.modules)
    END.has_only_known_types = True
else:
    import_all(sys.argv[1:])
    MODULES = dict(sys.modules)
SOUGHT = top_names({*MODULES, "sitecustomize", "usercustomize"})
IMPORTED = top_names(set(sys.modules) - STARTUP).difference(sys.builtin_module_names)
SEEDS = [vars(MODULES[n])["seed"] for n in ("random", "numpy.random", "torch") if n in MODULES]
name_the_sources([*MODULES.values()])
del MODULES
leave_out_own_depth()
END.prepare()
take_over_variables(own_strings("environ"), VARIABLES)
FILLERS = freeze()

take_over_variables(VARIABLES, own_strings("environ"))
COMMAND = own_strings("cmdline")
WORDS = COMMAND[FLAGS:]
FIRST = first_folder(WORDS[0])
if not is_source(WORDS[0]) or any(map(os.path.exists, MISSING)) or imports_would_differ(FIRST):
    os.execve(sys.executable, COMMAND, as_variables(own_strings("environ")))

for seed in SEEDS:
    seed()
sys.orig_argv = COMMAND
sys.path[:0] = [FIRST] if ADDS_FOLDER else []
TEMPLATE = sys.modules.pop("__main__")  # kept, or its names would be cleared
sys.modules["__main__"] = type(sys)("__main__")
main_names().update(__annotations__={}, __builtins__=sys.modules["builtins"])
END.before_the_program(is_script=WORDS[0] not in ("-c", "-m"))
try:
    if CODE := load(WORDS, main_names()):
        exec(CODE, main_names())  # type: ignore[arg-type]
    else:
        __import__("runpy")._run_module_as_main(WORDS[1])
except SystemExit as request:
    END.note(request.code)
    raise
except BaseException:
    hide_own_frames()
    raise
END.after_the_program()
