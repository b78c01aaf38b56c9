// An ExportedProgram, as far as Tenon needs it. PyTorch's torch/_export/serde/schema.py defines
// the JSON.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Error.h"

namespace tenon::torch {

/// A number, or else SymPy's text for an expression over the dimensions.
struct Formula {
  StringRef text;
  int64_t number = 0;
};

/// What PyTorch found a tensor to be when it traced the model.
struct Declaration {
  /// Fails for a tensor that Tenon cannot hold.
  llvm::Error check() const;

  std::optional<ElementType> type;
  SmallVector<Formula, 4> sizes, strides;
  Formula offset;
  bool requiresGradient = false, isSparse = false;
};

struct Graph;

struct Argument {
  /// A `Name` stands for a tensor or a number that the graph computes. A `Setting` is a device, a
  /// layout or a memory format.
  enum Kind : uint8_t {
    None,
    Name,
    Bool,
    Int,
    Float,
    Complex,
    String,
    Type,
    List,
    Subgraph,
    Setting
  };

  Kind kind = None;
  StringRef text;
  int64_t integer = 0;
  double real = 0, imaginary = 0;
  std::vector<Argument> list;
  std::shared_ptr<const Graph> graph;
};

struct Call {
  StringRef name, target;
  /// Those that have their default values are left out.
  std::vector<std::pair<StringRef, Argument>> inputs;
  /// With lists spread out.
  std::vector<Argument> outputs;
};

struct Graph {
  std::vector<Argument> inputs, outputs;
  std::vector<Call> calls;
  llvm::StringMap<Declaration> tensors;
  /// The names of numbers, with the formulas of the integers.
  llvm::StringMap<std::pair<ElementType, Formula>> numbers;
  llvm::StringSet<> usedNames;
};

/// What an input or an output of the outermost graph is.
struct Port {
  /// A `Mutation` is the next value of a stored tensor, and an `InputMutation` that of a user's.
  enum Kind : uint8_t { User, Parameter, Buffer, Constant, Mutation, InputMutation, Unused };

  bool isStored() const { return kind == Parameter || kind == Buffer || kind == Constant; }
  bool isInStateDict() const { return kind == Parameter || kind == Buffer; }

  Kind kind = Unused;
  /// The name of what is stored or mutated, or the one that Tenon gives a user's output.
  StringRef target;
};

struct Range {
  StringRef formula;
  std::optional<int64_t> low, high;
};

struct Program {
  Graph graph;
  /// One for each of the graph's.
  std::vector<Port> inputs, outputs;
  std::vector<Range> ranges;
  /// What else the export assumed of the inputs, in Python.
  std::vector<StringRef> guards;
  /// Owns every text above.
  llvm::StringSet<> texts;
};

/// Where a stored tensor is.
struct Payload {
  StringRef path;
  bool isPickled = false;
  Declaration declaration;
};

llvm::Expected<Program> parseProgram(StringRef json);
/// A table of weights or of constants, whose texts `owner` keeps.
llvm::Expected<llvm::StringMap<Payload>> parsePayloads(StringRef json, Program &owner);

/// Nothing for a type that Tenon lacks.
std::optional<ElementType> decodeType(int64_t code);

} // namespace tenon::torch
