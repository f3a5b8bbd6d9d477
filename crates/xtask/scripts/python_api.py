"""Usage: python_api.py RELEASED.py CURRENT.py

Fails if a program that is written against the first module would break on the second.
"""

import inspect
import runpy
import sys
from collections.abc import Iterator, Mapping
from inspect import Parameter
from typing import Any
from unittest.mock import MagicMock

VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
MODULE = "module"


def takes_the_same_calls(old: Any, new: Any) -> bool:
    """
    >>> takes_the_same_calls(lambda a, b=1: 0, lambda a=0, b=1, c=2, *, d=3: 0)
    True
    >>> broken = [lambda a: 0, lambda a, c=1: 0, lambda a, b=2: 0, lambda a, *, b=1: 0,
    ...           lambda a, c=0, b=1: 0, lambda a, b=1, *, c: 0, 7]
    >>> any(takes_the_same_calls(lambda a, b=1: 0, new) for new in broken)
    False
    """
    if not callable(new):
        return False
    was, now = inspect.signature(old).parameters, inspect.signature(new).parameters
    for index, (name, parameter) in enumerate(was.items()):
        if name not in now or now[name].kind != parameter.kind:
            return False
        if parameter.kind != Parameter.KEYWORD_ONLY and list(now).index(name) != index:
            return False
        if parameter.default not in (Parameter.empty, now[name].default):
            return False
    added = (parameter for name, parameter in now.items() if name not in was)
    return all(it.default is not Parameter.empty or it.kind in VARIADIC for it in added)


def breaks(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """A tuple may grow at its end, as a struct of the C library may.

    >>> list(breaks({"A": (1,), "B": (1,), "C": 1, "_d": 1}, {"A": (1, 2), "B": (2, 1), "E": 1}))
    ['B was (1,), is (2, 1)', 'C is gone']
    """
    for name, was in old.items():
        is_import = inspect.ismodule(was) or getattr(was, "__module__", MODULE) != MODULE
        if is_import or (name.startswith("_") and name != "__init__"):
            continue
        now, path = new.get(name), prefix + name
        if name not in new:
            yield f"{path} is gone"
        elif inspect.isclass(was):
            yield from breaks(vars(was), dict(inspect.getmembers(now)), f"{path}.")
        elif callable(was):
            if not takes_the_same_calls(was, now):
                yield f"{path} no longer takes ({', '.join(inspect.signature(was).parameters)})"
        elif was != (now[: len(was)] if isinstance(now, tuple) else now):
            yield f"{path} was {was!r}, is {now!r}"


if __name__ == "__main__":
    sys.modules["torch"] = MagicMock()
    released, current = (runpy.run_path(path, run_name=MODULE) for path in sys.argv[1:])
    sys.exit("\n".join(breaks(released, current)) or 0)
