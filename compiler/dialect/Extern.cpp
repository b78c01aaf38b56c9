// Checks and builds tenon.extern.
#include "compiler/dialect/Extern.h"

#include "tenon/operator.h"
#include "llvm/ADT/StringExtras.h"

namespace tenon {
namespace {

bool isWord(StringRef text) {
  return !text.empty() && llvm::all_of(text, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

llvm::Error checkTensors(mlir::TypeRange types) {
  for (mlir::Type each : types) {
    auto type = cast<TensorType>(each);
    if (isComplex(type.getElementType()))
      return makeError("a C function cannot take or give {0}; pass the real and imaginary parts",
                       type.str());
    if (type.getRank() > TENON_MAX_RANK)
      return makeError("a C function cannot take or give {0}; the limit is {1} axes", type.str(),
                       TENON_MAX_RANK);
    if (llvm::Error error = checkType(type))
      return error;
  }
  return llvm::Error::success();
}

llvm::Error checkCall(const Extern &callee, mlir::TypeRange arguments, mlir::TypeRange results) {
  if (llvm::Error error = checkExternName(callee.function))
    return error;
  if (!callee.gradient.empty())
    if (llvm::Error error = checkExternName(callee.gradient))
      return error;
  if (callee.keys.size() > arguments.size())
    return makeError("it has {0} keys, but only {1} operands", callee.keys.size(),
                     arguments.size());
  for (StringRef key : callee.keys)
    if (!isWord(key))
      return makeError("the attribute \"{0}\" needs a name of letters, digits and underscores",
                       key);
  if (results.empty())
    return makeError("a C function needs an output");
  if (llvm::Error error = checkTensors(arguments))
    return error;
  return checkTensors(results);
}

} // namespace

llvm::Error checkExternName(StringRef name) {
  if (StringRef rest = name; rest.consume_front(TENON_OPERATOR_PREFIX) && isWord(rest))
    return llvm::Error::success();
  return makeError("the function \"{0}\" needs a C identifier that starts with {1}", name,
                   TENON_OPERATOR_PREFIX);
}

LogicalResult ExternOp::verify() {
  Extern callee{getFunction().str(), getGradient().value_or("").str(),
                llvm::to_vector(getKeys().getAsValueRange<mlir::StringAttr>())};
  if (llvm::Error error = checkCall(callee, getOperandTypes(), getResultTypes()))
    return emitOpError(llvm::toString(std::move(error)));
  // Compiled code hands the function the kernel's slots as they are.
  if (auto kernel = dyn_cast<FuncOp>((*this)->getParentOp()); kernel && kernel.isPrivate()) {
    Operation *end = kernel.front().getTerminator();
    if (findExtern(kernel) != *this || (*this)->getNextNode() != end ||
        !llvm::equal(getOperands(), kernel.getArguments()) ||
        !llvm::equal(getResults(), end->getOperands()) || kernel.getArgAttrsAttr() ||
        kernel.getResAttrsAttr())
      return emitOpError("must be all of its kernel, with a dense slot for each tensor");
  }
  return success();
}

SmallVector<Value> callExtern(GraphBuilder &graph, const Extern &callee, ValueRange arguments,
                              ArrayRef<TensorType> results) {
  for (auto [position, type] : llvm::enumerate(results))
    for (auto [axis, extent] : llvm::enumerate(type.getShape()))
      graph.require(extent,
                    "axis " + Twine(axis) + " of output " + Twine(position) +
                        " has the negative extent {0}",
                    extent);
  auto types = llvm::to_vector_of<mlir::Type>(results);
  if (llvm::Error error = checkCall(callee, arguments.getTypes(), types))
    graph.fail(std::move(error));
  if (graph.hasFailed())
    return {};
  mlir::OpBuilder &builder = graph.getOpBuilder();
  return ExternOp::create(
             builder, graph.getLocation(), types, builder.getStringAttr(callee.function), arguments,
             builder.getStrArrayAttr(callee.keys),
             callee.gradient.empty() ? nullptr : builder.getStringAttr(callee.gradient))
      .getResults();
}

} // namespace tenon
