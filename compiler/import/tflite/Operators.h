// The tables of TFLite operators, one for each family. docs/operators-tflite.md is generated from
// them.
#pragma once

#include "compiler/import/OperatorTables.h"
#include "compiler/import/tflite/Invocation.h"

namespace tenon::tflite {

/// How an operator's results on 8-bit tensors compare with those of LiteRT's reference kernel.
enum Fidelity : uint8_t {
  Unquantized, ///< it has no such kernel
  Exact,       ///< the same integers
  OneStep,     ///< computed in f32 and rounded
};

constexpr size_t anyCount = SIZE_MAX;

struct Operator {
  StringRef name;
  size_t maxInputs;
  Fidelity fidelity;
  Results (*import)(GraphBuilder &graph, Invocation &node);
  /// What a user should know, in Markdown.
  StringRef limits;
};

using Family = OperatorFamily<Operator>;

#define FAMILY(name) extern const Family name##Family;
#include "compiler/import/tflite/Families.def"

/// The row of a builtin operator, or null.
const Operator *findOperator(stored::BuiltinOperator code);
/// The same for any operator of a file.
const Operator *findOperator(const File &file, const stored::Operator &op);
/// Why an operator has no row.
StringRef explainGap(stored::BuiltinOperator code);

/// Writes the tables as Markdown.
void printOperatorTables(llvm::raw_ostream &stream);

} // namespace tenon::tflite
