// Makes variables from the caller's tensors, and shows their values and gradients.
#include "runtime/grad/Variables.h"

#include "runtime/core/Copy.h"
#include "runtime/core/Tensor.h"

#include <cstring>

namespace tenon::runtime {

tenon_status checkView(tenon_tape &tape, const tenon_tensor *view, const char *role) {
  if (!view)
    return tape.failNull(role);
  int64_t size = tenon_tensor_size(view);
  if (size < 0)
    return tape.fail(TENON_INVALID_ARGUMENT, "the {0} has an invalid type, rank or shape", {role});
  if (size == 0)
    return TENON_OK;
  if (!view->data)
    return tape.fail(TENON_INVALID_ARGUMENT, "the {0} has null data, but is not empty", {role});
  if (Span span; !findSpan(*view, span))
    return tape.fail(TENON_INVALID_ARGUMENT,
                     "the {0} reaches outside the address space; check its offset and strides",
                     {role});
  return TENON_OK;
}

tenon_status checkViewFor(tenon_tape &tape, const tenon_tensor *view, const char *role,
                          const Variable &variable) {
  if (tenon_status status = checkView(tape, view, role))
    return status;
  const tenon_tensor &like = variable.value;
  Extents shape = {view->shape, view->rank};
  if (view->dtype == like.dtype && shape == variable.shape())
    return TENON_OK;
  return tape.fail(
      view->dtype != like.dtype ? TENON_TYPE_MISMATCH : TENON_SHAPE_MISMATCH,
      "the {0} is {1}{2}, but its variable is {3}{4}",
      {role, tenon_dtype_name(view->dtype), shape, tenon_dtype_name(like.dtype), variable.shape()});
}

tenon_status checkDifferentiable(tenon_tape &tape, tenon_dtype dtype) {
  if (isDifferentiable(dtype))
    return TENON_OK;
  return tape.fail(TENON_TYPE_MISMATCH,
                   "the value is {0}, but only floats and complex numbers have gradients",
                   {tenon_dtype_name(dtype)});
}

void copyView(tenon_tape &tape, const tenon_tensor &view, void *to) {
  if (tenon_tensor_size(&view) > 0)
    pack(Layout::of(view), to, tape.options.executor);
}

tenon_status shapeVariable(tenon_tape &tape, Variable &variable, tenon_dtype dtype, Extents shape,
                           void *data) {
  variable.size = denseSize(elementTypes[dtype].size, shape.count, shape.values);
  if (variable.size < 0)
    return tape.fail(TENON_SHAPE_MISMATCH, "the result is {0}, which is too large to address",
                     {shape});
  if (!data)
    data = tape.arena.take(variable.size);
  variable.value = tenon_tensor_view(data, dtype, shape.count, shape.values);
  return data ? tenon_status{TENON_OK} : tape.failMemory();
}

tenon_status makeZeros(tenon_tape &tape, tenon_dtype dtype, Extents shape, Variable *&zeros) {
  zeros = tape.make<Variable>();
  if (!zeros)
    return tape.failMemory();
  if (tenon_status status = shapeVariable(tape, *zeros, dtype, shape))
    return status;
  memset(zeros->data(), 0, zeros->size);
  return TENON_OK;
}

/// The first element of a view that compiled code can use as it is, or else null.
static void *usableInPlace(const tenon_tensor &view) {
  if (tenon_tensor_size(&view) == 0 || !isDense(view))
    return nullptr;
  char *origin = Layout::of(view).origin;
  return reinterpret_cast<uintptr_t>(origin) % elementTypes[view.dtype].alignment ? nullptr
                                                                                  : origin;
}

/// Begins a request for a view of a variable. `role` is the name of the argument `view`.
static tenon_status enterVariable(tenon_tape *tape, tenon_variable handle, const tenon_tensor *view,
                                  const char *role, Variable *&variable) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  return view ? tape->find(handle, "the handle", -1, variable) : tape->failNull(role);
}

} // namespace tenon::runtime

using namespace tenon::runtime;

tenon_status tenon_variable_create(tenon_tape *tape, const tenon_tensor *value, uint32_t flags,
                                   tenon_variable *variable) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!variable)
    return tape->failNull("variable");
  if (flags & ~uint32_t{TENON_NEEDS_GRADIENT | TENON_BORROW})
    return tape->fail(TENON_INVALID_ARGUMENT, "the flags {0} include unknown ones", {flags});
  if (tenon_status status = checkView(*tape, value, "value"))
    return status;
  if (tenon_status status = tape->reserve(tape->variables, 1))
    return status;

  Scratch scratch(tape->arena);
  auto *created = tape->make<Variable>();
  if (!created)
    return tape->failMemory();
  void *borrowed = flags & TENON_BORROW ? usableInPlace(*value) : nullptr;
  if (tenon_status status =
          shapeVariable(*tape, *created, value->dtype, {value->shape, value->rank}, borrowed))
    return status;
  if (flags & TENON_NEEDS_GRADIENT) {
    if (tenon_status status = checkDifferentiable(*tape, value->dtype))
      return status;
    created->needsGradient = created->isLeaf = true;
    created->gradient = tape->arena.take(created->size);
    if (!created->gradient)
      return tape->failMemory();
  }
  if (!borrowed)
    copyView(*tape, *value, created->data());
  scratch.keep();
  tape->publish({created, 1}, variable);
  return TENON_OK;
}

tenon_status tenon_variable_value(tenon_tape *tape, tenon_variable variable, tenon_tensor *value) {
  Variable *found = nullptr;
  if (tenon_status status = enterVariable(tape, variable, value, "value", found))
    return status;
  *value = found->value;
  return TENON_OK;
}

tenon_status tenon_variable_gradient(tenon_tape *tape, tenon_variable variable,
                                     tenon_tensor *gradient) {
  Variable *found = nullptr;
  if (tenon_status status = enterVariable(tape, variable, gradient, "gradient", found))
    return status;
  if (found->isParameter && !found->isLeaf)
    return tape->fail(TENON_NO_GRADIENT, "\"{0}\" is a buffer, which has no gradient",
                      {static_cast<Parameter *>(found)->info.name});
  if (!found->isLeaf)
    return tape->fail(TENON_NO_GRADIENT, "gradients are kept only for parameters, and for "
                                         "variables created with TENON_NEEDS_GRADIENT");
  if (!found->hasGradient)
    memset(found->gradient, 0, found->size);
  *gradient = found->value;
  gradient->data = found->gradient;
  return TENON_OK;
}
