"""Standard modules that were preloaded though nobody asked for them. Each stays out of sight until
the candidate imports it, and then comes with just those that it would have imported."""

import builtins
import os
import sys
from os import F_OK, access, listdir
from sys import _getframe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The candidate may replace any function, and none of its code must be run from here.
globals()["__builtins__"] = dict(vars(builtins))


def shadows(folder: str, tops: "set[str]") -> bool:
    """Whether an entry of sys.path may have a module of one of those names. An archive may."""
    try:
        names = listdir(folder or ".")
    except OSError as error:
        return isinstance(error, NotADirectoryError)
    return any(
        name.endswith((".py", ".pyc", ".so")) or access(f"{folder or '.'}/{name}/", F_OK)
        for name in names
        if name.partition(".")[0] in tops
    )


def top_names(modules: "set[str]") -> "set[str]":
    return {module.partition(".")[0] for module in modules}


def imports_made_by(action: "Callable[[], None]") -> "dict[str, set[str]]":
    """What each module asked for meanwhile. Not every name is a module's."""
    asked: dict[str, set[str]] = {}
    original = builtins.__import__

    def note(
        name: str,
        globals: "Any" = None,
        locals: "Any" = None,
        fromlist: "Sequence[str] | None" = (),
        level: int = 0,
    ) -> "ModuleType":
        module = original(name, globals, locals, fromlist or (), level)
        name = module.__name__ if level else name
        names = asked.setdefault((globals or {}).get("__name__", ""), set())
        names.update([name], (f"{name}.{member}" for member in fromlist or ()))
        return module

    builtins.__import__ = note
    action()
    builtins.__import__ = original
    return asked


class Unseen:
    """The first finder on sys.meta_path, and the loader of what it finds."""

    def __init__(
        self, action: "Callable[[], None]", on_other_import: "Callable[[str], None]"
    ) -> None:
        """Hides what `action` imports."""
        before = set(sys.modules)
        self.hidden: set[str] = set()
        loaded: set[str] = set()
        self.on_other_import: Callable[[str], None] = loaded.add
        sys.meta_path.insert(0, self)
        asked = imports_made_by(action)
        self.modules = {name: sys.modules[name] for name in sys.modules if name not in before}
        self.specs = {name: getattr(each, "__spec__", None) for name, each in self.modules.items()}
        self.hidden = set(self.modules)
        files = (getattr(module, "__file__", None) or "" for module in self.modules.values())
        self.folders = set(map(os.path.dirname, files)).intersection(sys.path)  # they came from
        self.on_other_import = on_other_import
        self.machinery = self.machinery_now()
        self.has_given_up = False
        self.unbound = set()  # from their packages
        for name in self.modules:
            package, _, member = name.rpartition(".")
            asked.setdefault(name, set()).add(package)
            if name not in loaded:  # its package put it there
                asked.setdefault(package, set()).add(name)
            elif package and vars(sys.modules[package]).pop(member, None):
                self.unbound.add(name)
        self.brings = {name: self.reached_from(name, asked) for name in self.modules}
        self.tops = {name: top_names(set(brought)) for name, brought in self.brings.items()}
        for name in self.modules:
            del sys.modules[name]

    def reached_from(self, first: str, asked: "dict[str, set[str]]") -> "list[str]":
        """Each package before what is in it."""
        reached = [first]
        for name in reached:
            reached += (asked[name] & self.hidden).difference(reached)
        return sorted(reached)

    def machinery_now(self) -> "list[int]":
        return list(map(id, [builtins.__import__, *sys.meta_path]))

    def may_load_otherwise(self, name: str) -> bool:
        """By a hook, or by what has been put in sys.modules, on sys.path or in a folder there."""
        if self.has_given_up or self.machinery_now() != self.machinery:
            return True
        if any(
            sys.modules.get(n, self.modules[n]) is not self.modules[n] for n in self.brings[name]
        ):
            return True
        last = max(map(sys.path.index, self.folders))  # a ValueError if one has been taken off
        return any(
            not isinstance(entry, str) or shadows(entry, self.tops[name])
            for entry in sys.path[:last]
            if entry not in self.folders
        )

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        """Whoever only asks where a module is, as `runpy` does, is told by the usual finders."""
        try:
            is_import = _getframe(2).f_code.co_name == "_find_and_load_unlocked"
            if is_import and name in self.hidden and not self.may_load_otherwise(name):
                return type(sys.__spec__)(name, self)  # type: ignore[arg-type]
        except (OSError, TypeError, ValueError):
            pass
        if name in self.hidden:
            self.has_given_up = True  # or one would come to see two modules of one name
        self.on_other_import(name)
        return None

    def create_module(self, spec: "ModuleSpec") -> "ModuleType":
        return self.modules[spec.name]

    def exec_module(self, module: "ModuleType") -> None:
        assert module.__spec__
        imported = module.__spec__.name
        module.__spec__ = self.specs[imported]
        for name in filter(self.hidden.__contains__, self.brings[imported]):
            sys.modules.setdefault(name, self.modules[name])
            package, _, member = name.rpartition(".")
            if name in self.unbound and package in sys.modules:
                setattr(sys.modules[package], member, self.modules[name])
            self.hidden.discard(name)
