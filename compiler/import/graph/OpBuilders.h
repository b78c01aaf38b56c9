// How to build those ops of the graph format that take more than a line. OpTable.cpp has the rows.
#pragma once

#include "compiler/import/graph/OpTable.h"

namespace tenon::graph {

/// The attribute "shape", which must have no negative extent when the model is called.
Shape getShape(GraphBuilder &graph, const Operands &node);
/// The attribute "function".
Function getReduction(GraphBuilder &graph, const Operands &node);

Results buildDims(GraphBuilder &graph, const Operands &node);
Results buildTranspose(GraphBuilder &graph, const Operands &node);
Results buildSlice(GraphBuilder &graph, const Operands &node);
Results buildSplit(GraphBuilder &graph, const Operands &node);
Results buildGather(GraphBuilder &graph, const Operands &node);
Results buildScatter(GraphBuilder &graph, const Operands &node);
Results buildPool(GraphBuilder &graph, const Operands &node);
Results buildConv(GraphBuilder &graph, const Operands &node);
Results buildAttention(GraphBuilder &graph, const Operands &node);
Results buildExtern(GraphBuilder &graph, const Operands &node);
Results buildIf(GraphBuilder &graph, const Operands &node);
Results buildLoop(GraphBuilder &graph, const Operands &node, bool isConditional);
Results buildSize(GraphBuilder &graph, const Operands &node);
Results buildExtent(GraphBuilder &graph, const Operands &node);
Results buildRequire(GraphBuilder &graph, const Operands &node);

} // namespace tenon::graph
