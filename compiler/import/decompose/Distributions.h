// Random numbers of the usual distributions. Each `key` is one of RandomKeys, and is used once.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// From `low` up to but not including `high`.
Value drawUniform(GraphBuilder &graph, Value key, ElementType type, ShapeRef shape, double low = 0,
                  double high = 1);
Value drawNormal(GraphBuilder &graph, Value key, ElementType type, ShapeRef shape, double mean = 0,
                 double deviation = 1);
/// Bools that are true with these probabilities.
Value drawBernoulli(GraphBuilder &graph, Value key, Value probabilities);
/// `count` i64 classes for each row of the matrix `logits`, with replacement. A class whose logit
/// is not finite is never drawn, and a row that has no other gives 0.
Value drawClasses(GraphBuilder &graph, Value key, Value logits, const Expr &count);

/// Zeroes each element with the probability `ratio`, a scalar, and scales the others so that the
/// mean stays. Gives the result, and whether each element is kept.
std::pair<Value, Value> dropOut(GraphBuilder &graph, Value key, Value input, Value ratio);

} // namespace tenon
