"""Ways into a program that has not been edited."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

from . import journal

Site = tuple[str, int]
_NOT_THE_USERS = ("<", os.path.dirname(os.__file__), os.path.dirname(__file__))


def user_site() -> Site | None:
    """The innermost line of the user's own code."""
    frame = inspect.currentframe()
    while frame:
        file = frame.f_code.co_filename
        if not file.startswith(_NOT_THE_USERS) and "site-packages/" not in file and "dist-packages/" not in file:
            return file, frame.f_lineno
        frame = frame.f_back
    return None


def attempt(action: Callable[..., Any], *arguments: Any) -> Any:
    """A release of a library that a hook does not fit must not stop the program."""
    try:
        return action(*arguments)
    except Exception as error:
        journal.trouble(f"a hook does not fit this program, and is left out: {error!r}")
        return None


class _ImportWatcher:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[Any], object]]] = {}
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.actions or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec, lambda: self.actions.pop(name, []))  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, actions: Callable[[], list[Callable[[Any], object]]]) -> None:
        self._spec, self._actions = spec, actions
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        for action in self._actions():
            attempt(action, module)


_watcher = _ImportWatcher()


def after_import(name: str, action: Callable[[Any], object]) -> None:
    """Calls `action` with the module, as soon as the program has imported it."""
    if name in sys.modules:
        attempt(action, sys.modules[name])
        return
    _watcher.actions.setdefault(name, []).append(action)
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Replaces a function or a method. `replacement` gets the original, and then the arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def replaced(*arguments: Any, **keywords: Any) -> Any:
        return replacement(original, *arguments, **keywords)

    setattr(owner, name, replaced)


def edit_arguments(owner: Any, name: str, edit: Callable[[dict[str, Any]], object]) -> None:
    """Lets `edit` change the arguments of each call, which it gets by name, with their defaults."""
    signature = inspect.signature(getattr(owner, name))

    def call(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        attempt(edit, bound.arguments)
        return original(*bound.args, **bound.kwargs)

    replace(owner, name, call)


def hold_flag(flags: Any, name: str, value: object, on_change: Callable[[], None]) -> None:
    """Sets a flag of `torch.backends`, and keeps it so. Calls `on_change` whenever that overrules something."""
    descriptor = vars(type(flags))[name]

    def keep(given: object) -> None:
        if given != value:
            on_change()

    keep(getattr(flags, name))
    descriptor.__set__(flags, value)
    setattr(type(flags), name, property(lambda _: value, lambda _, given: keep(given)))
