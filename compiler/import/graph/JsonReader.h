// Reads the JSON form of a graph, or the parts of one that a file of operators has.
#pragma once

#include "compiler/import/graph/JsonValues.h"

namespace tenon::graph {

StringRef dropByteOrderMark(StringRef contents);

class JsonReader : public JsonValues {
public:
  using JsonValues::JsonValues;

  llvm::Expected<Graph> read(Json root);

protected:
  Constant readConstant(Json value);
  GraphNode readNode(Json value);

  /// Whether an attribute of a node may be "@name"; see Definition.h.
  bool takesReferences = false;

private:
  Input readInput(Json value);
  SubgraphRef readSubgraph(Json value, const Twine &role);
  AttributeValue readAttribute(Json value, AttributeKind kind, const Twine &role);
};

} // namespace tenon::graph
