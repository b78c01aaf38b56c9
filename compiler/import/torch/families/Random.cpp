// Operators that draw random numbers. These have PyTorch's distributions, but are Tenon's own.
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Distributions.h"
#include "compiler/import/decompose/Generators.h"
#include "compiler/import/torch/families/Shared.h"

#include <numbers>

namespace tenon::torch {
namespace {

Results importUniform(GraphBuilder &graph, Node &node) {
  node.ignore({"stride"});
  bool isPrimitive = node.has("shape");
  double low = node.getFloat(isPrimitive ? "low" : "from", 0),
         high = node.getFloat(isPrimitive ? "high" : "to", 1);
  return drawUniform(graph, node.makeKey(), node.getResultType(),
                     isPrimitive ? node.getShape("shape") : getNewShape(node), low, high);
}

/// As in PyTorch, no gradient reaches the mean or the deviation.
Results importNormal(GraphBuilder &graph, Node &node) {
  node.ignore({"requires_grad"});
  bool isLog = node.getName() == "log_normal";
  Array mean = getOperand(graph, node, "mean", isLog),
        deviation = getOperand(graph, node, "std", isLog ? 2 : 1);
  Shape shape =
      graph.broadcastShapes(node.has("shape") ? node.getShape("shape") : getNewShape(node),
                            graph.broadcastShapes(shapeOf(*mean), shapeOf(*deviation)));
  auto draw = [&] {
    return Array(graph, drawNormal(graph, node.makeKey(), getRealType(mean.getType()), shape));
  };
  Array drawn = draw();
  if (isComplex(mean.getType()))
    drawn = of(Complex, drawn, draw()) * std::sqrt(0.5);
  drawn = detach(drawn * deviation + mean);
  return *(isLog ? of(Exp, drawn) : drawn);
}

/// u64
Value drawWords(GraphBuilder &graph, Node &node, ShapeRef shape) {
  Value key = node.makeKey();
  auto [low, high] = threefry(graph, key, splitWords(graph, numberElements(graph, shape)));
  return joinWords(graph, low, high);
}

/// Without an upper bound, up to the last that the type holds exactly.
Results importIntegers(GraphBuilder &graph, Node &node) {
  ElementType type = node.getResultType();
  int bits = type == Bool      ? 1
             : isInteger(type) ? int(8 * getByteSize(type)) - isSigned(type)
             : type == BF16    ? 8
             : type == F16     ? 11
             : type == F32     ? 24
                               : 53;
  StringRef end = node.has("to") ? "to" : "high";
  Array low(graph, node.tensorAs(node.has("from") ? "from" : "low", I64, 0));
  Array high(graph, node.has(end) ? graph.convert(node.tensorAs(end, I64), U64)
                                  : graph.scalar(U64, std::ldexp(1, bits) + isFloat(type)));
  Array words(graph, drawWords(graph, node, getNewShape(node)));
  return *(of(Rem, words, high - low.as(U64)).as(I64) + low);
}

Results importPermutation(GraphBuilder &graph, Node &node) {
  Shape count = node.getShape("n");
  return findTop(graph, drawWords(graph, node, count), 0, product(count), /*largest=*/false);
}

Results importBernoulli(GraphBuilder &graph, Node &node) {
  Value shares = node.tensorAs(node.has("p") ? "p" : "self", promote(node.getResultType(), F32));
  if (node.getOverload() == "float" && !node.has("p"))
    shares = graph.scalar(F32, 0.5);
  return drawBernoulli(graph, node.makeKey(), graph.broadcast(shares, getNewShape(node)));
}

/// Above 0 and below 1, in the shape of `self`.
Array drawFraction(GraphBuilder &graph, Node &node) {
  ElementType type = promote(getComputeType(elementTypeOf(node.self())), F32);
  return of(Max, Array(graph, drawUniform(graph, node.makeKey(), type, shapeOf(node.self()))),
            type == F32 ? 0x1p-25 : 0x1p-54);
}

Array drawExponential(GraphBuilder &graph, Node &node) {
  return -of(Log1p, -drawFraction(graph, node));
}

Results importExponential(GraphBuilder &graph, Node &node) {
  return *(drawExponential(graph, node) / node.getFloat("lambd", 1));
}

Results importGeometric(GraphBuilder &graph, Node &node) {
  return *of(Ceil, drawExponential(graph, node) / -std::log1p(-node.getFloat("p")));
}

Results importCauchy(GraphBuilder &graph, Node &node) {
  Array slope = of(Tan, (drawFraction(graph, node) - 0.5) * std::numbers::pi);
  return *(slope * node.getFloat("sigma", 1) + node.getFloat("median", 0));
}

/// Without replacement, the classes come in the order in which they finish a race.
Results importMultinomial(GraphBuilder &graph, Node &node) {
  Array weights(graph, widen(graph, node.self()));
  Expr count = node.getExpr("num_samples");
  if (!node.getFlag("replacement"))
    return findTop(graph, *(weights / drawExponential(graph, node)), -1, count, /*largest=*/true);
  bool isVector = rankOf(*weights) == 1;
  Value logits = graph.map(Log, {isVector ? graph.unsqueeze(*weights, 0) : *weights});
  Value classes = drawClasses(graph, node.makeKey(), logits, count);
  return isVector ? graph.squeeze(classes, 0) : classes;
}

// clang-format off
const Operator operators[] = {
    {"rand rand_like uniform prims.uniform",        importUniform, Aliasing::None,
     "This family draws [Tenon's random numbers](random.md), not those of `torch.manual_seed`."},
    {"randn randn_like normal normal_functional log_normal prims.normal", importNormal},
    {"randint randint_like random",                 importIntegers},
    {"randperm",                                    importPermutation},
    {"bernoulli",                                   importBernoulli},
    {"exponential",                                 importExponential},
    {"geometric",                                   importGeometric},
    {"cauchy",                                      importCauchy},
    {"multinomial",                                 importMultinomial},
};
// clang-format on

} // namespace

const Family randomFamily{"Random numbers", operators};

} // namespace tenon::torch
