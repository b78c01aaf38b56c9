// Rewrites each complex value as a pair of real tensors, so that no later stage meets the type.
// Arguments, results and constants keep their bytes: the parts interleave along a new last axis.
#include "compiler/dialect/Constants.h"
#include "compiler/transforms/ComplexArithmetic.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

namespace tenon {

#define GEN_PASS_DEF_EXPANDCOMPLEX
#include "compiler/transforms/Passes.h.inc"

namespace {

/// A longer pooling window is multiplied in polar form instead of a factor at a time.
constexpr int64_t maxUnrolledFactors = 64;

bool isComplexValue(Value value) { return isComplex(elementTypeOf(value)); }

class Expander {
public:
  explicit Expander(FuncOp function)
      : function(function), builder(function.getContext()), graph(builder, function.getLoc()) {}

  LogicalResult run() {
    mlir::Block &body = function.front();
    SmallVector<Operation *> ops = listOps(function);
    Operation *terminator = ops.pop_back_val();
    llvm::erase_if(ops, [](Operation *op) {
      return llvm::none_of(op->getOperands(), isComplexValue) &&
             llvm::none_of(op->getResults(), isComplexValue);
    });

    builder.setInsertionPointToStart(&body);
    for (Value argument : body.getArguments())
      if (isComplexValue(argument))
        splitArgument(argument);
    for (Operation *op : ops) {
      builder.setInsertionPoint(op);
      graph.setLocation(op->getLoc());
      if (isa<YieldOp>(op)) {
        YieldOp::create(builder, op->getLoc(), replaceByParts(op->getOperands()));
      } else if (isa<IfOp, LoopOp>(op)) {
        expandControlFlow(op);
      } else if (isComplexValue(op->getResult(0))) {
        ComplexParts expanded = expand(op);
        parts[op->getResult(0)] = expanded;
      } else {
        op->getResult(0).replaceAllUsesWith(expandToReal(cast<MapOp>(op)));
      }
    }
    builder.setInsertionPoint(terminator);
    for (mlir::OpOperand &result : terminator->getOpOperands())
      if (parts.contains(result.get()))
        result.set(interleave(parts[result.get()]));
    if (std::optional<std::string> error = graph.takeError())
      return function.emitError("cannot split complex tensors into their parts: ") << *error;

    for (Operation *op : llvm::reverse(ops))
      op->erase();
    function.walk([](LoopOp loop) { loop.getBody()->eraseArguments(isComplexValue); });
    function.setType(
        builder.getFunctionType(body.getArgumentTypes(), terminator->getOperandTypes()));
    if (!parts.empty())
      eraseDeadOps(function.front());
    return success();
  }

private:
  ComplexParts deinterleave(Value pairs) {
    auto getPart = [&](int64_t part) {
      return graph.reshape(graph.sliceAxis(pairs, -1, part, 1), shapeOf(pairs).drop_back());
    };
    return {getPart(0), getPart(1)};
  }

  Value interleave(ComplexParts z) { return stack(graph, {z.real, z.imaginary}, -1); }

  void splitArgument(Value argument) {
    Shape shape(shapeOf(argument));
    shape.push_back(2);
    argument.setType(
        TensorType::get(function.getContext(), getRealType(elementTypeOf(argument)), shape));
    parts[argument] = deinterleave(argument);
  }

  ComplexParts splitConstant(ConstantOp constant) {
    ElementType type = getRealType(elementTypeOf(constant));
    if (std::optional<HostTensor> splat = getSplat(constant)) {
      HostTensor pair(type, {2}, splat->getData(), nullptr);
      return {graph.splat(type, shapeOf(constant), pair.getDouble(0)),
              graph.splat(type, shapeOf(constant), pair.getDouble(1))};
    }
    HostTensor tensor = getTensor(constant);
    SmallVector<int64_t> shape(tensor.getShape());
    shape.push_back(2);
    return deinterleave(graph.constant(HostTensor::from(type, shape, tensor.getBytes())));
  }

  /// `values` with two parts in place of each complex one.
  SmallVector<Value> replaceByParts(ValueRange values) {
    SmallVector<Value> reals;
    for (Value value : values) {
      if (auto found = parts.find(value); found != parts.end())
        reals.append({found->second.real, found->second.imaginary});
      else
        reals.push_back(value);
    }
    return reals;
  }

  /// Moves the regions to an op that has two results, and carried values, for each complex one.
  void expandControlFlow(Operation *op) {
    auto getPartType = [](Value z) {
      return typeOf(z).withElementType(getRealType(elementTypeOf(z)));
    };
    mlir::OperationState state(op->getLoc(), op->getName(), replaceByParts(op->getOperands()), {},
                               op->getAttrs());
    for (Value result : op->getResults())
      state.types.append(isComplexValue(result) ? 2 : 1, getPartType(result));
    for (mlir::Region &region : op->getRegions()) {
      mlir::Block &block = region.front();
      for (mlir::BlockArgument z : llvm::filter_to_vector(block.getArguments(), isComplexValue)) {
        auto insertPart = [&] {
          return block.insertArgument(z.getArgNumber(), getPartType(z), z.getLoc());
        };
        parts[z] = {insertPart(), insertPart()};
      }
      state.addRegion()->takeBody(region);
    }
    auto next = builder.create(state)->result_begin();
    for (Value result : op->getResults()) {
      if (isComplexValue(result))
        parts[result] = {*next++, *next++};
      else
        result.replaceAllUsesWith(*next++);
    }
  }

  /// `op` on real operands.
  Value applyToReals(Operation *op, ValueRange operands) {
    Value result = op->getResult(0);
    return cloneWith(builder, op, operands, shapeOf(result), getRealType(elementTypeOf(result)))
        ->getResult(0);
  }

  /// For an op that moves or adds up elements, and so treats the parts alike and apart.
  ComplexParts applyToEachPart(Operation *op) {
    SmallVector<Value> reals, imaginaries;
    for (Value operand : op->getOperands()) {
      ComplexParts z = parts.lookup_or(operand, ComplexParts{operand, operand});
      reals.push_back(z.real);
      imaginaries.push_back(z.imaginary);
    }
    return {applyToReals(op, reals), applyToReals(op, imaginaries)};
  }

  ComplexParts expand(Operation *op) {
    if (auto constant = dyn_cast<ConstantOp>(op))
      return splitConstant(constant);
    if (auto map = dyn_cast<MapOp>(op); map && map.getFunction() != Function::Select)
      return expandMap(map);
    if (auto reduce = dyn_cast<ReduceOp>(op); reduce && reduce.getFunction() == Function::Mul)
      return multiplyAlongAxes(reduce);
    if (auto pool = dyn_cast<PoolOp>(op); pool && pool.getFunction() == Function::Mul)
      return multiplyWindows(pool);
    if (auto scatter = dyn_cast<ScatterOp>(op); scatter && scatter.getFunction() == Function::Mul)
      return multiplyScattered(scatter);
    if (!isa<MatMulOp, ConvOp>(op))
      return applyToEachPart(op);
    auto [a, b] = parts.at(op->getOperand(0));
    auto [c, d] = parts.at(op->getOperand(1));
    return {graph.sub(applyToReals(op, {a, c}), applyToReals(op, {b, d})),
            graph.add(applyToReals(op, {a, d}), applyToReals(op, {b, c}))};
  }

  ComplexParts expandMap(MapOp map) {
    ValueRange inputs = map.getInputs();
    if (map.getFunction() == Function::Complex)
      return {inputs[0], inputs[1]};
    if (map.getFunction() != Function::Cast)
      return applyComplex(graph, map.getFunction(),
                          llvm::map_to_vector(inputs, [&](Value z) { return parts.at(z); }));
    ElementType type = getRealType(elementTypeOf(map));
    if (!parts.contains(inputs[0]))
      return {graph.convert(inputs[0], type), graph.splat(type, shapeOf(map), 0)};
    auto [a, b] = parts.at(inputs[0]);
    return {graph.convert(a, type), graph.convert(b, type)};
  }

  Value expandToReal(MapOp map) {
    auto [a, b] = parts.at(map.getInputs().front());
    auto [c, d] = parts.at(map.getInputs().back());
    auto join = [&](Function logic, Function comparison, GraphBuilder::Operand x,
                    GraphBuilder::Operand y) {
      return graph.map(logic, {graph.map(comparison, {a, x}), graph.map(comparison, {b, y})});
    };
    switch (map.getFunction()) {
    case Function::Real:
      return a;
    case Function::Imag:
      return b;
    case Function::Abs:
      return graph.map(Function::Hypot, {a, b});
    case Function::Eq:
      return join(Function::And, Function::Eq, c, d);
    case Function::Ne:
      return join(Function::Or, Function::Ne, c, d);
    default:
      return elementTypeOf(map) == ElementType::Bool ? join(Function::Or, Function::Ne, 0, 0)
                                                     : graph.cast(a, elementTypeOf(map));
    }
  }

  ComplexParts slice(ComplexParts z, int64_t axis, int64_t start, const Expr &count,
                     int64_t step = 1) {
    return {graph.sliceAxis(z.real, axis, start, count, step),
            graph.sliceAxis(z.imaginary, axis, start, count, step)};
  }

  ComplexParts multiply(ComplexParts z, ComplexParts w) {
    return applyComplex(graph, Function::Mul, {z, w});
  }

  /// Multiplies magnitudes and adds angles, each with `combine`. That serves for any number of
  /// factors, but a part that should cancel to zero is left with a rounding error.
  ComplexParts multiplyInPolarForm(ComplexParts z,
                                   llvm::function_ref<Value(Function, Value)> combine) {
    Value magnitude = combine(Function::Mul, graph.map(Function::Hypot, {z.real, z.imaginary}));
    Value angle = combine(Function::Add, graph.map(Function::Atan2, {z.imaginary, z.real}));
    return {graph.mul(magnitude, graph.map(Function::Cos, {angle})),
            graph.mul(magnitude, graph.map(Function::Sin, {angle}))};
  }

  ComplexParts multiplyScattered(ScatterOp scatter) {
    auto combine = [&](Function function, Value x) {
      Value identity =
          graph.splat(elementTypeOf(x), shapeOf(scatter), function == Function::Mul ? 1 : 0);
      return graph.scatter(function, identity, x, scatter.getIndices(), scatter.getAxes());
    };
    return multiply(parts.at(scatter.getInput()),
                    multiplyInPolarForm(parts.at(scatter.getUpdates()), combine));
  }

  ComplexParts multiplyAlongAxes(ReduceOp reduce) {
    ComplexParts z = parts.at(reduce.getInput());
    for (int64_t axis : reduce.getAxes()) {
      int64_t count = shapeOf(z.real)[axis].getConstant().value_or(0);
      if (count == 0) {
        z = multiplyInPolarForm(
            z, [&](Function function, Value x) { return graph.reduce(function, x, axis); });
        continue;
      }
      // Each round multiplies one half by the other, and sets an odd factor aside.
      SmallVector<ComplexParts> odd;
      for (; count > 1; count /= 2) {
        if (count % 2 == 1)
          odd.push_back(slice(z, axis, count - 1, 1));
        z = multiply(slice(z, axis, 0, count / 2), slice(z, axis, count / 2, count / 2));
      }
      for (ComplexParts factor : odd)
        z = multiply(z, factor);
    }
    return z;
  }

  ComplexParts multiplyWindows(PoolOp pool) {
    ComplexParts z = parts.at(pool.getInput());
    if (llvm::is_contained(shapeOf(pool), 0) ||
        llvm::any_of(pool.getWindow(), [](int64_t size) { return size > maxUnrolledFactors; }))
      return multiplyInPolarForm(z, [&](Function function, Value x) {
        return graph.pool(function, x, pool.getWindow(), pool.getStrides(), pool.getDilations());
      });
    for (int64_t axis : llvm::seq(rankOf(pool))) {
      auto getFactor = [&, source = z](int64_t tap) {
        return slice(source, axis, tap * pool.getDilations()[axis], shapeOf(pool)[axis],
                     pool.getStrides()[axis]);
      };
      z = getFactor(0);
      for (int64_t tap : llvm::seq<int64_t>(1, pool.getWindow()[axis]))
        z = multiply(z, getFactor(tap));
    }
    return z;
  }

  FuncOp function;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  llvm::DenseMap<Value, ComplexParts> parts;
};

struct ExpandComplexPass : impl::ExpandComplexBase<ExpandComplexPass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      if (!function.isExternal() && failed(Expander(function).run()))
        return signalPassFailure();
  }
};

} // namespace
} // namespace tenon
