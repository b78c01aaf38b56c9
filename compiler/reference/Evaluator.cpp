// Runs ops and functions: binds symbols, allocates results and hands each op to its kernel.
#include "compiler/reference/Evaluator.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/reference/Kernels.h"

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

llvm::Error checkRequirement(RequireOp op, const DimValues &dims) {
  llvm::Expected<Numbers> conditions = resolve(op.getConditions(), dims);
  if (!conditions || llvm::all_of(*conditions, [](int64_t value) { return value >= 0; }))
    return conditions.takeError();
  llvm::Expected<Numbers> values = resolve(op.getValues(), dims);
  if (!values)
    return values.takeError();
  std::string text = op.getMessage().str();
  for (auto [position, value] : llvm::enumerate(*values)) {
    std::string marker = "{" + std::to_string(position) + "}";
    for (size_t at = text.find(marker); at != std::string::npos; at = text.find(marker))
      text.replace(at, marker.size(), std::to_string(value));
  }
  return llvm::createStringError(text);
}

llvm::Error fill(Operation *op, ArrayRef<HostTensor> operands, const DimValues &dims,
                 HostTensor &result) {
  if (isMovement(op))
    return evaluateMovement(op, operands, dims, result);
  if (auto dimsOp = dyn_cast<DimsOp>(op)) {
    llvm::Expected<Numbers> values = resolve(dimsOp.getValues(), dims);
    if (values)
      llvm::copy(*values, result.getMutableData<int64_t>());
    return values.takeError();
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
      if (const Atom *atom = expected.getAtom(); atom && atom->kind == Atom::Symbol)
        dims.try_emplace(atom->name, actual);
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
  std::string node = describeNode(op->getLoc());
  return makeError("{0}{1}{2}", node, node.empty() ? "" : ": ", llvm::toString(std::move(error)));
}

} // namespace

llvm::Expected<SmallVector<HostTensor>> evaluateOp(Operation *op, ArrayRef<HostTensor> operands,
                                                   const DimValues &dims) {
  using Results = SmallVector<HostTensor>;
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
  if (result->getElementCount() != 0)
    if (llvm::Error error = fill(op, operands, dims, *result))
      return error;
  return Results{*result};
}

llvm::Expected<SmallVector<HostTensor>> evaluate(FuncOp function, ArrayRef<HostTensor> inputs) {
  llvm::Expected<DimValues> dims = bindSymbols(function, inputs);
  if (!dims)
    return dims.takeError();
  mlir::Block &body = function.front();
  for (RequireOp require : body.getOps<RequireOp>())
    if (llvm::Error error = checkRequirement(require, *dims))
      return nameNode(require, std::move(error));

  // A tensor is dropped at its last use.
  struct Live {
    HostTensor tensor;
    unsigned remainingUses;
  };
  llvm::DenseMap<Value, Live> live;
  auto define = [&](ValueRange values, ArrayRef<HostTensor> tensors) {
    for (auto [value, tensor] : llvm::zip_equal(values, tensors))
      if (!value.use_empty())
        live[value] = {tensor, value.getNumUses()};
  };
  auto takeOperands = [&](Operation *op) {
    return llvm::map_to_vector(op->getOperands(), [&](Value value) {
      Live &entry = live[value];
      return --entry.remainingUses == 0 ? std::move(entry.tensor) : entry.tensor;
    });
  };
  define(body.getArguments(), inputs);
  for (Operation &op : body.without_terminator()) {
    llvm::Expected<SmallVector<HostTensor>> results = evaluateOp(&op, takeOperands(&op), *dims);
    if (!results)
      return nameNode(&op, results.takeError());
    define(op.getResults(), *results);
  }
  return takeOperands(body.getTerminator());
}

} // namespace tenon
