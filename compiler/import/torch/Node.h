// One call in an exported program, as the function that imports its operator sees it.
#pragma once

#include "compiler/dialect/Compounds.h"
#include "compiler/import/torch/Numbers.h"

namespace tenon {
class DataExtents;
}

namespace tenon::torch {

class GraphImporter;
class Tensor;
struct Argument;
struct Call;
struct Scope;

/// What a name stands for: a number, a new tensor, or one that exists already.
struct Item : Number {
  using Number::Number;
  Item(const Number &number) : Number(number) {}

  Tensor *tensor = nullptr;
};

/// With lists spread out. The importer converts each to the type that PyTorch declares, so a
/// function may give a wider one. Those that nothing uses may be null or left out.
struct Results : SmallVector<Item, 1> {
  using SmallVector::SmallVector;
  Results(Value tensor) : SmallVector{Item(tensor)} {}
  Results(ArrayRef<Value> tensors) : SmallVector(tensors.begin(), tensors.end()) {}
  Results(const llvm::SmallVector<Value> &tensors) : Results(ArrayRef(tensors)) {}
};

/// Arguments go by their names in the operator's schema. One that is None or left out has the
/// default given here, and without such is an error. So is one that nothing reads, but for devices,
/// layouts, memory formats and `dtype`. Like GraphBuilder's, these methods never fail outright.
class Node {
public:
  /// `self` replaces the first argument, unless it is null.
  Node(GraphImporter &importer, Scope &scope, const Call &call, StringRef name, Value self = {});

  /// The name in the operator's row, which has no overload and no underscore for "in place".
  StringRef getName() const { return name; }
  /// "Tensor" in aten.add.Tensor.
  StringRef getOverload() const;

  bool has(StringRef argument);
  bool isTensor(StringRef argument) const;
  bool isList(StringRef argument) const;
  bool isString(StringRef argument) const;
  /// Whether it is the number 0 itself.
  bool isZero(StringRef argument);
  /// Whether it is a number, or a list of such, that only the data decides.
  bool isData(StringRef argument);
  void ignore(ArrayRef<StringRef> arguments);

  //===--- Tensors; a number counts as one of rank 0 ---===//

  /// Arguments come in the schema's order, less those that are left out.
  StringRef getArgumentName(size_t position) const;
  /// The name of the first argument, and its value.
  StringRef getSelfName() const { return getArgumentName(0); }
  Value self() { return tensor(getSelfName()); }
  Value tensor(StringRef argument);
  /// One that must have this rank.
  Value tensor(StringRef argument, int64_t rank);
  /// Null for None.
  Value optionalTensor(StringRef argument) { return has(argument) ? tensor(argument) : Value(); }
  /// Converted to `type`. A number is rounded only once.
  Value tensorAs(StringRef argument, ElementType type, std::optional<double> fallback = {});
  /// In the `getComputeType`.
  Value operand(StringRef argument) { return tensorAs(argument, getComputeType()); }
  Value optionalOperand(StringRef argument) { return has(argument) ? operand(argument) : Value(); }
  /// With a null for each None.
  SmallVector<Value> optionalTensors(StringRef argument);
  SmallVector<Value> tensors(StringRef argument);
  /// torch.result_type of these arguments.
  ElementType promote(ArrayRef<StringRef> arguments);

  //===--- Values that are known at compile time ---===//

  int64_t getInt(StringRef argument, std::optional<int64_t> fallback = {});
  bool getFlag(StringRef argument, bool fallback = false) {
    return getInt(argument, fallback) != 0;
  }
  double getFloat(StringRef argument, std::optional<double> fallback = {});
  StringRef getString(StringRef argument, std::optional<StringRef> fallback = {});
  /// One of `choices`, of which the first is the default.
  StringRef getChoice(StringRef argument, ArrayRef<StringRef> choices);
  /// Empty for None. A single number is a list too.
  SmallVector<int64_t> getInts(StringRef argument);
  /// Always `count` of them, since one stands for all.
  SmallVector<int64_t> getInts(StringRef argument, int64_t count,
                               std::optional<int64_t> fallback = {});
  SmallVector<double> getFloats(StringRef argument);
  /// Counted from the front. As in PyTorch, a scalar has the axis 0 or -1.
  int64_t getAxis(StringRef argument, int64_t rank, std::optional<int64_t> fallback = {});
  std::optional<ElementType> getType(StringRef argument);

  //===--- Integers that may depend on dimensions; one that is data becomes a size ---===//

  Expr getExpr(StringRef argument, const std::optional<Expr> &fallback = {});
  Shape getExprs(StringRef argument);
  /// Extents, which must not be negative.
  Shape getShape(StringRef argument);

  //===--- Results, as PyTorch declares them ---===//

  size_t getResultCount() const;
  bool isResultUsed(size_t index) const;
  ElementType getResultType(size_t index = 0);
  /// That of the first result, but f32 for f16 and bf16.
  ElementType getComputeType() { return tenon::getComputeType(getResultType()); }
  /// An extent of the first result, if its formula can be read.
  std::optional<Expr> findResultExtent(int64_t axis);

  //===--- Memory ---===//

  /// Overwrites an argument other than the result, as a batch norm does its statistics. No gradient
  /// passes.
  void update(StringRef argument, Value value);
  /// `whole`, with `part` in place of what `view` shows of it.
  Value overwrite(Value whole, llvm::function_ref<Value(Value)> view, Value part);
  /// Says that an operator which may give a view has given a copy.
  void markAsCopy() { isCopy = true; }
  bool hasCopied() const { return isCopy; }
  /// Whether an axis of `self` had the fixed extent 1 in the export, whatever --dim has made it.
  bool wasOne(int64_t axis);
  /// Where the elements of `self` would be in PyTorch's memory.
  Shape getSelfStrides();
  Expr getSelfOffset();
  /// The elements of `value`, which is laid out as the tensor that owns the memory of `self`, in
  /// their order in that memory. The second is the offset of the first.
  std::pair<Value, Expr> inMemoryOrder(Value value);

  //===--- For operators of higher order, whose arguments have no names ---===//

  size_t getArgumentCount() const;
  /// The arguments from `first` up to `end`, with lists spread out.
  Results getItems(size_t first, size_t end);
  Value read(const Item &item);
  /// Imports the graph at `position` here, and gives its outputs.
  Results inlineGraph(size_t position, ArrayRef<Item> arguments);
  /// Whether gradients are recorded, as they are unless torch.no_grad() says otherwise.
  bool &recordsGradients();

  /// A key for this node's random numbers.
  Value makeKey();
  DataExtents &getDataExtents();
  /// The elements of a small tensor of integers, if they are known without data.
  std::optional<Shape> findExprs(Value value);

  /// Fails if an argument has not been read.
  void refuseUnread();

private:
  /// Null for None. Marks it as read.
  const Argument *find(StringRef argument);
  const Argument *peek(StringRef argument) const;
  const Argument *require(StringRef argument, bool hasFallback);
  Item resolve(const Argument &argument);
  Expr toExpr(const Argument &element, StringRef argument, bool isExtent);
  int64_t toInt(const Argument &element, StringRef argument);
  double toFloat(const Argument &element, StringRef argument);
  ArrayRef<Argument> findList(StringRef argument);
  Tensor *findTensor(StringRef argument);

  GraphImporter &importer;
  GraphBuilder &graph;
  Scope &scope;
  const Call &call;
  StringRef name;
  Value givenSelf;
  SmallVector<bool> isRead;
  bool isCopy = false;
};

} // namespace tenon::torch
