"""As much of CuPy as krmmpy uses, on NumPy, for machines without a GPU.

Like CuPy's, its arrays refuse to mix with NumPy's or to be converted silently, so it shows when a
change sends a matrix down a path that only the host has. It says nothing of CUDA itself.
"""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import scipy.linalg


def _unwrapped(value):
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("A host array was mixed with a GPU's.")
    if isinstance(value, tuple):
        return tuple(map(_unwrapped, value))
    return value.hidden if isinstance(value, Array) else value


def _on_device(function):
    def call(*args, **kwargs):
        result = function(*_unwrapped(args), **{k: _unwrapped(v) for k, v in kwargs.items()})
        return Array(result) if isinstance(result, np.ndarray | np.generic) else result

    return call


class Array(np.lib.mixins.NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, hidden):
        self.hidden, self.shape = np.asarray(hidden), hidden.shape

    def __array__(self, *args, **kwargs):
        raise TypeError("A GPU's array was converted silently.")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return _on_device(getattr(ufunc, method))(*args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        return _on_device(function)(*args, **kwargs)

    def __getattr__(self, name):
        if name not in ("astype", "copy", "diagonal", "max", "mean", "reshape"):
            raise AttributeError(name)
        return _on_device(getattr(self.hidden, name))

    def __getitem__(self, key):
        return _on_device(self.hidden.__getitem__)(key)

    def __len__(self):
        return len(self.hidden)

    def __bool__(self):
        return bool(self.hidden)

    def __float__(self):
        return float(self.hidden)

    @property
    def T(self):
        return Array(self.hidden.T)


def modules():
    """For `sys.modules`."""
    runtime = SimpleNamespace(memGetInfo=lambda: (8e9, 8e9), CUDARuntimeError=RuntimeError)
    cupy = SimpleNamespace(
        asarray=lambda array: array if isinstance(array, Array) else Array(np.array(array)),
        asnumpy=lambda array, order: array.hidden.copy(order),
        **{name: _on_device(getattr(np, name)) for name in ("zeros", "eye", "take_along_axis")},
        linalg=SimpleNamespace(cholesky=_on_device(np.linalg.cholesky)),
        cuda=SimpleNamespace(runtime=runtime),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
    )
    solve = _on_device(scipy.linalg.solve_triangular)
    return {
        "cupy": cupy,
        "cupyx": SimpleNamespace(errstate=lambda linalg: nullcontext()),
        "cupyx.scipy.linalg": SimpleNamespace(solve_triangular=solve),
    }
