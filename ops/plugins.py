"""Imports the modules in which users declare ops of their own."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from .errors import InputError, quote


def load_plugins(plugins: Iterable[str] | None) -> None:
    """Import each module, given by its name or as the path of a `.py` file."""
    for plugin in plugins or ():
        path = Path(plugin).expanduser()
        is_file = path.suffix == ".py"
        # A console script, unlike `python -m`, does not look in the current folder by itself.
        folder = str(path.parent.resolve() if is_file else Path.cwd())
        if folder not in sys.path:
            sys.path.append(folder)
        try:
            module = importlib.import_module(path.stem if is_file else plugin)
        except Exception as error:
            problem = f"cannot load the plug-in {quote(plugin)}: {type(error).__name__}: {error}"
            raise InputError(problem) from error
        if is_file and Path(module.__file__ or "").resolve() != path.resolve():
            raise InputError(f"cannot load {quote(plugin)}: another module is called {path.stem}")
