"""DLPack in and out, against NumPy's implementation of it."""

import ctypes
import gc
from ctypes import byref, c_char_p, c_void_p, py_object, pythonapi

import numpy as np
import pytest
from loaded_model import TYPES, Status, Tensor, describe, sample
from support import RUNTIME, execute

get_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", pythonapi)
)
VERSIONED = b"dltensor_versioned"

each_type = pytest.mark.parametrize("name", [name for name in TYPES if name != "bf16"])
VIEWS = [lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2], lambda a: a[1, 2, ...]]


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    path = tmp_path_factory.mktemp("dlpack") / "runtime.so"
    execute("cc", "-shared", "-u", "tenon_tensor_to_dlpack", RUNTIME, "-o", path)
    return ctypes.PyDLL(str(path))


class Offer:
    """Hands a DLManagedTensorVersioned to numpy.from_dlpack."""

    def __init__(self, managed):
        self.managed = managed

    def __dlpack__(self, **_):
        return new_capsule(self.managed, VERSIONED, None)


def take(runtime, array, change=lambda address: None):
    """The status, and the view. A DLManagedTensor starts with its DLTensor."""
    capsule, view = array.__dlpack__(), Tensor()
    address = get_pointer(capsule, b"dltensor")
    change(address)
    return runtime.tenon_tensor_from_dlpack(c_void_p(address), byref(view)), view


@each_type
def test_an_array_becomes_a_view_of_its_memory(runtime, name):
    for array in (select(sample(name, (3, 4))) for select in VIEWS):
        status, view = take(runtime, array)
        assert (status, view.data, view.offset) == (Status.OK, array.ctypes.data, 0)
        assert view.dtype == list(TYPES).index(name)
        assert tuple(view.shape[: view.rank]) == array.shape
        assert tuple(step * array.itemsize for step in view.strides[: view.rank]) == array.strides


@each_type
def test_a_view_becomes_an_array_that_releases_its_owner(runtime, name):
    released = []
    release = ctypes.CFUNCTYPE(None, c_void_p)(released.append)
    for source in (select(sample(name, (3, 4))) for select in VIEWS):
        managed = c_void_p()
        arguments = describe([source]), release, c_void_p(7), None, byref(managed)
        assert runtime.tenon_tensor_to_dlpack(*arguments) == Status.OK
        array = np.from_dlpack(Offer(managed))
        np.testing.assert_array_equal(array, source, strict=True)
        assert (array.ctypes.data, array.strides) == (source.ctypes.data, source.strides)
        assert array.flags.writeable and not released
        del array
        gc.collect(0)
        assert released.pop() == 7


def test_bf16_and_empty_tensors_make_the_round_trip(runtime):
    for source in [sample("bf16", (2, 3)), sample("f32", (0, 3))]:
        managed, view, (original,) = c_void_p(), Tensor(), describe([source])
        assert not runtime.tenon_tensor_to_dlpack(byref(original), None, None, None, byref(managed))
        assert not runtime.tenon_tensor_from_dlpack(c_void_p(managed.value + 32), byref(view))
        assert (view.dtype, view.shape[:]) == (original.dtype, original.shape[:])


def test_what_a_view_cannot_describe_is_refused(runtime):
    def store(kind, offset, value):
        return lambda address: setattr(kind.from_address(address + offset), "value", value)

    array = np.zeros(4, np.float32)
    on_a_gpu, four_lanes = store(ctypes.c_int32, 8, 2), store(ctypes.c_uint16, 22, 4)
    assert take(runtime, array, on_a_gpu)[0] == Status.INVALID_ARGUMENT
    assert take(runtime, array, four_lanes)[0] == Status.TYPE_MISMATCH
    assert take(runtime, np.zeros([1] * 9))[0] == Status.SHAPE_MISMATCH
    assert take(runtime, array, store(ctypes.c_uint64, 40, 6))[1].data == array.ctypes.data + 6
    assert runtime.tenon_tensor_from_dlpack(None, byref(Tensor())) == Status.INVALID_ARGUMENT
