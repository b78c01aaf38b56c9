// The tables of ONNX operators, one for each family. docs/operators.md is generated from them.
#pragma once

#include "compiler/import/OperatorTables.h"
#include "compiler/import/onnx/Node.h"

namespace tenon::onnx {

constexpr int64_t newestOpset = 29;

/// From `first` to `last`, both included.
struct Interval {
  static constexpr int64_t unbounded = INT64_MAX;

  constexpr Interval(int64_t only) : first(only), last(only) {}
  constexpr Interval(int64_t first, int64_t last) : first(first), last(last) {}

  bool contains(int64_t value) const { return value >= first && value <= last; }
  /// "2", "2 to 4" or "1 or more"
  std::string str() const;

  int64_t first, last;
};

constexpr Interval since(int64_t opset) { return {opset, newestOpset}; }
constexpr Interval atLeast(int64_t count) { return {count, Interval::unbounded}; }

/// An operator has a row for each range of opsets in which it takes other inputs.
struct Operator {
  StringRef name;
  Interval opsets;
  Interval inputs;
  Results (*import)(GraphBuilder &graph, Node &node);
  /// What a user should know, in Markdown.
  StringRef limits;
};

using Family = OperatorFamily<Operator>;

#define FAMILY(name) extern const Family name##Family;
#include "compiler/import/onnx/Families.def"

/// The families of ONNX Runtime's own domain, and of that for classical machine learning.
ArrayRef<const Family *> getMicrosoftFamilies();
ArrayRef<const Family *> getMlFamilies();

/// Those of ONNX's two domains of previews.
extern const Family flexAttentionFamily, optimizerFamily;

/// The default domain has two names. Gives the empty one for both.
inline StringRef normalizeDomain(StringRef domain) { return domain == "ai.onnx" ? "" : domain; }

/// The row for an operator, or why there is none.
llvm::Expected<const Operator *> findOperator(StringRef domain, StringRef name, int64_t opset);

/// Whether an operator computes in f32 what it is given in f16 or bf16, and hands that on unrounded
/// to others like it. A norm that a model spells out would otherwise overflow halfway.
bool keepsPrecision(const Operator &row);

/// Whether an operator only moves the elements of its first input, which so keep a small type.
bool movesElements(const Operator &row);

/// Writes the tables as Markdown.
void printOperatorTables(llvm::raw_ostream &stream);

} // namespace tenon::onnx
