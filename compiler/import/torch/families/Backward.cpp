// The backward operators of activations and selections. A program has them where the model calls
// torch.autograd.grad. Those of views are with the views.
#include "compiler/import/torch/families/Shared.h"

#include <numbers>

namespace tenon::torch {
namespace {

/// A formula of the incoming gradient, of the operator's input or result, and of its numbers.
template <Array (*formula)(Array g, Array x, Node &node)>
Results importBackward(GraphBuilder &graph, Node &node) {
  node.ignore({"buffer", "self_is_result", "input_dtype"});
  Array g = getOperand(graph, node);
  Array x = getOperand(graph, node, node.has("self_or_result") ? 5 : 1);
  return *formula(g, x, node);
}

Array sigmoid(Array g, Array y, Node &) { return g * conjugate(y * (1 - y)); }
Array tanh(Array g, Array y, Node &) { return g * conjugate(1 - y * y); }
Array logSigmoid(Array g, Array x, Node &) { return g * of(Sigmoid, -x); }
Array hardSigmoid(Array g, Array x, Node &) { return where(of(Abs, x) < 3, g / 6, 0); }
Array hardSwish(Array g, Array x, Node &) {
  return where(x <= -3, 0, where(x < 3, g * (x / 3 + 0.5), g));
}
Array threshold(Array g, Array x, Node &node) {
  return where(x <= node.getFloat("threshold"), 0, g);
}
Array hardTanh(Array g, Array x, Node &node) {
  return where((x <= node.getFloat("min_val")) | (x >= node.getFloat("max_val")), 0, g);
}
Array leakyRelu(Array g, Array x, Node &node) {
  return where(x > 0, g, g * node.getFloat("negative_slope"));
}
Array shrink(Array g, Array x, Node &node) {
  return where(of(Abs, x) <= node.getFloat("lambd"), 0, g);
}

Array silu(Array g, Array x, Node &) {
  Array gate = of(Sigmoid, x);
  return g * gate * (1 + x * (1 - gate));
}

Array mish(Array g, Array x, Node &) {
  Array gate = of(Tanh, of(Log1p, of(Exp, of(Min, x, 20))));
  return g * (gate + x * of(Sigmoid, x) * (1 - gate * gate));
}

Array gelu(Array g, Array x, Node &node) {
  double scale = std::sqrt(2 / std::numbers::pi);
  if (node.getChoice("approximate", {"none", "tanh"}) == "none")
    return g * 0.5 * (1 + of(Erf, x / std::numbers::sqrt2) + x * of(Exp, x * x * -0.5) * scale);
  Array cubic = x * x * 0.044715, curve = of(Tanh, x * scale * (1 + cubic));
  return g * 0.5 * (1 + curve + x * (1 - curve * curve) * scale * (1 + 3 * cubic));
}

Array elu(Array g, Array x, Node &node) {
  double scale = node.getFloat("scale"), left = node.getFloat("alpha") * scale,
         inner = node.getFloat("input_scale");
  Array curve = node.getFlag("is_result") ? x + left : of(Exp, where(x <= 0, x, 0) * inner) * left;
  return g * where(x <= 0, curve * inner, scale);
}

Array softplus(Array g, Array x, Node &node) {
  x = x * node.getFloat("beta");
  return where(x > node.getFloat("threshold"), g, g * of(Sigmoid, x));
}

Array logit(Array g, Array x, Node &node) {
  double margin = node.getFloat("eps", -1), low = std::max(margin, 0.0);
  return where((x < low) | (x > 1 - low), margin < 0 ? NAN : 0, g / (x * (1 - x)));
}

Array sumAlongDim(Array x, Node &node) {
  return rankOf(*x) == 0 ? x : reduce(Add, x, node.getAxis("dim", rankOf(*x)));
}
Array softmax(Array g, Array y, Node &node) {
  node.ignore({"dim"});
  return y * (g - sumAlongDim(g * y, node));
}
Array logSoftmax(Array g, Array y, Node &node) {
  node.ignore({"dim"});
  return g - of(Exp, y) * sumAlongDim(g, node);
}

Array glu(Array g, Array x, Node &node) {
  GraphBuilder &graph = *g.graph;
  int64_t axis = node.getAxis("dim", rankOf(*x));
  SmallVector<Value> halves = graph.split(*x, axis, Shape(2, graph.extent(*g, axis)));
  Array gate = of(Sigmoid, Array(graph, halves[1])), passed = g * gate;
  return {graph, graph.concat({*passed, *(passed * Array(graph, halves[0]) * (1 - gate))}, axis)};
}

Results importPrelu(GraphBuilder &graph, Node &node) {
  Array g = getOperand(graph, node), x = getOperand(graph, node, "self");
  return {*where(x > 0, g, g * getOperand(graph, node, "weight")), *where(x > 0, 0, g * x)};
}

/// Adds the gradient to zeros, where a gather or a reduction with positions has read.
Results importSelection(GraphBuilder &graph, Node &node) {
  node.ignore({"sparse_grad"});
  Shape shape = node.has("self") ? Shape(shapeOf(node.tensor("self")))
                                 : node.getShape(node.has("sizes") ? "sizes" : "self_sizes");
  int64_t rank = std::ssize(shape), axis = node.getAxis("dim", rank);
  Value g = node.self(), index = node.tensor(node.has("index") ? "index" : "indices");
  if (bool keepsAxis = node.getFlag("keepdim", true); rank == 0) {
    return reduceAll(graph, Add, g);
  } else if (node.has("self_sizes")) {
    index = alongAxis(graph, index, axis, rank);
  } else if (!keepsAxis) {
    g = graph.unsqueeze(g, axis);
    index = graph.unsqueeze(index, axis);
  }
  return graph.scatter(Add, graph.splat(elementTypeOf(g), shape, 0), g, index,
                       shareAllAxesBut(axis, rank));
}

Results importUnfold(GraphBuilder &graph, Node &node) {
  Shape shape = node.getShape("input_sizes");
  int64_t rank = std::ssize(shape), axis = node.getAxis("dim", rank);
  Value g = node.self(), step = node.tensorAs("step", I64);
  Expr size = node.getExpr("size");
  if (rank == 0)
    return reduceAll(graph, Add, g);
  Value starts = graph.mul(positionsAlong(graph, graph.extent(g, axis), axis, rank + 1), step);
  return graph.scatter(Add, graph.splat(elementTypeOf(g), shape, 0), g,
                       graph.add(starts, graph.iota(size, 0)), shareAllAxesBut(axis, rank));
}

// clang-format off
const Operator operators[] = {
    {"sigmoid_backward",                            importBackward<sigmoid>},
    {"tanh_backward",                               importBackward<tanh>},
    {"log_sigmoid_backward",                        importBackward<logSigmoid>},
    {"hardsigmoid_backward",                        importBackward<hardSigmoid>},
    {"hardswish_backward",                          importBackward<hardSwish>},
    {"threshold_backward",                          importBackward<threshold>},
    {"hardtanh_backward",                           importBackward<hardTanh>},
    {"leaky_relu_backward",                         importBackward<leakyRelu>},
    {"hardshrink_backward softshrink_backward",     importBackward<shrink>},
    {"silu_backward",                               importBackward<silu>},
    {"mish_backward",                               importBackward<mish>},
    {"gelu_backward",                               importBackward<gelu>},
    {"elu_backward",                                importBackward<elu>},
    {"softplus_backward",                           importBackward<softplus>},
    {"logit_backward",                              importBackward<logit>},
    {"glu_backward",                                importBackward<glu>},
    {"_softmax_backward_data",                      importBackward<softmax>},
    {"_log_softmax_backward_data",                  importBackward<logSoftmax>},
    {"_prelu_kernel_backward",                      importPrelu},
    {"gather_backward index_select_backward value_selecting_reduction_backward", importSelection},
    {"unfold_backward",                             importUnfold},
};
// clang-format on

} // namespace

const Family backwardFamily{"Backward operators", operators};

} // namespace tenon::torch
