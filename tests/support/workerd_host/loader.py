"""Runs inside Pyodide. Imports the Worker under production's rules, and converts its calls."""

import gc
import importlib
import os
import random

from pyodide.code import relaxed_call
from pyodide.ffi import JsProxy
from workers import python_from_rpc, python_to_rpc

importing = True


def _refused_while_importing(function):
    def guarded(*args, **options):
        if importing:
            raise OSError("Randomness is not allowed while a Worker is imported")
        return function(*args, **options)

    return guarded


def _javascript_values():
    gc.collect()
    held = gc.get_referents(*gc.get_objects())
    proxy_types = {kind for kind in set(map(type, held)) if issubclass(kind, JsProxy)}
    return {id(value): value for value in held if type(value) in proxy_types}


def import_worker(main_module, has_global_name):
    global importing
    os.urandom = random._urandom = _refused_while_importing(os.urandom)
    for name in random.__all__:
        if not isinstance(getattr(random, name), type):
            setattr(random, name, _refused_while_importing(getattr(random, name)))

    before = _javascript_values()
    worker = importlib.import_module(main_module.removesuffix(".py"))
    for key, value in _javascript_values().items():
        if key not in before and not has_global_name(value):
            raise RuntimeError(f"Can't serialize top-level variable: {value!r}")
    importing = False
    return worker


async def call_converted(instance, method, *args):
    result = await relaxed_call(getattr(instance, method), *map(python_from_rpc, args))
    return python_to_rpc(result)
