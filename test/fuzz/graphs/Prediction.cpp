// Walks a graph as the reference evaluator does, with a bound beside each value.
#include "test/fuzz/graphs/ErrorBounds.h"

namespace tenon::fuzz {
namespace {

Tensors getTensors(ArrayRef<Bounded> values) {
  return llvm::map_to_vector(values, [](const Bounded &bounded) { return bounded.value; });
}

void forget(Bounded &bounded) {
  bounded.radius = HostTensor(ElementType::F64, bounded.value.getShape());
  std::fill_n(bounded.radius.getMutableData<double>(), bounded.radius.getElementCount(), unknown);
}

class Walker {
public:
  Walker(DimValues dims, Liberties liberties) : dims(std::move(dims)), liberties(liberties) {}

  llvm::Expected<Values> walk(mlir::Block &block, ArrayRef<Bounded> arguments) {
    define(block.getArguments(), arguments);
    for (Operation &op : block.without_terminator()) {
      llvm::Expected<Values> results = visit(&op, getOperands(&op));
      if (!results)
        return results;
      define(op.getResults(), *results);
    }
    return getOperands(block.getTerminator());
  }

  /// Whether an index or a branch, or else a size or a trip count, might have been another.
  bool mayFault = false, mayDiverge = false;

private:
  void define(ValueRange names, ArrayRef<Bounded> contents) {
    for (auto [name, content] : llvm::zip_equal(names, contents))
      values[name] = content;
  }

  Values getOperands(Operation *op) {
    return llvm::to_vector_of<Bounded>(
        llvm::map_range(op->getOperands(), [&](Value value) { return values.at(value); }));
  }

  llvm::Expected<Values> visit(Operation *op, ArrayRef<Bounded> operands) {
    if (auto loop = dyn_cast<LoopOp>(op))
      return visitLoop(loop, Values(operands));
    if (auto size = dyn_cast<SizeOp>(op)) {
      mayDiverge |= !isExact(operands[0]);
      if (llvm::Error error = bindSize(size, operands[0].value, dims))
        return error;
      return Values();
    }
    if (isa<IfOp>(op)) {
      llvm::Expected<Values> results =
          walk(op->getRegion(1 - operands[0].value.getInteger(0)).front(), {});
      if (results && !isExact(operands[0])) {
        mayFault = true;
        for (Bounded &result : *results)
          forget(result);
      }
      return results;
    }
    if (isa<GatherOp, ScatterOp>(op))
      mayFault |= !llvm::all_of(operands.drop_front(isa<GatherOp>(op) ? 1 : 2), isExact);
    llvm::Expected<Tensors> results = evaluateOp(op, getTensors(operands), dims);
    if (!results)
      return results.takeError();
    if (results->empty())
      return Values();
    return Values{{results->front(), boundOp(op, operands, results->front(), dims, liberties)}};
  }

  llvm::Expected<Values> visitLoop(LoopOp loop, Values results) {
    size_t carried = results.size();
    for (Value stack : loop.getResults().drop_front(carried)) {
      SmallVector<int64_t> shape = valuesOf(shapeOf(stack), dims);
      results.push_back({{elementTypeOf(stack), shape}, {ElementType::F64, shape}});
    }
    int64_t count = loop.hasCount() ? valueOf(loop.getTripCount(), dims) : INT64_MAX;
    for (int64_t iteration = 0; iteration < count; ++iteration) {
      mayDiverge |= loop.getConditional() && !isExact(results[0]);
      if (loop.getConditional() && !results[0].value.getInteger(0))
        break;
      dims[loop.getCounter()] = iteration;
      llvm::Expected<Values> yielded =
          walk(loop.getRegion().front(), ArrayRef(results).take_front(carried));
      if (!yielded)
        return yielded;
      for (auto [position, item, result] : llvm::enumerate(*yielded, results)) {
        if (position < carried) {
          result = item;
          continue;
        }
        for (auto part : {&Bounded::value, &Bounded::radius}) {
          ArrayRef<char> bytes = (item.*part).getBytes();
          llvm::copy(bytes, (result.*part).getMutableData() + iteration * bytes.size());
        }
      }
    }
    return results;
  }

  DimValues dims;
  Liberties liberties;
  llvm::DenseMap<Value, Bounded> values;
};

} // namespace

Values makeExact(ArrayRef<HostTensor> tensors) {
  Values values;
  for (const HostTensor &tensor : tensors)
    values.push_back({tensor, {ElementType::F64, tensor.getShape()}});
  return values;
}

llvm::Expected<Prediction> predict(FuncOp function, ArrayRef<Bounded> inputs, const DimValues &dims,
                                   Liberties liberties) {
  llvm::Expected<Tensors> tensors = evaluate(function, getTensors(inputs));
  Walker walker(dims, liberties);
  llvm::Expected<Values> results =
      tensors ? walker.walk(function.front(), inputs) : tensors.takeError();
  if (!results)
    return results.takeError();
  if (walker.mayDiverge)
    return Prediction{.mayFault = true};
  for (auto [result, tensor] : llvm::zip_equal(*results, *tensors))
    result.value = HostTensor::from(tensor.getElementType(), tensor.getShape(), tensor.getBytes());
  return Prediction{*results, walker.mayFault};
}

} // namespace tenon::fuzz
