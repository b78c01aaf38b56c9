// Evaluates a graph, and the graphs of its gradient, on the inputs of each run.
#include "test/fuzz/graphs/ExpectedCalls.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Sizes.h"
#include "test/fuzz/graphs/Slopes.h"

namespace tenon::fuzz {
namespace {

/// The runs lack the sizes that only the data decides.
bool isBroken(RequireOp require, const DimValues &dims) {
  bool isKnown = true;
  for (const Expr &condition : require.getConditions())
    condition.walk([&](const Atom &atom) {
      isKnown &= atom.kind != Atom::Symbol || dims.contains(atom.name);
    });
  return isKnown && llvm::errorToBool(evaluateOp(require, {}, dims).takeError());
}

ExpectedCall expectModelCall(FuncOp function, const DimValues &dims, const Tensors &inputs,
                             Liberties liberties) {
  ExpectedCall call{TENON_FUNCTION_MODEL, dims, inputs};
  for (RequireOp require : function.getOps<RequireOp>())
    if (isBroken(require, dims))
      call.refusals.push_back(require.getFull() ? TENON_STATE_FULL : TENON_SHAPE_MISMATCH);
  llvm::Error error = predict(function, makeExact(inputs), dims, liberties).moveInto(call.outputs);
  // An index out of range is an error only if something needs that element.
  call.outputs.mayFault |= !!error;
  // A requirement that waits for a size can be too late to be the first to fail.
  if (StringRef(llvm::toString(std::move(error))).contains("out of range") &&
      !call.refusals.empty())
    call.refusals.push_back(TENON_INDEX_OUT_OF_RANGE);
  return call;
}

/// A saved value that has sizes lies at the start of its room.
Bounded fillRoom(const Bounded &saved, ArrayRef<int64_t> shape) {
  Bounded room{{saved.value.getElementType(), shape}, {ElementType::F64, shape}};
  for (auto part : {&Bounded::value, &Bounded::radius})
    llvm::copy((saved.*part).getBytes(), (room.*part).getMutableData());
  return room;
}

/// The reference evaluates the derived graphs too. That is sound at kinks and ties, as finite
/// differences are not, but it takes the derivation on trust.
llvm::Error expectGradientCalls(ModuleOp module, const Gradient &layout, const ExpectedCall &model,
                                Liberties liberties, std::vector<ExpectedCall> &calls) {
  Tensors inputs = model.inputs;
  llvm::append_range(inputs, layout.parameters);
  llvm::Expected<Prediction> forward =
      predict(findFunction(module, Role::Forward), makeExact(inputs), model.dims, liberties);
  if (!forward || forward->mayFault)
    return forward.takeError();
  calls.push_back({TENON_FUNCTION_FORWARD, model.dims, inputs, model.outputs});

  Random random(calls.size());
  for (int32_t source : layout.sources) {
    const HostTensor &output = model.outputs.values[source].value;
    inputs.push_back(makeRandomTensor(output.getElementType(), output.getShape(), random));
  }
  FuncOp backward = findFunction(module, Role::Backward);
  // Where data decides an extent of a cotangent, that is a dimension of its own.
  DimValues dims = model.dims;
  for (auto [argument, input] : llvm::zip(backward.getArguments(), inputs))
    for (auto [extent, value] : llvm::zip_equal(shapeOf(argument), input.getShape()))
      if (!extent.getSymbol().empty())
        dims[extent.getSymbol()] = value;
  Values arguments = makeExact(inputs);
  for (const Bounded &saved : ArrayRef(forward->values).drop_front(model.outputs.values.size()))
    arguments.push_back(
        fillRoom(saved, valuesOf(shapeOf(backward.getArgument(arguments.size())), dims)));
  calls.push_back({TENON_FUNCTION_BACKWARD, dims, inputs});
  return predict(backward, arguments, dims, liberties).moveInto(calls.back().outputs);
}

} // namespace

llvm::Expected<std::vector<ExpectedCall>>
listExpectedCalls(ModuleOp module, const GradientOptions &gradient, Liberties liberties) {
  // Errors are bounded for plain ops, and for a scan as for a reduction.
  auto decomposeAll = [&] {
    module.walk([](Composite op) {
      if (!isa<ScanOp>(*op))
        decompose(op);
    });
  };
  decomposeAll();
  std::vector<ExpectedCall> calls;
  auto function = findFunction(module);
  for (const DimValues &dims : getRuns(module)) {
    Tensors inputs = makeInputs(function, dims, calls.size());
    if (calls.empty() && !gradient.targets.empty())
      makeGeneric(inputs);
    calls.push_back(expectModelCall(function, dims, inputs, liberties));
  }
  if (gradient.targets.empty())
    return calls;

  llvm::Expected<Gradient> layout = differentiate(module, gradient);
  if (!layout)
    return layout.takeError();
  decomposeAll();
  for (const ExpectedCall &model : std::exchange(calls, {})) {
    calls.push_back(model);
    if (model.refusals.empty() && !model.outputs.mayFault)
      if (llvm::Error error = expectGradientCalls(module, *layout, model, liberties, calls))
        return error;
  }
  return calls;
}

std::vector<std::string> findGradientTargets(ModuleOp module) {
  auto function = findFunction(module);
  // The compiler refuses to differentiate a cast of bits from one float type to another.
  bool isRefused = false;
  function.walk([&](MapOp map) {
    isRefused |= map.getFunction() == Function::BitCast && isFloat(elementTypeOf(map)) &&
                 isFloat(elementTypeOf(map.getInputs()[0]));
  });
  if (isRefused)
    return {};
  std::vector<std::string> names;
  for (unsigned position : llvm::seq(function.getNumArguments()))
    if (auto name = function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute))
      names.push_back(name.str());
  names.emplace_back("@weights");
  llvm::erase_if(names, [&](const std::string &name) {
    return llvm::errorToBool(makeObjective(module, {.targets = {name}}).takeError());
  });
  return names;
}

} // namespace tenon::fuzz
