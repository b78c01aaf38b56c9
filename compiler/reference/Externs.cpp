// Describes the evaluator's tensors to a C function, as compiled code does.
#include "compiler/reference/Externs.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/reference/Kernels.h"

#include "tenon/operator.h"

#include <dlfcn.h>

namespace tenon {

static tenon_tensor describe(const HostTensor &tensor) {
  tenon_tensor view{.data = const_cast<char *>(tensor.getData()),
                    .dtype = tenon_dtype(tensor.getElementType()),
                    .rank = int32_t(tensor.getShape().size())};
  int64_t stride = 1;
  for (int32_t axis : llvm::reverse(llvm::seq(view.rank))) {
    view.strides[axis] = stride;
    stride *= view.shape[axis] = tensor.getShape()[axis];
  }
  return view;
}

static tenon_operator *findLoaded(ExternOp op) {
  return reinterpret_cast<tenon_operator *>(dlsym(RTLD_DEFAULT, op.getFunction().str().c_str()));
}

llvm::Error loadExterns(StringRef path) {
  // Without a slash, the loader would search its own folders.
  std::string located = (path.contains('/') ? "" : "./") + path.str();
  if (!dlopen(located.c_str(), RTLD_NOW | RTLD_GLOBAL))
    return makeError("--link needs a shared library for this machine: {0}", dlerror());
  return llvm::Error::success();
}

llvm::Error makeMissingExternError(StringRef function) {
  return makeError("the C function {0} is missing; name a shared library that exports it with "
                   "--link FILE",
                   function);
}

llvm::Error checkExternsAreLoaded(ModuleOp module) {
  StringRef missing;
  module.walk([&](ExternOp call) {
    if (!findLoaded(call))
      missing = call.getFunction();
  });
  return missing.empty() ? llvm::Error::success() : makeMissingExternError(missing);
}

llvm::Expected<SmallVector<HostTensor>> evaluateExtern(ExternOp op, ArrayRef<HostTensor> operands,
                                                       const DimValues &dims) {
  tenon_operator *function = findLoaded(op);
  if (!function)
    return makeMissingExternError(op.getFunction());
  SmallVector<HostTensor> results;
  for (Value result : op.getResults()) {
    llvm::Expected<reference::Numbers> shape = reference::resolve(shapeOf(result), dims);
    if (llvm::Error error = shape ? reference::allocate(elementTypeOf(result), *shape)
                                        .moveInto(results.emplace_back())
                                  : shape.takeError())
      return error;
  }
  auto arguments = llvm::map_to_vector<0>(operands, describe);
  auto outputs = llvm::map_to_vector<0>(results, describe);
  tenon_operator_call call{
      .inputs = arguments.data(),
      .outputs = outputs.data(),
      .attributes = arguments.data() + op.getInputs().size(),
      .input_count = int32_t(op.getInputs().size()),
      .output_count = int32_t(outputs.size()),
      .attribute_count = int32_t(op.getKeys().size()),
      .launch = [](tenon_invocation *, tenon_task task, void *data, int64_t) { task(data, 0, 1); }};
  if (tenon_status status = function(&call))
    return makeError("{0} failed with status {1}: {2}", op.getFunction(), status,
                     call.error ? call.error : "it gave no reason");
  return results;
}

} // namespace tenon
