"""DLPack producers that no installed framework stands for. Their memory is NumPy's."""

import ctypes as c

import numpy as np


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("dtype", c.c_uint8 * 4),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.c_void_p),
        ("byte_offset", c.c_uint64),
    )


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Versioned(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", Tensor),
    )


Allocate = c.CFUNCTYPE(c.c_int, c.POINTER(Tensor), c.POINTER(c.c_void_p), c.c_void_p, c.c_void_p)
Share = c.CFUNCTYPE(c.c_int, c.py_object, c.POINTER(c.c_void_p))
CurrentStream = c.CFUNCTYPE(c.c_int, c.c_int32, c.c_int32, c.POINTER(c.c_void_p))


class ExchangeApi(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("older", c.c_void_p),
        ("allocate", Allocate),
        ("share", Share),
        ("to_object", c.c_void_p),
        ("lend", c.c_void_p),
        ("current_stream", CurrentStream),
    )


live_exports = {}
allocations = []
_forget = Deleter(lambda address: live_exports.pop(address) and None)
_new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)


class Vector:
    """Float32 values that claim to be on any device, with any DLPack flags."""

    def __init__(self, device=(1, 0), flags=0, size=4):
        self.array = np.zeros(size, np.float32)
        self.device, self.flags = device, flags

    def export(self):
        shape = (c.c_int64 * 1)(self.array.size)
        tensor = Tensor(self.array.ctypes.data, self.device, 1, (2, 32, 1, 0), shape)
        shared = Versioned((1, 0), None, _forget, self.flags, tensor)
        live_exports[c.addressof(shared)] = shared, self
        return c.addressof(shared)


class Plain(Vector):
    """Offers only __dlpack__."""

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, max_version=None, copy=None):
        self.asked_for_stream = stream
        return _new_capsule(self.export(), b"dltensor_versioned", None)


def _allocate(like, made, context, on_error):
    vector = Vector(tuple(like[0].device), size=like[0].shape[0])
    allocations.append(vector)
    made[0] = vector.export()
    return 0


def _share(vector, shared):
    shared[0] = vector.export()
    return 0


def _current_stream(device_type, index, stream):
    stream[0] = 1000 + index
    return 0


_api = ExchangeApi(
    (1, 2), None, Allocate(_allocate), Share(_share), None, None, CurrentStream(_current_stream)
)
_API_NAME = b"dlpack_exchange_api"  # a capsule only borrows its name
_api_of_the_future = ExchangeApi((2, 0), c.addressof(_api))


class Exchanged(Vector):
    """Offers only the C exchange API, behind a newer version, and without its lending function.

    The current stream of GPU N is 1000 + N.
    """

    __dlpack_c_exchange_api__ = _new_capsule(c.addressof(_api_of_the_future), _API_NAME, None)


class Unversioned:
    """From before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()
