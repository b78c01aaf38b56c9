// Runs ops and functions: binds symbols, allocates results and hands each op to its kernel.
#include "compiler/reference/Evaluator.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/GraphBuilder.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/reference/Algorithms.h"
#include "compiler/reference/Externs.h"
#include "compiler/reference/Kernels.h"
#include "compiler/reference/Surrogates.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <unistd.h>

namespace tenon {

using namespace reference;

llvm::Expected<Numbers> reference::resolve(ShapeRef exprs, const DimValues &dims) {
  auto lookup = [&](const Atom &atom) -> std::optional<Expr> { return dims.lookup(atom.name); };
  Numbers numbers;
  for (const Expr &expr : exprs) {
    StringRef unknown;
    expr.walk([&](const Atom &atom) {
      if (atom.kind == Atom::Symbol && !dims.contains(atom.name))
        unknown = atom.name;
    });
    if (unknown.data())
      return makeError("the dimension {0} has no value", unknown);
    numbers.push_back(expr.substitute(lookup).getConstantTerm());
  }
  return numbers;
}

llvm::Expected<HostTensor> reference::allocate(ElementType type, Axes shape) {
  static const double memory = double(sysconf(_SC_PHYS_PAGES)) * double(sysconf(_SC_PAGESIZE));
  // Kernels keep a wide copy or a list of offsets beside the elements.
  double bytes = getByteSize(type) + 2 * sizeof(double);
  for (int64_t extent : shape) {
    if (extent < 0)
      return makeError("{0} has a negative extent", toString(toShape(shape)));
    bytes *= double(extent);
  }
  if (bytes > memory)
    return makeError("{0}{1} is too large to evaluate in this machine's memory", getName(type),
                     toString(toShape(shape)));
  return HostTensor(type, shape);
}

namespace {

using Results = SmallVector<HostTensor>;

llvm::Error formatFault(StringRef message, ArrayRef<int64_t> values) {
  return llvm::createStringError(fillInValues(message, toShape(values)));
}

llvm::Error checkRequirement(RequireOp op, const DimValues &dims) {
  llvm::Expected<Numbers> conditions = resolve(op.getConditions(), dims);
  if (!conditions || llvm::all_of(*conditions, [](int64_t value) { return value >= 0; }))
    return conditions.takeError();
  llvm::Expected<Numbers> values = resolve(op.getValues(), dims);
  return values ? formatFault(op.getMessage(), *values) : values.takeError();
}

llvm::Error fill(Operation *op, ArrayRef<HostTensor> operands, const DimValues &dims,
                 HostTensor &result) {
  if (isMovement(op))
    return evaluateMovement(op, operands, dims, result);
  if (auto algorithm = dyn_cast<Algorithm>(op))
    return evaluateAlgorithm(algorithm, operands, result);
  if (auto dimsOp = dyn_cast<DimsOp>(op)) {
    llvm::Expected<Numbers> values = resolve(dimsOp.getValues(), dims);
    if (values)
      llvm::copy(*values, result.getMutableData<int64_t>());
    return values.takeError();
  }
  if (auto scatter = dyn_cast<ScatterOp>(op)) {
    auto offsets = listIndexedOffsets(result.getShape(), operands.drop_front(2), scatter.getAxes());
    if (offsets)
      evaluateScatter(*scatter.getFunction(), operands[0], operands[1], *offsets, result);
    return offsets.takeError();
  }
  bool isKnown = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](IotaOp iota) {
        Numbers strides(result.getShape().size(), 0);
        strides[iota.getAxis()] = 1;
        llvm::copy(listOffsets(result.getShape(), strides), result.getMutableData<int64_t>());
      })
      .Case([&](MapOp map) { evaluateMap(map.getFunction(), operands, result); })
      .Case([&](ReduceOp reduce) {
        evaluateReduction(reduce.getFunction(), operands[0],
                          Groups::alongAxes(operands[0].getShape(), reduce.getAxes()), result);
      })
      .Case([&](PoolOp pool) {
        Groups windows =
            Groups::ofWindows(operands[0].getShape(), result.getShape(), pool.getWindow(),
                              pool.getStrides(), pool.getDilations());
        evaluateReduction(pool.getFunction(), operands[0], windows, result);
      })
      .Case([&](SoftmaxOp softmax) { evaluateSoftmax(softmax, operands[0], result); })
      .Case([&](NormalizeOp normalize) { evaluateNormalize(normalize, operands[0], result); })
      .Case([&](MatMulOp) { evaluateMatMul(operands[0], operands[1], result); })
      .Case([&](ConvOp conv) { evaluateConv(conv, operands[0], operands[1], result); })
      .Default([&](Operation *) { isKnown = false; });
  if (!isKnown)
    return makeError("{0} is not a graph op", op->getName().getStringRef());
  return llvm::Error::success();
}

llvm::Expected<DimValues> bindSymbols(FuncOp function, ArrayRef<HostTensor> inputs) {
  if (inputs.size() != function.getNumArguments())
    return makeError("the model takes {0} inputs, not {1}", function.getNumArguments(),
                     inputs.size());
  DimValues dims;
  for (auto [argument, input] : llvm::zip_equal(function.getArguments(), inputs))
    for (auto [expected, actual] : llvm::zip(shapeOf(argument), input.getShape()))
      if (StringRef symbol = expected.getSymbol(); !symbol.empty())
        dims.try_emplace(symbol, actual);
  for (NamedExtentAttr extent : getNamedExtents(function))
    if (std::optional<Numbers> value = llvm::expectedToOptional(resolve(extent.getValue(), dims)))
      dims[extent.getName()] = value->front();
  for (auto [position, argument, input] : llvm::enumerate(function.getArguments(), inputs)) {
    TensorType type = typeOf(argument);
    std::optional<Numbers> shape = llvm::expectedToOptional(resolve(type.getShape(), dims));
    if (shape && input.getShape().equals(*shape) && type.getElementType() == input.getElementType())
      continue;
    auto name = function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute);
    bool showsValues = shape && !getStaticShape(type.getShape());
    return makeError("input {0} is {1}{2} but must be {3}{4}",
                     name ? '"' + name.str() + '"' : std::to_string(position),
                     getName(input.getElementType()), toString(toShape(input.getShape())),
                     type.str(), showsValues ? ", which here is " + toString(toShape(*shape)) : "");
  }
  return dims;
}

llvm::Error nameNode(Operation *op, llvm::Error error) {
  return llvm::createStringError(blameNode(op->getLoc(), llvm::toString(std::move(error))));
}

llvm::Expected<Results> runOp(Operation *op, ArrayRef<HostTensor> operands, const DimValues &dims,
                              SurrogateHandler handler);

/// The operands of the terminator, when the block's arguments and the outside values that it uses
/// are `given`. Errors name their node.
llvm::Expected<Results> runBlock(mlir::Block &block, ValueRange given, ArrayRef<HostTensor> tensors,
                                 DimValues dims, SurrogateHandler handler) {
  auto requirements = groupRequirements(block);
  auto checkAfter = [&](Operation *size) -> llvm::Error {
    for (RequireOp require : requirements.lookup(size))
      if (llvm::Error error = checkRequirement(require, dims))
        return nameNode(require, std::move(error));
    return llvm::Error::success();
  };
  if (llvm::Error error = checkAfter(nullptr))
    return error;

  // A tensor is dropped at its last use.
  struct Live {
    HostTensor tensor;
    unsigned remainingUses = 0;
  };
  llvm::DenseMap<Value, Live> live;
  for (Operation &op : block)
    for (Value value : getDependencies(&op))
      ++live[value].remainingUses;
  auto define = [&](ValueRange values, ArrayRef<HostTensor> tensors) {
    for (auto [value, tensor] : llvm::zip_equal(values, tensors))
      if (auto entry = live.find(value); entry != live.end())
        entry->second.tensor = tensor;
  };
  auto takeDependencies = [&](Operation *op) {
    return llvm::map_to_vector(getDependencies(op), [&](Value value) {
      Live &entry = live[value];
      return --entry.remainingUses == 0 ? std::move(entry.tensor) : entry.tensor;
    });
  };
  define(given, tensors);
  for (Operation &op : block.without_terminator()) {
    if (auto size = dyn_cast<SizeOp>(op)) {
      if (llvm::Error error = bindSize(size, takeDependencies(size)[0], dims))
        return nameNode(size, std::move(error));
      if (llvm::Error error = checkAfter(size))
        return error;
      continue;
    }
    llvm::Expected<Results> results = runOp(&op, takeDependencies(&op), dims, handler);
    if (!results)
      return op.getNumRegions() ? results.takeError() : nameNode(&op, results.takeError());
    define(op.getResults(), *results);
  }
  return takeDependencies(block.getTerminator());
}

llvm::Expected<Results> runLoop(LoopOp loop, ArrayRef<HostTensor> dependencies, DimValues dims,
                                SurrogateHandler handler) {
  llvm::Expected<Numbers> count =
      loop.hasCount() ? resolve(loop.getCount(), dims) : Numbers{INT64_MAX};
  if (!count)
    return nameNode(loop, count.takeError());
  size_t carried = loop.getInitial().size();
  Results stacks;
  for (Value result : loop.getResults().drop_front(carried)) {
    llvm::Expected<Numbers> shape = resolve(shapeOf(result), dims);
    llvm::Expected<HostTensor> stack =
        shape ? allocate(elementTypeOf(result), *shape) : shape.takeError();
    if (!stack)
      return nameNode(loop, stack.takeError());
    stacks.push_back(*stack);
  }

  mlir::Block &body = loop.getRegion().front();
  SmallVector<Value> given = getDependencies(loop);
  llvm::copy(body.getArguments(), given.begin());
  Results state(dependencies);
  for (int64_t iteration = 0; iteration < count->front(); ++iteration) {
    if (loop.getConditional() && !state[0].getInteger(0))
      break;
    dims[loop.getCounter()] = iteration;
    llvm::Expected<Results> yielded = runBlock(body, given, state, dims, handler);
    if (!yielded)
      return yielded;
    std::copy_n(yielded->begin(), carried, state.begin());
    for (auto [item, stack] : llvm::zip_equal(llvm::drop_begin(*yielded, carried), stacks))
      llvm::copy(item.getBytes(), stack.getMutableData() + iteration * item.getBytes().size());
  }
  state.truncate(carried);
  llvm::append_range(state, stacks);
  return state;
}

llvm::Expected<Results> runDecomposed(Composite op, ArrayRef<HostTensor> operands,
                                      const DimValues &dims, SurrogateHandler handler) {
  mlir::OpBuilder builder(op.getContext());
  mlir::OwningOpRef<FuncOp> function =
      FuncOp::create(op.getLoc(), "", builder.getFunctionType(op->getOperandTypes(), {}));
  builder.setInsertionPointToStart(function->addEntryBlock());
  GraphBuilder graph(builder, builder.getUnknownLoc());
  mlir::func::ReturnOp::create(builder, op.getLoc(), op.decompose(graph, function->getArguments()));
  if (std::optional<std::string> error = graph.takeError())
    return llvm::createStringError(*error);
  return runBlock(function->front(), function->getArguments(), operands, dims, handler);
}

llvm::Expected<Results> runOp(Operation *op, ArrayRef<HostTensor> operands, const DimValues &dims,
                              SurrogateHandler handler) {
  if (isa<IfOp>(op))
    return runBlock(op->getRegion(operands[0].getInteger(0) ? 0 : 1).front(), getDependencies(op),
                    operands, dims, handler);
  if (auto loop = dyn_cast<LoopOp>(op))
    return runLoop(loop, operands, dims, handler);
  if (auto composite = dyn_cast<Composite>(op); composite && !isa<Algorithm>(op))
    return runDecomposed(composite, operands, dims, handler);
  if (auto map = dyn_cast<MapOp>(op); handler && map && map.getFunction() == Function::Surrogate)
    return Results{handler(map, operands)};
  return evaluateOp(op, operands, dims);
}

} // namespace

llvm::Error bindSize(SizeOp op, const HostTensor &value, DimValues &dims) {
  llvm::Expected<Numbers> limit = resolve(op.getMost(), dims);
  if (!limit)
    return limit.takeError();
  int64_t size = value.getInteger(0);
  if (size < 0 || size > limit->front())
    return formatFault(sizeFault, {size, limit->front()});
  dims[op.getSymbol()] = size;
  return llvm::Error::success();
}

SmallVector<Value> getDependencies(Operation *op) {
  llvm::SetVector<Value> captured;
  mlir::getUsedValuesDefinedAbove(op->getRegions(), captured);
  SmallVector<Value> values(op->getOperands());
  llvm::append_range(values, captured);
  return values;
}

llvm::Expected<SmallVector<HostTensor>> evaluateOp(Operation *op, ArrayRef<HostTensor> operands,
                                                   const DimValues &dims) {
  if (isa<IfOp, LoopOp, Composite>(op) && !isa<Algorithm>(op))
    return runOp(op, operands, dims, /*handler=*/nullptr);
  if (auto call = dyn_cast<ExternOp>(op))
    return evaluateExtern(call, operands, dims);
  if (auto constant = dyn_cast<ConstantOp>(op))
    return Results{getTensor(constant)};
  if (isa<CopyOp>(op))
    return Results{operands[0]};
  if (auto require = dyn_cast<RequireOp>(op)) {
    if (llvm::Error error = checkRequirement(require, dims))
      return error;
    return Results();
  }
  if (op->getNumResults() != 1 || !isa<TensorType>(op->getResult(0).getType()))
    return makeError("{0} is not a graph op", op->getName().getStringRef());

  TensorType type = typeOf(op->getResult(0));
  llvm::Expected<Numbers> shape = resolve(type.getShape(), dims);
  if (!shape)
    return shape.takeError();
  llvm::Expected<HostTensor> result = allocate(type.getElementType(), *shape);
  if (!result)
    return result.takeError();
  if (isa<ReshapeOp>(op) && operands[0].getElementCount() == result->getElementCount())
    return Results{operands[0].reshape(*shape)};
  if (result->getElementCount() != 0 || isa<ScatterOp>(op))
    if (llvm::Error error = fill(op, operands, dims, *result))
      return error;
  return Results{*result};
}

llvm::Expected<SmallVector<HostTensor>> evaluate(FuncOp function, ArrayRef<HostTensor> inputs) {
  return evaluate(function, inputs, /*handler=*/nullptr);
}

llvm::Expected<SmallVector<HostTensor>> evaluate(FuncOp function, ArrayRef<HostTensor> inputs,
                                                 SurrogateHandler handler) {
  llvm::Expected<DimValues> dims = bindSymbols(function, inputs);
  if (!dims)
    return dims.takeError();
  return runBlock(function.front(), function.getArguments(), inputs, *dims, handler);
}

} // namespace tenon
