// Support vector machines, in the form that LIBSVM stores them.
#include "compiler/import/onnx/ml/Families.h"
#include "compiler/import/onnx/ml/Scores.h"

namespace tenon::onnx {
namespace {

using enum Function;
using enum ElementType;

/// The kernel function of each row with each of `count` support vectors.
Value applyKernel(GraphBuilder &graph, Node &node, int64_t count) {
  Value x = readRows(graph, node);
  Value vectors = readMatrix(graph, node, "support_vectors", count, x);
  StringRef kind = node.getChoice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  SmallVector<double> parameters = node.getFloats("kernel_params");
  if (!parameters.empty())
    checkLength(graph, "kernel_params", parameters.size(), 3,
                "parameters: gamma, coef0 and degree");
  parameters.resize(3);
  double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  if (kind == "RBF") {
    // Not by a product, whose terms would cancel for the nearest vectors, which matter most.
    Value gaps = graph.sub(graph.unsqueeze(x, 2), graph.transpose(vectors, {1, 0}));
    Value distances = graph.squeeze(graph.reduce(Add, graph.mul(gaps, gaps), 1), 1);
    return graph.map(Exp, {graph.mul(distances, -gamma)});
  }
  Value products = multiplyRows(graph, x, vectors);
  if (kind == "LINEAR")
    return products;
  products = graph.add(graph.mul(products, gamma), offset);
  return kind == "POLY" ? graph.map(Pow, {products, degree}) : graph.map(Tanh, {products});
}

/// For `count` scores, of `x` or of the kernel function.
Value weigh(GraphBuilder &graph, Node &node, Value x, int64_t count) {
  Value coefficients = readMatrix(graph, node, "coefficients", count, x);
  SmallVector<double> rho = node.getFloats("rho");
  if (rho.empty())
    return graph.fail("the attribute \"rho\" is missing");
  return graph.add(multiplyRows(graph, x, coefficients), rho[0]);
}

/// Without support vectors, the coefficients apply to the features.
Value computeLinearScores(GraphBuilder &graph, Node &node, int64_t count) {
  node.ignore({"kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b"});
  return weigh(graph, node, readRows(graph, node), count);
}

Results importSvmRegressor(GraphBuilder &graph, Node &node) {
  readTransform(node); // ONNX Runtime applies none
  int64_t count = node.getInt("n_supports", 0);
  Value score = count == 0 ? computeLinearScores(graph, node, 1)
                           : weigh(graph, node, applyKernel(graph, node, count), 1);
  if (!node.getFlag("one_class"))
    return score;
  return graph.select(graph.map(Gt, {score, 0}), graph.scalar(F32, 1), -1);
}

/// One classifier decides between each pair of classes, in the order (0, 1), (0, 2), ... (1, 2),
/// ...
class Pairs {
public:
  Pairs(GraphBuilder &graph, int64_t classCount) : graph(graph), classCount(classCount) {}

  int64_t getCount() const { return classCount * (classCount - 1) / 2; }

  /// [rows, pairs], positive where the first class wins. Each vector belongs to a class, and has a
  /// coefficient against each of the others.
  Value decide(Value kernel, Value coefficients, ArrayRef<int64_t> vectorCounts) const {
    // The two classes' shares may be thousands of times their sum.
    kernel = graph.convert(kernel, F64);
    coefficients = graph.convert(coefficients, F64);
    SmallVector<Value> shares;
    for (int64_t start = 0; int64_t count : vectorCounts) {
      shares.push_back(multiplyRows(graph, graph.sliceAxis(kernel, 1, start, count),
                                    graph.sliceAxis(coefficients, 1, start, count)));
      start += count;
    }
    Value all = graph.concat(shares, 1);
    SmallVector<int64_t> firsts, seconds;
    for (int64_t first : llvm::seq(classCount))
      for (int64_t second : llvm::seq(first + 1, classCount)) {
        firsts.push_back(first * (classCount - 1) + second - 1);
        seconds.push_back(second * (classCount - 1) + first);
      }
    Value sums = graph.add(graph.take(all, makeIntegers(graph, getCount(), firsts), 1),
                           graph.take(all, makeIntegers(graph, getCount(), seconds), 1));
    return graph.convert(sums, F32);
  }

  /// From the first class's share of each pair, [rows, i, j]: that of class i against class j.
  Value tabulate(Value shares) const {
    SmallVector<int64_t> pairs(classCount * classCount);
    for (int64_t pair = 0; int64_t first : llvm::seq(classCount))
      for (int64_t second : llvm::seq(first + 1, classCount))
        pairs[first * classCount + second] = pairs[second * classCount + first] = pair++;
    Value table = graph.take(shares, makeIntegers(graph, {classCount, classCount}, pairs), 1);
    return graph.select(compare(Lt), table, graph.select(compare(Gt), graph.sub(1, table), 0));
  }

  /// The probabilities p that agree best with those of the pairs, by the second method of Wu, Lin
  /// and Weng: it minimizes p'Qp one class at a time. It stops early, so each row has to stop just
  /// where it does in LIBSVM.
  Value couple(Value table) const {
    constexpr int64_t maxSweeps = 100;
    Value against = graph.transpose(table, {0, 2, 1});
    Value q = graph.select(compare(Eq), graph.reduce(Add, graph.mul(against, against), 2),
                           graph.map(Neg, {graph.mul(against, table)}));
    Value start = graph.splat(F32, {graph.extent(q, 0), classCount}, 1 / double(classCount));
    auto sweep = [&](const Expr &, ValueRange carried) -> SmallVector<Value> {
      Value p = carried[1];
      Value slopes = graph.squeeze(graph.reduce(Add, graph.mul(q, graph.unsqueeze(p, 1)), 2), 2);
      Value cost = graph.reduce(Add, graph.mul(p, slopes), 1);
      Value error = graph.reduce(Max, graph.map(Abs, {graph.sub(slopes, cost)}), 1);
      Value goesOn = graph.map(Ge, {error, 0.005 / double(classCount)});
      SmallVector<Value> next =
          graph.loop(classCount, {p, slopes, cost},
                     [&](const Expr &turn, ValueRange state) { return improve(q, turn, state); });
      return {reduceAll(graph, Max, goesOn), graph.select(goesOn, next.empty() ? p : next[0], p)};
    };
    SmallVector<Value> last =
        graph.loopWhile(Expr(maxSweeps), {graph.scalar(Bool, 1), start}, sweep);
    return last.empty() ? start : last[1];
  }

private:
  /// Of the row of a table of classes with its column.
  Value compare(Function function) const {
    return graph.map(function, {positionsAlong(graph, classCount, 0, 2),
                                positionsAlong(graph, classCount, 1, 2)});
  }

  /// Moves one class's probability, and scales all to a sum of 1. The state is p, Qp and p'Qp.
  SmallVector<Value> improve(Value q, const Expr &turn, ValueRange state) const {
    Value p = state[0], slopes = state[1], cost = state[2], row = pick(graph, q, 1, turn);
    Value curvature = graph.sliceAxis(row, 1, turn, 1), slope = graph.sliceAxis(slopes, 1, turn, 1);
    Value step = graph.div(graph.sub(cost, slope), curvature), sum = graph.add(step, 1);
    Value isTurn = graph.map(Eq, {positionsAlong(graph, classCount, 1, 2), graph.dim(turn)});
    Value change = graph.mul(step, graph.add(graph.mul(step, curvature), graph.mul(slope, 2)));
    return {graph.div(graph.select(isTurn, graph.add(p, step), p), sum),
            graph.div(graph.add(slopes, graph.mul(step, row)), sum),
            graph.div(graph.add(cost, change), graph.mul(sum, sum))};
  }

  GraphBuilder &graph;
  int64_t classCount;
};

Results classifyLinearly(GraphBuilder &graph, Node &node, const Classes &classes) {
  Value scores = computeLinearScores(graph, node, classes.getCount());
  return {classes.getBest(scores), transformScores(graph, scores, readTransform(node))};
}

Results importSvmClassifier(GraphBuilder &graph, Node &node) {
  Classes classes(graph, node, "classlabels_ints");
  int64_t classCount = classes.getCount(), vectorCount = 0;
  SmallVector<int64_t> vectorCounts = node.getInts("vectors_per_class");
  for (int64_t count : vectorCounts) {
    if (count < 0 || count > INT32_MAX)
      return graph.fail("the attribute \"vectors_per_class\" has the count {0}", count);
    vectorCount += count;
  }
  if (vectorCount == 0)
    return classifyLinearly(graph, node, classes);
  if (classCount < 2)
    return graph.fail("with support vectors it needs two classes or more");

  Pairs pairs(graph, classCount);
  auto readForPairs = [&](StringRef name) {
    SmallVector<double> values = node.getFloats(name);
    checkLength(graph, name, values.size(), pairs.getCount(), "pairs of classes");
    return makeConstant(graph, F32, std::ssize(values), values);
  };
  Value rho = readForPairs("rho"), kernel = applyKernel(graph, node, vectorCount);
  checkLength(graph, "vectors_per_class", vectorCounts.size(), classCount, "classes");
  checkLength(graph, "coefficients", node.getFloats("coefficients").size(),
              countElements({vectorCount, classCount - 1}), "pairs of a vector and another class");
  Value coefficients = readMatrix(graph, node, "coefficients", classCount - 1, kernel);
  if (graph.hasFailed())
    return {};
  Value margins = graph.add(pairs.decide(kernel, coefficients, vectorCounts), rho);
  Value wins = pairs.tabulate(graph.convert(graph.map(Gt, {margins, 0}), F32));
  Item labels = classes.getBest(graph.squeeze(graph.reduce(Add, wins, 2), 2));

  Transform transform = readTransform(node);
  if (!node.getFloats("prob_a").empty() || !node.getFloats("prob_b").empty()) {
    constexpr double least = 1e-7;
    Value slopes = readForPairs("prob_a"), offsets = readForPairs("prob_b");
    Value odds = graph.map(Neg, {graph.add(graph.mul(margins, slopes), offsets)});
    Value shares = graph.bound(Min, graph.bound(Max, graph.map(Sigmoid, {odds}), least), 1 - least);
    return {labels, transformScores(graph, pairs.couple(pairs.tabulate(shares)), transform)};
  }
  return {labels, classCount > 2
                      ? transformScores(graph, margins, transform)
                      : completeScores(graph, margins, transform, transform != Transform::None)};
}

// clang-format off
const Operator operators[] = {
    {"SVMClassifier", mlSince(1), 1, importSvmClassifier},
    {"SVMRegressor",  mlSince(1), 1, importSvmRegressor},
};
// clang-format on

} // namespace

const Family supportVectorFamily{"Support vector machines", operators};

} // namespace tenon::onnx
