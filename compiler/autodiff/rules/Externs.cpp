// The gradient of a user's C function is a second one.
#include "compiler/autodiff/rules/Rules.h"
#include "compiler/dialect/Extern.h"

namespace tenon::autodiff {
namespace {

/// The type of the gradient of `value`.
TensorType getGradientType(Value value) {
  return isDifferentiable(elementTypeOf(value)) ? typeOf(value)
                                                : typeOf(value).withShape({Expr(0)});
}

void differentiateExtern(Operation *op, Sweep &sweep) {
  auto call = cast<ExternOp>(op);
  GraphBuilder &graph = sweep.graph;
  if (!call.getGradient())
    graph.fail("the C function {0} has none; name a second function as \"gradient\" in the "
               "operator's declaration",
               call.getFunction());
  if (llvm::any_of(call.getAttributeValues(), [&](Value value) { return sweep.wants(value); }))
    graph.fail("the attributes of {0} get none; make the tensor an input", call.getFunction());
  if (graph.hasFailed())
    return;

  SmallVector<Value> arguments(call.getInputs());
  llvm::append_range(arguments, call.getResults());
  for (Value result : call.getResults())
    arguments.push_back(isDifferentiable(elementTypeOf(result))
                            ? sweep.takeOrZeros(result)
                            : graph.constant(HostTensor(elementTypeOf(result), {int64_t(0)})));
  llvm::append_range(arguments, call.getAttributeValues());
  Extern gradient{call.getGradient()->str(), "",
                  llvm::to_vector(call.getKeys().getAsValueRange<mlir::StringAttr>())};
  SmallVector<Value> gradients = callExtern(graph, gradient, arguments,
                                            llvm::map_to_vector(call.getInputs(), getGradientType));
  for (auto [input, contribution] : llvm::zip(call.getInputs(), gradients))
    sweep.add(input, contribution);
}

constexpr Rule rules[] = {{ExternOp::getOperationName(), differentiateExtern}};

} // namespace

const ArrayRef<Rule> externRules = rules;

} // namespace tenon::autodiff
