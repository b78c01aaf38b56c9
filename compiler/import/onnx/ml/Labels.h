// The only strings in a compiled model are the labels that it gives. A tensor of them is one of
// indices into a list that the compiler keeps, and hands on to the header and the metadata.
#pragma once

#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {

class SparseTensorProto;
class TensorProto;

/// Of TensorProto.data_type.
constexpr int64_t stringDataType = 8;

/// The strings `names[positions]`. A name that is repeated has one index.
Item makeText(GraphBuilder &graph, Value positions, ArrayRef<StringRef> names);

/// Nothing unless an initializer is a well-formed tensor of strings.
std::optional<Item> readText(GraphBuilder &graph, const TensorProto &tensor);
inline std::optional<Item> readText(GraphBuilder &, const SparseTensorProto &) { return {}; }

/// Imports a node. Strings may go through operators that move or compare elements, for which
/// `inputs` are first made to index one list.
Results importWithLabels(const Operator &row, GraphBuilder &graph, Node &node,
                         llvm::MutableArrayRef<Item> inputs);

} // namespace tenon::onnx
