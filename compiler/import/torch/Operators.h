// The tables of PyTorch's operators, one for each family. docs/operators-pytorch.md is generated
// from them.
#pragma once

#include "compiler/import/OperatorTables.h"
#include "compiler/import/torch/Node.h"

namespace tenon::torch {

/// Whether the results share the memory of the first argument.
enum class Aliasing : uint8_t {
  None,
  View,
  IfPossible, ///< as with reshape
  Memory,     ///< as with as_strided; `self` is then the tensor that owns the memory
};

/// A row has all overloads of its operators, and their variants NAME_ (in place), NAME_copy (of a
/// view) and NAME.out.
struct Operator {
  /// With spaces between them. Those outside aten have their namespace, as "higher_order.cond".
  StringRef names;
  Results (*import)(GraphBuilder &graph, Node &node);
  Aliasing aliasing = Aliasing::None;
  /// What a user should know, in Markdown.
  StringRef limits;
};

using Family = OperatorFamily<Operator>;

#define FAMILY(name) extern const Family name##Family;
#include "compiler/import/torch/Families.def"

struct Lookup {
  const Operator *row;
  StringRef name;
  bool isInPlace = false, isCopy = false, hasOut = false;
};

/// The row for a target such as "aten.add_.Tensor", or why there is none.
llvm::Expected<Lookup> findOperator(StringRef target);

/// Writes the tables as Markdown.
void printOperatorTables(llvm::raw_ostream &stream);

} // namespace tenon::torch
