// What the nodes of every format offer to the function that imports their operator: inputs, and
// the values of those that must be known at compile time.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

class DataExtents;
class ModelBuilder;
class RandomKeys;

/// Like GraphBuilder's methods, these never fail outright: they record the error in the graph
/// builder and give a placeholder, which for a list of any length is the empty one.
class NodeReader {
public:
  virtual Value input(size_t index) = 0;
  /// An input that must have this rank.
  Value input(size_t index, int64_t rank) { return withRank(input(index), index, rank); }
  /// An input of one element, under rank 0.
  Value scalarInput(size_t index) { return graph.reshape(input(index), {}); }

  //===--- Inputs that must be known at compile time; `role` names one in messages ---===//

  /// These three also take data that has bounds, and make sizes of it.
  Shape knownExprs(size_t index, StringRef role);
  /// A list that must have `count` elements, and always does.
  Shape knownExprs(size_t index, StringRef role, int64_t count);
  Expr knownExpr(size_t index, StringRef role) { return knownExprs(index, role, 1)[0]; }
  /// Extents, which must not be negative when the model is called. Data needs no bounds.
  Shape knownShape(size_t index, StringRef role = "shape");
  /// The same for `count` of them.
  Shape knownShape(size_t index, StringRef role, int64_t count);
  /// Amounts of padding, which may be negative. Data needs no bounds.
  Shape knownAmounts(size_t index, StringRef role);
  /// The shape of a reshape of `x`, in which data is resolved here: a -1 is inferred, and with
  /// `copiesZeros` a 0 is the extent of `x`.
  Shape knownNewShape(size_t index, Value x, bool copiesZeros);

  SmallVector<int64_t> knownInts(size_t index, StringRef role);
  SmallVector<int64_t> knownInts(size_t index, StringRef role, int64_t count);
  int64_t knownInt(size_t index, StringRef role) { return knownInts(index, role, 1)[0]; }
  /// Counted from the front of `rank` axes.
  int64_t knownAxis(size_t index, int64_t rank) {
    return graph.normalizeAxis(knownInt(index, "axis"), rank);
  }
  SmallVector<double> knownFloats(size_t index, StringRef role);
  double knownFloat(size_t index, StringRef role);

  //===--- Values that may be known ---===//

  bool isConstant(Value value);
  /// The elements of `value`, if they are known and are whole numbers.
  std::optional<Shape> findExprs(Value value);
  /// One element of a vector of integers, which may be known though others are data.
  std::optional<Expr> findElement(Value vector, int64_t position);
  DataExtents &getDataExtents();
  RandomKeys &getRandomKeys();

  /// Reports what went wrong since the node was made. True if anything did.
  bool reportFaults();

protected:
  explicit NodeReader(ModelBuilder &model);
  ~NodeReader() = default;

  Value withRank(Value value, size_t index, int64_t rank);

  ModelBuilder &model;
  GraphBuilder &graph;

private:
  struct Unknown {
    Value value;
    std::string role;
  };

  std::optional<HostTensor> findConstant(Value value);
  /// Whether an input is a short list of integers that only sizes without bounds can stand for.
  bool needsUnboundedSizes(size_t index);
  void failUnknown(size_t index, StringRef role);
  template <typename List>
  List withCount(List list, size_t index, StringRef role, int64_t count);

  SmallVector<Unknown> unknowns;
};

} // namespace tenon
