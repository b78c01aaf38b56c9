// Products of matrices and vectors, and distances between vectors.
#include "compiler/import/decompose/Einsum.h"
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/decompose/Selection.h"
#include "compiler/import/torch/families/Shared.h"

namespace tenon::torch {
namespace {

/// Halves stay so: a product sums them in f32 by itself.
Value getFactor(Node &node, size_t position) {
  node.ignore({"out_dtype"});
  return node.tensorAs(node.getArgumentName(position), node.getResultType());
}

Results importMatMul(GraphBuilder &graph, Node &node) {
  Array lhs(graph, getFactor(node, 0));
  return graph.matmul(*(node.getName() == "vdot" ? conjugate(lhs) : lhs), getFactor(node, 1));
}

Results importLinear(GraphBuilder &graph, Node &node) {
  Value weight = getFactor(node, 1), bias = node.optionalTensor("bias");
  Value result = graph.matmul(getFactor(node, 0), graph.moveAxis(weight, 0, -1));
  return bias ? graph.add(result, bias) : result;
}

Value multiplyPlainly(GraphBuilder &graph, Value a, Value b) { return graph.matmul(a, b); }
Value multiplyOuter(GraphBuilder &graph, Value a, Value b) {
  return graph.mul(graph.unsqueeze(a, 1), b);
}
Value sumProducts(GraphBuilder &graph, Value a, Value b) {
  return einsum(graph, "bik,bkj->ij", {a, b});
}

/// With a beta of 0, not even a NaN of `self` counts.
template <Value (*multiply)(GraphBuilder &, Value, Value)>
Results importAddProduct(GraphBuilder &graph, Node &node) {
  Value addend = getFactor(node, 0), lhs = getFactor(node, 1);
  Array product = scaleBy(node, "alpha", {graph, multiply(graph, lhs, getFactor(node, 2))});
  if (node.isZero("beta"))
    return *product;
  return *(product + scaleBy(node, "beta", {graph, addend}));
}

Results importOuter(GraphBuilder &graph, Node &node) {
  Value lhs = getFactor(node, 0);
  return multiplyOuter(graph, lhs, getFactor(node, 1));
}

/// Sums over pairs of axes. The result has the other axes of `a`, and then those of `b`.
Value contract(GraphBuilder &graph, Value a, Value b, Axes axesOfA, Axes axesOfB) {
  if (axesOfA.size() != axesOfB.size())
    return graph.fail("it needs as many axes of one operand as of the other");
  Shape shape;
  auto toMatrix = [&](Value x, Axes summed, Value other, Axes paired) {
    SmallVector<int64_t> order = axisRange(0, rankOf(x));
    Shape full(shapeOf(x));
    for (auto [axis, partner] : llvm::zip(summed, paired)) {
      int64_t own = graph.normalizeAxis(axis, rankOf(x));
      if (graph.hasFailed())
        return x;
      llvm::erase(order, own);
      order.push_back(own);
      if (full[own] == 1)
        full[own] = graph.extent(other, partner);
    }
    x = graph.transpose(graph.broadcast(x, full), order);
    if (graph.hasFailed() || order.size() < summed.size())
      return graph.fail("an axis is named twice");
    ShapeRef kept = shapeOf(x).drop_back(summed.size());
    llvm::append_range(shape, kept);
    return graph.reshape(x, {product(kept), product(shapeOf(x).drop_front(kept.size()))});
  };
  Value lhs = toMatrix(a, axesOfA, b, axesOfB), rhs = toMatrix(b, axesOfB, a, axesOfA);
  return graph.reshape(graph.matmul(lhs, graph.moveAxis(rhs, 0, 1)), shape);
}

Results importTensorDot(GraphBuilder &graph, Node &node) {
  Value a = getFactor(node, 0), b = getFactor(node, 1);
  if (node.getName() == "tensordot")
    return contract(graph, a, b, node.getInts("dims_self"), node.getInts("dims_other"));
  return rankOf(a) == 0 || rankOf(b) == 0 ? graph.mul(a, b) : contract(graph, a, b, -1, -1);
}

Results importEinsum(GraphBuilder &graph, Node &node) {
  node.ignore({"path"});
  SmallVector<Value> operands = node.tensors("tensors");
  return operands.empty() ? graph.fail("it has no operands")
                          : einsum(graph, node.getString("equation"), operands);
}

Results importBilinear(GraphBuilder &graph, Node &node) {
  Value result = einsum(graph, "...i,oij,...j->...o",
                        {node.tensor("input1"), node.tensor("weight"), node.tensor("input2")});
  return node.has("bias") ? graph.add(result, node.tensor("bias")) : result;
}

Results importTrilinear(GraphBuilder &graph, Node &node) {
  node.ignore({"unroll_dim"});
  int64_t rank = rankOf(node.self()) + std::ssize(node.getInts("expand1"));
  if (rank > 26)
    return graph.fail("it has more than 26 axes");
  auto spellWithout = [&](StringRef argument) {
    SmallVector<int64_t> absent = graph.normalizeAxes(node.getInts(argument), rank);
    std::string letters;
    for (int64_t axis : llvm::seq(rank))
      if (!llvm::is_contained(absent, axis))
        letters += char('a' + axis);
    return letters;
  };
  return einsum(graph,
                spellWithout("expand1") + "," + spellWithout("expand2") + "," +
                    spellWithout("expand3") + "->" + spellWithout("sumdim"),
                {node.tensor("i1"), node.tensor("i2"), node.tensor("i3")});
}

/// The cheapest pair of neighbours goes first.
Results importChain(GraphBuilder &graph, Node &node) {
  SmallVector<Value> factors = node.tensors(node.getSelfName());
  auto getCost = [&](size_t left) {
    Value next = factors[left + 1];
    return (elementCountOf(factors[left]) * (rankOf(next) == 2 ? shapeOf(next)[1] : 1))
        .evaluateAt(genericExtent);
  };
  while (factors.size() > 1) {
    size_t best = 0;
    for (size_t left : llvm::seq(factors.size() - 1))
      best = getCost(left) < getCost(best) ? left : best;
    factors[best] = graph.matmul(factors[best], factors[best + 1]);
    factors.erase(factors.begin() + best + 1);
  }
  return factors;
}

Results importKronecker(GraphBuilder &graph, Node &node) {
  Value a = getFactor(node, 0), b = getFactor(node, 1);
  Shape outer, inner, shape;
  for (int64_t axis : llvm::seq<int64_t>(-std::max(rankOf(a), rankOf(b)), 0)) {
    auto getExtent = [&](Value x) { return -axis > rankOf(x) ? 1 : graph.extent(x, axis); };
    outer.append({getExtent(a), 1});
    inner.append({1, getExtent(b)});
    shape.push_back(getExtent(a) * getExtent(b));
  }
  a = graph.reshape(a, outer);
  return graph.reshape(graph.mul(a, graph.reshape(b, inner)), shape);
}

Results importCross(GraphBuilder &graph, Node &node) {
  Value a = node.operand("self"), b = node.operand("other");
  int64_t first = llvm::find(shapeOf(a), 3) - shapeOf(a).begin();
  int64_t axis = node.getAxis("dim", rankOf(a), node.getName() == "cross" ? first : -1);
  auto turn = [&](Value x, int64_t by) {
    SmallVector<Value> parts = graph.split(x, axis, {by, 3 - by});
    return Array(graph, graph.concat({parts[1], parts[0]}, axis));
  };
  return *(turn(a, 1) * turn(b, 2) - turn(a, 2) * turn(b, 1));
}

Results importVectorDot(GraphBuilder &graph, Node &node) {
  Array x = conjugate(getOperand(graph, node)), terms = x * getOperand(graph, node, 1);
  int64_t axis = node.getAxis("dim", rankOf(*terms), -1);
  return rankOf(*terms) == 0 ? *terms : graph.squeeze(*reduce(Add, terms, axis), axis);
}

//===--- Distances ---===//

Results importCosineSimilarity(GraphBuilder &graph, Node &node) {
  Value x = node.operand("x1"), y = node.operand("x2");
  Shape shape = graph.broadcastShapes(shapeOf(x), shapeOf(y));
  SmallVector<int64_t> axes{node.getAxis("dim", std::ssize(shape), 1)};
  axes.resize(!shape.empty());
  auto toUnit = [&](Value vectors) {
    Array full(graph, graph.broadcast(vectors, shape)), norm = vectorNorm(full, 2, axes);
    return full / withGradientOf(of(Max, norm, node.getFloat("eps", 1e-8)), norm);
  };
  Array unit = toUnit(x);
  return graph.squeeze(*reduce(Add, unit * toUnit(y), axes), axes);
}

Results importDistance(GraphBuilder &graph, Node &node) {
  Value x = widen(graph, node.self());
  Array gap(graph, graph.sub(x, widen(graph, node.tensor(node.getArgumentName(1)))));
  gap = gap.as(promote(gap.getType(), node.getComputeType()));
  SmallVector<int64_t> axes = axisRange(0, rankOf(*gap));
  if (node.getName() == "pairwise_distance") {
    gap = gap + node.getFloat("eps", 1e-6);
    axes = llvm::to_vector(ArrayRef(axes).take_back());
  }
  Value norm = *vectorNorm(gap, node.getFloat("p", 2), axes);
  return node.getFlag("keepdim") ? norm : graph.squeeze(norm, axes);
}

/// Between all the rows of two matrices. PyTorch's gradient goes to each of the largest gaps whole.
Value measureRows(GraphBuilder &graph, Value a, Value b, double p) {
  a = graph.unsqueeze(a, -2);
  Array gaps(graph, graph.sub(a, graph.unsqueeze(b, -3))), norm = vectorNorm(gaps, p, -1);
  if (std::isinf(p))
    norm = withGradientOf(norm, reduce(Add, where(of(Abs, gaps) == norm, of(Abs, gaps), 0), -1));
  return graph.squeeze(*norm, -1);
}

/// As in PyTorch, many rows go through a product, which is faster but cancels.
Results importAllDistances(GraphBuilder &graph, Node &node) {
  Array a = getOperand(graph, node), b = getOperand(graph, node, 1);
  double p = node.getFloat("p", 2);
  int64_t mode = node.getInt("compute_mode", node.getName() == "_euclidean_dist");
  bool areFew = provablyLessEqual(max(graph.extent(*a, -2), graph.extent(*b, -2)), 25);
  if (p != 2 || mode == 2 || (mode == 0 && areFew))
    return measureRows(graph, *a, *b, p);
  b = {graph, graph.moveAxis(*b, -1, -2)};
  Array squares = Array(graph, graph.matmul(*(a * -2), *b)) + reduce(Add, a * a, -1);
  squares = squares + reduce(Add, b * b, -2);
  return *of(Sqrt, where(squares <= 0, 0, squares));
}

Results importPairDistances(GraphBuilder &graph, Node &node) {
  Value x = node.operand("self");
  Expr rows = graph.extent(x, 0);
  Value pairs = findTrue(graph, graph.map(Gt, {numberDiagonals(graph, rows, rows), 0}), "pairs");
  return graph.take(flatten(graph, measureRows(graph, x, x, node.getFloat("p", 2))), pairs, 0);
}

// clang-format off
const Operator operators[] = {
    {"matmul linalg_matmul mm bmm mv dot vdot _int_mm", importMatMul},
    {"linear",                                      importLinear},
    {"addmm baddbmm addmv",                         importAddProduct<multiplyPlainly>},
    {"addbmm",                                      importAddProduct<sumProducts>},
    {"addr",                                        importAddProduct<multiplyOuter>},
    {"outer ger",                                   importOuter},
    {"tensordot inner",                             importTensorDot},
    {"einsum",                                      importEinsum, Aliasing::None,
     "It contracts from left to right, and never gives a view."},
    {"bilinear",                                    importBilinear},
    {"_trilinear",                                  importTrilinear},
    {"linalg_multi_dot chain_matmul",               importChain},
    {"kron",                                        importKronecker},
    {"cross linalg_cross",                          importCross},
    {"linalg_vecdot",                               importVectorDot},
    {"cosine_similarity",                           importCosineSimilarity},
    {"dist pairwise_distance",                      importDistance},
    {"cdist _cdist_forward _euclidean_dist",        importAllDistances},
    {"pdist _pdist_forward",                        importPairDistances},
};
// clang-format on

} // namespace

const Family productFamily{"Products and distances", operators};

} // namespace tenon::torch
