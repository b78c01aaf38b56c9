// Activation functions in terms of elementwise ops. All of them keep a NaN.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

Value relu(GraphBuilder &graph, Value x);
/// `high` wins if the bounds cross.
Value clamp(GraphBuilder &graph, Value x, GraphBuilder::Operand low, GraphBuilder::Operand high);
Value leakyRelu(GraphBuilder &graph, Value x, GraphBuilder::Operand slope);
Value elu(GraphBuilder &graph, Value x, double alpha);
Value celu(GraphBuilder &graph, Value x, double alpha);
Value hardSigmoid(GraphBuilder &graph, Value x, double slope, double offset);
Value hardSwish(GraphBuilder &graph, Value x);
Value selu(GraphBuilder &graph, Value x, double alpha, double gamma);
/// x * sigmoid(alpha * x)
Value swish(GraphBuilder &graph, Value x, double alpha = 1);
/// These two are outer * f(inner * x).
Value scaledTanh(GraphBuilder &graph, Value x, double outer, double inner);
Value scaledSoftplus(GraphBuilder &graph, Value x, double outer, double inner);
Value softplus(GraphBuilder &graph, Value x);
Value mish(GraphBuilder &graph, Value x);
Value softsign(GraphBuilder &graph, Value x);
Value gelu(GraphBuilder &graph, Value x, bool approximateWithTanh);

} // namespace tenon
