// NumPy's arrays are read through its C API, which is the fastest way and the only one that knows
// bfloat16. Every other library's come through DLPack.
#include "runtime/python/Arrays.h"

#include "runtime/python/Dlpack.h"

#include "tenon/dlpack.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <string_view>

namespace tenon::python {
namespace {

/// NumPy's number for a type, and its letter for the kind.
struct ElementType {
  int number;
  char kind;
};

/// In the order of tenon_dtype.
constexpr ElementType elementTypes[] = {
    {NPY_BOOL, 'b'},    {NPY_INT8, 'i'},      {NPY_INT16, 'i'},      {NPY_INT32, 'i'},
    {NPY_INT64, 'i'},   {NPY_UINT8, 'u'},     {NPY_UINT16, 'u'},     {NPY_UINT32, 'u'},
    {NPY_UINT64, 'u'},  {NPY_FLOAT16, 'f'},   {NPY_NOTYPE, 'f'},     {NPY_FLOAT32, 'f'},
    {NPY_FLOAT64, 'f'}, {NPY_COMPLEX64, 'c'}, {NPY_COMPLEX128, 'c'},
};
static_assert(std::size(elementTypes) == TENON_COMPLEX128 + 1);

constexpr tenon_dtype noType = -1;

PyArrayObject *asArray(nb::handle array) { return reinterpret_cast<PyArrayObject *>(array.ptr()); }

/// A new reference, which most of NumPy's functions take over.
PyArray_Descr *newDescriptor(tenon_dtype dtype) {
  if (dtype != TENON_BF16)
    return PyArray_DescrFromType(elementTypes[dtype].number);
  // Guarded by the GIL. The lock of an initializer could deadlock with the import's.
  static PyArray_Descr *bfloat16 = nullptr;
  if (!bfloat16) {
    nb::object scalar = nb::module_::import_("ml_dtypes").attr("bfloat16");
    if (!PyArray_DescrConverter(scalar.ptr(), &bfloat16))
      throw nb::python_error();
  }
  Py_INCREF(bfloat16);
  return bfloat16;
}

/// Nearly always the answer is `likely`.
tenon_dtype findType(PyArray_Descr *descriptor, tenon_dtype likely) {
  if (descriptor->type_num < 0 || descriptor->type_num >= NPY_NTYPES_LEGACY) {
    nb::object bfloat16 = getNumpyType(TENON_BF16);
    bool isSame = PyArray_EquivTypes(descriptor, reinterpret_cast<PyArray_Descr *>(bfloat16.ptr()));
    return isSame ? TENON_BF16 : noType;
  }
  auto fits = [&](tenon_dtype dtype) {
    return dtype != TENON_BF16 && elementTypes[dtype].kind == descriptor->kind &&
           npy_intp(tenon_dtype_size(dtype)) == PyDataType_ELSIZE(descriptor);
  };
  if (fits(likely))
    return likely;
  for (tenon_dtype dtype = 0; dtype <= TENON_COMPLEX128; ++dtype)
    if (fits(dtype))
      return dtype;
  return noType;
}

/// One argument on its way to a view.
class Borrower {
public:
  Borrower(const tenon_tensor_info &info, Access access, tenon_tensor &view)
      : info(info), isOutput(access == Access::Write), view(view) {}

  nb::object borrow(nb::handle value) {
    if (PyArray_Check(value.ptr()))
      return borrowNumpy(nb::borrow(value));
    bool isComplex = elementTypes[info.dtype].kind == 'c';
    if (std::optional<DlpackTensor> exported = exportDlpack(value, isOutput, isComplex))
      return borrowDlpack(*exported);
    if (isOutput && !PyObject_CheckBuffer(value.ptr()))
      refuse(PyExc_TypeError, nb::str("must be an array, not {}").format(nb::inst_name(value)));
    return borrowNumpy(convert(value));
  }

private:
  [[noreturn]] void refuse(PyObject *type, const nb::str &problem) const {
    raise(type, "%s \"%s\" %U", isOutput ? "output" : "input", info.name, problem.ptr());
  }

  [[noreturn]] void refuse(PyObject *type, const char *problem) const {
    refuse(type, nb::str(problem));
  }

  [[noreturn]] void refuseRank() const {
    refuse(PyExc_ValueError,
           nb::str("has more than {} axes, but must be {}").format(TENON_MAX_RANK, info.text));
  }

  [[noreturn]] void refuseType(nb::handle given) const {
    // NumPy's own bfloat16 may not be installed.
    nb::str wanted =
        info.dtype == TENON_BF16 ? nb::str("bfloat16") : nb::str(getNumpyType(info.dtype));
    nb::str problem = nb::str("has the dtype {0}, but must be {1}").format(given, wanted);
    refuse(PyExc_TypeError,
           isOutput ? problem
                    : nb::str("{}; convert it with astype(\"{}\")").format(problem, wanted));
  }

  nb::object borrowNumpy(nb::object value) {
    PyArrayObject *array = asArray(value);
    view.dtype = findType(PyArray_DESCR(array), info.dtype);
    if (view.dtype != info.dtype || PyArray_ISBYTESWAPPED(array))
      refuseType(value.attr("dtype"));
    if (isOutput && !PyArray_ISWRITEABLE(array))
      refuse(PyExc_ValueError, "is read-only");
    if (PyArray_NDIM(array) > TENON_MAX_RANK)
      refuseRank();
    view.rank = PyArray_NDIM(array);
    view.offset = 0;
    view.data = PyArray_DATA(array);
    npy_intp size = PyArray_ITEMSIZE(array);
    for (int32_t axis = 0; axis < view.rank; ++axis) {
      view.shape[axis] = PyArray_DIM(array, axis);
      view.strides[axis] = PyArray_STRIDE(array, axis) / size;
      if (PyArray_STRIDE(array, axis) % size == 0 || view.shape[axis] <= 1)
        continue;
      // A field of packed records, which no view describes.
      if (isOutput)
        refuse(PyExc_ValueError, "has strides that are not whole elements");
      return borrowNumpy(checked(PyArray_NewCopy(array, NPY_CORDER)));
    }
    return value;
  }

  nb::object borrowDlpack(const DlpackTensor &exported) {
    if (!exported.tensor)
      refuse(PyExc_TypeError, "gave no DLPack tensor of a known version");
    if (isOutput && exported.isReadOnly)
      refuse(PyExc_ValueError, "is read-only");
    switch (tenon_tensor_from_dlpack(exported.tensor, &view)) {
    case TENON_OK:
      return exported.owner;
    case TENON_TYPE_MISMATCH:
      refuse(PyExc_TypeError,
             nb::str("has an element type that Tenon lacks, but must be {}").format(info.text));
    case TENON_SHAPE_MISMATCH:
      refuseRank();
    default:
      refuse(PyExc_ValueError, "is not in the CPU's memory; move it there");
    }
  }

  /// Python's numbers have no width, so they take the model's. They keep their kind: 0.5 is not an
  /// integer. Whatever else NumPy makes an array of, such as a buffer, has a type of its own.
  nb::object convert(nb::handle value) const {
    PyObject *object = value.ptr();
    nb::object found = checked(PyArray_FromAny(object, nullptr, 0, 0, 0, nullptr));
    PyArrayObject *array = asArray(found);
    bool isUntyped = PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) ||
                     PyFloat_CheckExact(object) || PyComplex_CheckExact(object);
    auto rankKind = [](char kind) {
      return std::string_view("bifc").find(kind == 'u' ? 'i' : kind);
    };
    if (isUntyped && (PyArray_SIZE(array) == 0 || rankKind(PyArray_DESCR(array)->kind) <=
                                                      rankKind(elementTypes[info.dtype].kind)))
      return adopt(value, found);
    if (PyArray_ISOBJECT(array) || PyArray_ISSTRING(array))
      refuse(PyExc_TypeError,
             nb::str("must be an array of {}, not {}").format(info.text, nb::inst_name(value)));
    if (isOutput && PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA))
      refuse(PyExc_TypeError, nb::str("must be an array, not {}").format(nb::inst_name(value)));
    return found;
  }

  /// `value` in the model's type. NumPy checks the range of Python's integers, but not of the
  /// arrays that a list may hold.
  nb::object adopt(nb::handle value, nb::handle found) const {
    nb::object converted = checked(PyArray_FromAny(value.ptr(), newDescriptor(info.dtype), 0, 0,
                                                   NPY_ARRAY_FORCECAST, nullptr));
    if (PyArray_ISINTEGER(asArray(converted)) &&
        !nb::bool_(converted.attr("__eq__")(found).attr("all")()))
      refuse(PyExc_OverflowError,
             nb::str("has a value that does not fit {}").format(getNumpyType(info.dtype)));
    return converted;
  }

  const tenon_tensor_info &info;
  bool isOutput;
  tenon_tensor &view;
};

/// With null data in `view`, the array gets dense memory of its own.
nb::object makeArray(const tenon_tensor &view, int flags, nb::handle owner) {
  npy_intp shape[TENON_MAX_RANK], strides[TENON_MAX_RANK];
  auto size = npy_intp(tenon_dtype_size(view.dtype));
  for (int32_t axis = 0; axis < view.rank; ++axis) {
    shape[axis] = view.shape[axis];
    strides[axis] = view.strides[axis] * size;
  }
  char *data = view.data ? static_cast<char *>(view.data) + view.offset * size : nullptr;
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, newDescriptor(view.dtype), view.rank, shape,
                                   data ? strides : nullptr, data, flags, nullptr));
  if (data && owner && PyArray_SetBaseObject(asArray(array), owner.inc_ref().ptr()) < 0)
    throw nb::python_error();
  return array;
}

} // namespace

void importNumpy() {
  if (PyArray_ImportNumPyAPI() < 0)
    throw nb::python_error();
}

nb::object getNumpyType(tenon_dtype dtype) {
  return checked(reinterpret_cast<PyObject *>(newDescriptor(dtype)));
}

nb::object borrowArray(nb::handle value, const tenon_tensor_info &info, Access access,
                       tenon_tensor &view) {
  return Borrower(info, access, view).borrow(value);
}

nb::object allocateArray(tenon_tensor &view, bool mustAlign) {
  // NumPy aligns to 16 bytes, at which wide vectors straddle cache lines. Below this size that
  // costs less than a second object does.
  constexpr int64_t smallBytes = 4096;
  int64_t size = tenon_tensor_size(&view);
  if (size < smallBytes && !mustAlign) {
    nb::object array = makeArray(view, 0, {});
    view.data = PyArray_DATA(asArray(array));
    return array;
  }
  npy_intp padded = size + TENON_ALIGNMENT;
  nb::object block = checked(PyArray_SimpleNew(1, &padded, NPY_UINT8));
  char *start = PyArray_BYTES(asArray(block));
  view.data = start + -reinterpret_cast<uintptr_t>(start) % TENON_ALIGNMENT;
  return makeArray(view, NPY_ARRAY_WRITEABLE, block);
}

nb::object wrapArray(const tenon_tensor &view, nb::handle owner) {
  return makeArray(view, 0, owner);
}

nb::object copyArray(const tenon_tensor &view) {
  return checked(PyArray_NewCopy(asArray(makeArray(view, 0, {})), NPY_CORDER));
}

nb::object copyStart(const tenon_tensor &view, const int64_t *shape) {
  nb::object dense = checked(PyArray_Ravel(asArray(makeArray(view, 0, {})), NPY_CORDER));
  return copyArray(tenon_tensor_view(PyArray_DATA(asArray(dense)), view.dtype, view.rank, shape));
}

} // namespace tenon::python
