// The formulas of the losses, which are PyTorch's with its default arguments.
#include "compiler/autodiff/Losses.h"

#include "compiler/autodiff/Ports.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Sizes.h"

namespace tenon::autodiff {
namespace {

using enum Function;

/// The class of a sample that does not count, such as padding.
constexpr double ignoredClass = -100;

Value meanSquaredError(GraphBuilder &graph, Ports &ports, Value output) {
  Value target = ports.addArgument(typeOf(output), "target");
  ElementType type = getComputeType(elementTypeOf(output));
  Value error = graph.sub(graph.convert(output, type), graph.convert(target, type));
  Value squares = isComplex(type) ? graph.map(Real, {graph.mul(error, graph.map(Conj, {error}))})
                                  : graph.mul(error, error);
  Value total = reduceAll(graph, Add, squares);
  return graph.div(total, graph.dim(typeOf(output).getElementCount()));
}

Value crossEntropy(GraphBuilder &graph, Ports &ports, Value logits) {
  if (rankOf(logits) == 0 || isComplex(elementTypeOf(logits)))
    return graph.fail(
        "cross-entropy needs real logits of shape [classes] or [batch, classes, ...]");
  int64_t axis = rankOf(logits) > 1 ? 1 : 0;
  Shape samples(shapeOf(logits));
  Value classCount = graph.dim(samples[axis]);
  samples.erase(samples.begin() + axis);
  Value target =
      ports.addArgument(TensorType::get(logits.getContext(), ElementType::I64, samples), "target");
  Value classes = graph.unsqueeze(target, axis), counts = graph.map(Ne, {classes, ignoredClass});
  // A gather would count another negative class from the end, so it is moved out of range.
  classes = graph.select(graph.map(Lt, {classes, 0}), classCount, classes);
  classes = graph.select(counts, classes, 0);

  ElementType type = getComputeType(elementTypeOf(logits));
  Value scores = graph.softmax(graph.convert(logits, type), axis, /*log=*/true);
  Value picked = takeAlong(graph, scores, classes, axis);
  Value total = graph.map(Neg, {reduceAll(graph, Add, graph.select(counts, picked, 0))});
  return graph.div(total, reduceAll(graph, Add, graph.convert(counts, type)));
}

} // namespace

llvm::Error attachLoss(FuncOp function, Loss loss) {
  Operation *terminator = function.front().getTerminator();
  mlir::OpBuilder builder(terminator);
  GraphBuilder graph(builder, getNodeLocation(function.getContext(), "loss", "--loss"));
  Ports ports(function);
  Value output = terminator->getOperand(0);
  if (!isFloat(getRealType(elementTypeOf(output))))
    graph.fail("it needs floats; pick another tensor with --output-tensor");
  else if (Sizes(function).occurIn(shapeOf(output)))
    graph.fail("its shape depends on data, so no target can be given before the call; compute the "
               "loss in the model, or after it on the tape");
  else
    ports.addResult(
        (loss == Loss::MeanSquared ? meanSquaredError : crossEntropy)(graph, ports, output),
        "loss");
  if (std::optional<std::string> error = graph.takeError())
    return makeError("--loss applies to the first output, \"{0}\", which is {1}: {2}",
                     getResultName(function, 0), typeOf(output).str(), *error);
  return llvm::Error::success();
}

} // namespace tenon::autodiff
