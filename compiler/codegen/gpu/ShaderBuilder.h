// Builds one shader: its parameters, control flow, memory accesses and scalar functions.
#pragma once

#include "compiler/codegen/gpu/Kernel.h"
#include "compiler/codegen/gpu/Shaders.h"
#include "compiler/target/Target.h"

#include "mlir/IR/Builders.h"

namespace tenon::gpu {

using Values = SmallVector<Value>;

class ShaderBuilder : public mlir::ImplicitLocOpBuilder {
public:
  explicit ShaderBuilder(const Kernel &kernel);
  /// Merges equal work and drops what is unused. `memories` are then those of the bindings.
  FuncOp finish(int64_t threads);

  const Kernel &kernel;
  /// What the host computes for each parameter.
  Shape parameters;
  SmallVector<int64_t> memories;

  //===--- Scalars ---===//

  mlir::IntegerType indexType;
  Value getIndex(int64_t value);
  Value getGroup();
  Value getThread();
  /// `value` has no loop indices, and must fit an index.
  Value getParameter(const Expr &value);
  /// `bits` are those of a constant node.
  Value getConstant(ElementType type, uint64_t bits);
  /// The neutral element of a reduction.
  Value getIdentity(Function function, ElementType type);
  /// `type` is that of the last operand. Only casts need be told that of the result.
  Value apply(Function function, ValueRange operands, ElementType type,
              std::optional<ElementType> resultType = {});
  Value convert(Value value, ElementType from, ElementType to);
  /// While this is set, arithmetic is the device's own, and may lose infinities and NaN. That suits
  /// sums of products, which no such term leaves finite.
  bool isPlain = false;
  /// sum + a * b, as if `isPlain`.
  Value multiplyAdd(ElementType type, Value a, Value b, Value sum);

  //===--- Control flow ---===//

  // A null condition always holds.

  Value both(Value a, Value b);
  Value select(Value condition, Value then, Value otherwise);
  void when(Value condition, llvm::function_ref<void()> body);
  /// The results of `body`, or `otherwise` without running it.
  Values when(Value condition, ValueRange otherwise, llvm::function_ref<Values()> body);
  /// Threads `values` through steps 0 to `count` - 1.
  Values loop(Value count, ValueRange values, llvm::function_ref<Values(Value, ValueRange)> body);
  /// Keeps long float sums accurate. `sums` has running sums and then as many totals, to which the
  /// former move after every `period` steps.
  Values settle(ValueRange sums, Value step, int64_t period, ElementType type);
  /// The whole of each of such `sums`.
  Values addTotals(ValueRange sums, ElementType type);
  void barrier();
  void reportFault(Value index, Value extent);

  //===--- Memory ---===//

  /// A slot at the start of the workgroup's memory, which all such slots share.
  Slot share(ElementType type, int64_t count);
  /// `index + displacement` counts vectors. Unless `canChange`, equal reads may be merged.
  Values read(const Slot &slot, Value index, int64_t displacement, int64_t width, bool canChange);
  void write(const Slot &slot, Value index, int64_t displacement, ValueRange values);
  void raise(const Slot &slot, Value index, Value value);

private:
  /// Whether a register of `type` has the bits of an f32, as Infinities.h explains.
  bool holdsBits(ElementType type) const {
    return kernel.device == Device::WebGpu && getComputeType(type) == ElementType::F32;
  }
  /// From what the bodies of functions give to such a register, and back.
  Value hold(Value value, ElementType type);
  Value release(Value value, ElementType type);

  Target target;
  FuncOp function;
  int64_t sharedBytes = 0;
};

} // namespace tenon::gpu
