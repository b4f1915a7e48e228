"""SciPy's special functions, callable from compiled code that outlives the process."""

import ctypes
import re
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba import types
from scipy.special import cython_special

_ALL_DOUBLES = re.compile(r'"(double \((?:double, )+int __pyx_skip_dispatch\))"')
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def link_special_functions() -> dict[str, Any]:
    """Give each real-valued function a symbol, since its address differs between processes.

    Each takes a last argument of 0, which Cython adds.
    """
    functions = {}
    for mangled, capsule in vars(cython_special)["__pyx_capi__"].items():
        if match := _ALL_DOUBLES.search(repr(capsule)):
            name = re.sub(r"^__pyx_fuse_[\d_]+", "", mangled)
            symbol = f"bayesformula_special_{name}"
            llvm.add_symbol(symbol, _capsule_address(capsule, match[1].encode()))
            arguments = [types.float64] * match[1].count("double,")
            functions[name] = types.ExternalFunction(symbol, types.float64(*arguments, types.intc))
    return functions
