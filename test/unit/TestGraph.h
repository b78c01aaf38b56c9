// A function under construction, for tests that build a graph and evaluate it.
#pragma once

#include "compiler/dialect/GraphBuilder.h"
#include "compiler/reference/Evaluator.h"
#include "test/unit/Catch.h"

#include "mlir/IR/Verifier.h"

namespace Catch {
template <>
struct StringMaker<tenon::Expr> {
  static std::string convert(const tenon::Expr &expr) { return expr.str(); }
};
} // namespace Catch

namespace tenon::test {

using Doubles = std::vector<double>;

inline HostTensor makeTensor(ElementType type, Axes shape, const Doubles &values) {
  HostTensor tensor(type, shape);
  REQUIRE(tensor.getElementCount() == std::ssize(values));
  for (auto [position, value] : llvm::enumerate(values))
    tensor.set(int64_t(position), value);
  return tensor;
}

/// A complex element counts as its two parts.
inline Doubles toDoubles(const HostTensor &tensor) {
  ElementType type = tensor.getElementType();
  int64_t count = tensor.getElementCount() * (isComplex(type) ? 2 : 1);
  HostTensor flat(getRealType(type), count, tensor.getData(), nullptr);
  Doubles values;
  for (int64_t position : llvm::seq(count))
    values.push_back(flat.getDouble(position));
  return values;
}

struct TestContext : mlir::MLIRContext {
  TestContext() : MLIRContext(Threading::DISABLED) { loadDialect<TenonDialect>(); }
};

/// The state that has to exist before a GraphBuilder can.
struct TestModule {
  TestModule() {
    opBuilder.setInsertionPointToEnd(module->getBody());
    function =
        FuncOp::create(opBuilder, module->getLoc(), "main", opBuilder.getFunctionType({}, {}));
    opBuilder.setInsertionPointToEnd(function.addEntryBlock());
  }

  TestContext context;
  mlir::OpBuilder opBuilder{&context};
  mlir::OwningOpRef<ModuleOp> module = ModuleOp::create(opBuilder.getUnknownLoc());
  FuncOp function;
};

struct TestGraph : TestModule, GraphBuilder {
  TestGraph() : GraphBuilder(opBuilder, module->getLoc()) {}

  Value input(ElementType type, ShapeRef shape) {
    return function.front().addArgument(TensorType::get(&context, type, shape), getLocation());
  }
  Value tensor(ElementType type, Axes shape, const Doubles &values) {
    return constant(makeTensor(type, shape, values));
  }

  FuncOp finish(ValueRange results) {
    REQUIRE(takeError().value_or("") == "");
    mlir::func::ReturnOp::create(opBuilder, getLocation(), results);
    function.setType(opBuilder.getFunctionType(function.front().getArgumentTypes(), results));
    REQUIRE(succeeded(mlir::verify(*module)));
    return function;
  }

  /// Evaluates `result`, and leaves the function open for more ops.
  llvm::Expected<HostTensor> tryRun(Value result, ArrayRef<HostTensor> inputs = {}) {
    llvm::Expected<SmallVector<HostTensor>> results = evaluate(finish(result), inputs);
    function.front().back().erase();
    if (!results)
      return results.takeError();
    return results->front();
  }

  HostTensor run(Value result, ArrayRef<HostTensor> inputs = {}) {
    llvm::Expected<HostTensor> tensor = tryRun(result, inputs);
    REQUIRE(llvm::toString(tensor.takeError()) == "");
    return *tensor;
  }

  Doubles values(Value result, ArrayRef<HostTensor> inputs = {}) {
    return toDoubles(run(result, inputs));
  }

  std::string failure(Value result, ArrayRef<HostTensor> inputs = {}) {
    return llvm::toString(tryRun(result, inputs).takeError());
  }
};

} // namespace tenon::test
