// Operators that prepare features: they scale, fill in, pick and join them.
#include "compiler/import/onnx/ml/Families.h"
#include "compiler/import/onnx/ml/Scores.h"

#include <cmath>

namespace tenon::onnx {
namespace {

using enum Function;
using enum ElementType;

/// Fails unless an attribute has one value, or one for each feature of `x`.
void checkFeatures(GraphBuilder &graph, Value x, StringRef name, size_t count) {
  if (count != 1)
    graph.unify(graph.extent(x, -1), int64_t(count),
                "the input has {0} features, but the attribute \"" + name + "\" has {1} values");
}

/// f64 keeps its digits until the result is rounded.
Value toFloats(GraphBuilder &graph, Value x) {
  return elementTypeOf(x) == F64 ? x : graph.convert(x, F32);
}

Results importScaler(GraphBuilder &graph, Node &node) {
  Value x = toFloats(graph, node.input(0));
  for (auto [name, function] : {std::pair("offset", Sub), std::pair("scale", Mul)})
    if (SmallVector<double> values = node.getFloats(name); !values.empty()) {
      checkFeatures(graph, x, name, values.size());
      x = graph.map(function, {x, makeConstant(graph, F32, std::ssize(values), values)});
    }
  return graph.convert(x, F32);
}

Results importNormalizer(GraphBuilder &graph, Node &node) {
  StringRef kind = node.getChoice("norm", {"MAX", "L1", "L2"});
  Value x = graph.convert(node.input(0), F32);
  int64_t axis = rankOf(x) > 1;
  Value norm = kind == "MAX"
                   ? graph.reduce(Max, graph.select(graph.map(IsNan, {x}), -INFINITY, x), axis)
               : kind == "L1" ? graph.reduce(Add, graph.map(Abs, {x}), axis)
                              : graph.map(Sqrt, {graph.reduce(Add, graph.mul(x, x), axis)});
  return graph.div(x, graph.select(graph.map(Eq, {norm, 0}), 1, norm));
}

Results importImputer(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  SmallVector<double> floats = node.getFloats("imputed_value_floats");
  SmallVector<int64_t> integers = node.getInts("imputed_value_int64s");
  double missingFloat = node.getFloat("replaced_value_float", 0);
  Value missingInteger = makeIntegers(graph, {}, node.getInt("replaced_value_int64", 0));
  ElementType type = elementTypeOf(x);
  StringRef name = isFloat(type) ? "imputed_value_floats" : "imputed_value_int64s";
  size_t count = isFloat(type) ? floats.size() : integers.size();
  if (count == 0)
    return graph.fail("input 0 is {0}, and so needs the attribute \"{1}\"", typeOf(x).str(), name);
  checkFeatures(graph, x, name, count);
  if (!isFloat(type))
    return graph.select(graph.map(Eq, {x, missingInteger}),
                        graph.convert(makeIntegers(graph, int64_t(count), integers), type), x);
  Value isMissing =
      std::isnan(missingFloat) ? graph.map(IsNan, {x}) : graph.map(Eq, {x, missingFloat});
  return graph.select(isMissing, makeConstant(graph, type, int64_t(count), floats), x);
}

Results importBinarizer(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  return graph.convert(graph.map(Gt, {toFloats(graph, x), node.getFloat("threshold", 0)}),
                       elementTypeOf(x));
}

Results importArrayFeatureExtractor(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  return graph.take(rankOf(x) == 1 ? graph.unsqueeze(x, 0) : x, flatten(graph, node.input(1)), -1);
}

Results importFeatureVectorizer(GraphBuilder &graph, Node &node) {
  SmallVector<int64_t> lengths = node.getInts("inputdimensions");
  if (!checkLength(graph, "inputdimensions", lengths.size(), int64_t(node.getInputCount()),
                   "inputs"))
    return {};
  SmallVector<Value> parts;
  for (auto [index, length] : llvm::enumerate(lengths)) {
    if (length < 0 || length > INT32_MAX)
      return graph.fail("the attribute \"inputdimensions\" has the length {0}", length);
    Value x = graph.convert(node.input(index), F32);
    x = rankOf(x) < 2 ? graph.reshape(x, {1, elementCountOf(x)})
                      : mergeAxes(graph, x, 1, rankOf(x) - 1);
    Expr kept = min(graph.extent(x, 1), length);
    x = padAxis(graph, graph.sliceAxis(x, 1, 0, kept), 1, 0, length - kept);
    parts.push_back(x);
  }
  return graph.concat(parts, 1);
}

// clang-format off
const Operator operators[] = {
    {"ArrayFeatureExtractor", mlSince(1), 2,          importArrayFeatureExtractor},
    {"Binarizer",             mlSince(1), 1,          importBinarizer, "A NaN gives 0."},
    {"FeatureVectorizer",     mlSince(1), atLeast(1), importFeatureVectorizer},
    {"Imputer",               mlSince(1), 1,          importImputer},
    {"Normalizer",            mlSince(1), 1,          importNormalizer},
    {"Scaler",                mlSince(1), 1,          importScaler},
};
// clang-format on

} // namespace

const Family preprocessingFamily{"Preprocessing", operators};

} // namespace tenon::onnx
