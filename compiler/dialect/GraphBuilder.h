// Builds graph ops with the conveniences that the ops themselves lack: NumPy broadcasting, type
// promotion, negative axes, and run-time checks of what cannot be decided at compile time.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/LowerBounds.h"
#include "compiler/dialect/ShapeRules.h"

#include "mlir/IR/Builders.h"

namespace tenon {

/// No method fails outright. The first error is kept for `takeError`, and the method gives a
/// placeholder scalar, so that a decomposition can run to its end with no checks in between. Code
/// that looks into a value's shape should do so through `extent`, or check `hasFailed` first.
class GraphBuilder {
public:
  GraphBuilder(mlir::OpBuilder &builder, Location location)
      : builder(builder), location(location) {}

  mlir::OpBuilder &getOpBuilder() { return builder; }
  Location getLocation() const { return location; }
  void setLocation(Location newLocation) { location = newLocation; }

  //===--- Errors and run-time checks ---===//

  template <typename... Arguments>
  Value fail(const char *format, Arguments &&...arguments) {
    return fail(makeError(format, std::forward<Arguments>(arguments)...));
  }
  Value fail(llvm::Error cause);
  bool hasFailed() const { return error.has_value(); }
  /// The first error since the last call, without the node's name.
  std::optional<std::string> takeError() { return std::exchange(error, std::nullopt); }

  /// Demands that no expression of `conditions` be negative: at compile time where that can be
  /// decided, and otherwise before each call. In `message`, "{0}" to "{3}" stand for `values`.
  void require(ShapeRef conditions, const Twine &message, ShapeRef values = {});
  /// Demands what a tensor's rank rests on.
  void requireForRank(const Expr &condition, const Twine &message);
  /// Demands `a == b`, which are "{0}" and "{1}" in `message`, and gives the simpler of the two.
  Expr unify(const Expr &a, const Expr &b, const Twine &message);
  /// A shorter form of `extent`, if it has one for the dimensions that the function has required so
  /// far.
  Expr shorten(const Expr &extent) const;
  /// `input` under extents that are known to equal its own at run time.
  Value refine(Value input, ShapeRef shape);
  /// `value` under `type`, whose extents it must have at run time. `what` starts an error.
  Value conform(Value value, TensorType type, const Twine &what);

  /// The value of `count`, which has one integer element, as a new symbol named after `hint`. A
  /// call fails unless it is from 0 to `limit`. A constant gives its number instead.
  Expr size(Value count, const std::optional<Expr> &limit, StringRef hint);
  /// A `size` in a region, for which the sizes of other regions with that hint and limit have the
  /// same symbol, so that they can share kernels.
  Expr localSize(Value count, const Expr &limit, StringRef hint);

  /// `axis` counted from the front. It may be negative; if it does not exist, fails and gives 0.
  int64_t normalizeAxis(int64_t axis, int64_t rank);
  /// Normalized and in ascending order; a repeat is an error.
  SmallVector<int64_t> normalizeAxes(Axes axes, int64_t rank);
  /// The extent of an axis; if it does not exist, fails and gives 1.
  Expr extent(Value input, int64_t axis);

  //===--- Sources ---===//

  Value constant(const HostTensor &tensor);
  Value scalar(ElementType type, double value);
  Value splat(ElementType type, ShapeRef shape, double value);
  /// An i64 tensor of `values`: a constant if they all are.
  Value dims(ShapeRef values, ArrayRef<int64_t> shape);
  /// An i64 scalar.
  Value dim(const Expr &value) { return dims(value, {}); }
  Value iota(ShapeRef shape, int64_t axis);

  //===--- Elementwise ---===//

  /// An operand of `map`. A number takes the type of the tensors beside it.
  struct Operand {
    Operand(Value value) : value(value) {}
    Operand(mlir::TypedValue<TensorType> value) : value(value) {}
    Operand(double number) : number(number) {}
    Value value;
    double number = 0;
  };

  /// Promotes the operands to one type and broadcasts them to one shape.
  Value map(Function function, ArrayRef<Operand> operands);
  Value add(Operand a, Operand b) { return map(Function::Add, {a, b}); }
  Value sub(Operand a, Operand b) { return map(Function::Sub, {a, b}); }
  Value mul(Operand a, Operand b) { return map(Function::Mul, {a, b}); }
  Value div(Operand a, Operand b) { return map(Function::Div, {a, b}); }
  Value select(Value condition, Operand a, Operand b) {
    return map(Function::Select, {condition, a, b});
  }
  /// A min or max against a fixed `limit`, at which `input` has no gradient.
  Value bound(Function extreme, Value input, Operand limit);
  /// `input`, through which no gradient passes.
  Value detach(Value input);
  /// Gives `input` itself if it has the type already.
  Value convert(Value input, ElementType type);
  /// A model's explicit cast, which to f16 or bf16 rounds even a value of that type.
  Value cast(Value input, ElementType type);
  /// The same bits as elements of another type of that width.
  Value bitCast(Value input, ElementType type);

  //===--- Views ---===//

  Value reshape(Value input, ShapeRef shape);
  /// Inserts axes of extent 1 at these positions of the result.
  Value unsqueeze(Value input, Axes axes);
  /// Removes these axes, which must have extent 1.
  Value squeeze(Value input, Axes axes);
  Value transpose(Value input, Axes permutation);
  /// Takes one axis out and puts it back at position `to`.
  Value moveAxis(Value input, int64_t from, int64_t to);
  /// The caller has clamped or required the slice to lie inside the input.
  Value slice(Value input, ShapeRef starts, Axes steps, ShapeRef shape);
  Value sliceAxis(Value input, int64_t axis, const Expr &start, const Expr &count,
                  int64_t step = 1);
  /// Adds leading axes as needed, and repeats those of extent 1.
  Value broadcast(Value input, ShapeRef shape);
  /// The shape that NumPy's rules give two operands.
  Shape broadcastShapes(ShapeRef a, ShapeRef b);

  //===--- Joins ---===//

  /// Promotes the inputs to one type.
  Value concat(ValueRange inputs, int64_t axis);
  /// Always gives one value for each of `sizes`, which must add up to the axis.
  SmallVector<Value> split(Value input, int64_t axis, ShapeRef sizes);
  /// `fill` has one element. Negative amounts crop.
  Value pad(Value input, Value fill, ShapeRef low, ShapeRef high);

  //===--- Indexing, reductions and contractions; see Ops.td ---===//

  /// Broadcasts the indices to `shape`, which is the result's.
  Value gather(Value input, ValueRange indices, Axes axes, ShapeRef shape);
  /// NumPy's take: the shape of `indices` replaces `axis`.
  Value take(Value input, Value indices, int64_t axis);
  /// The inverse of `gather`: broadcasts the indices to the shape of `updates`.
  Value scatter(std::optional<Function> function, Value input, Value updates, ValueRange indices,
                Axes axes);
  /// The reduced axes remain, with extent 1.
  Value reduce(Function function, Value input, Axes axes);
  Value pool(Function function, Value input, Axes window, Axes strides, Axes dilations);
  Value softmax(Value input, int64_t axis, bool log = false);
  Value normalize(Value input, Axes axes, double epsilon, bool centered);
  /// NumPy's matmul: batch axes broadcast, and either operand may be a vector.
  Value matmul(Value lhs, Value rhs);
  Value conv(Value input, Value filter, Axes strides, Axes dilations, int64_t groups);

  //===--- Control flow; see Ops.td ---===//

  /// `condition` has one element. The branches give as many values, of the same element types and
  /// ranks. An extent that is not the same expression in both becomes a size.
  /// After a failure the result may be empty.
  SmallVector<Value> ifElse(Value condition, llvm::function_ref<SmallVector<Value>()> then,
                            llvm::function_ref<SmallVector<Value>()> otherwise);
  /// `body` gives the next carried values, then the items to stack. After a failure the result may
  /// be empty.
  SmallVector<Value>
  loop(const Expr &count, ValueRange initial,
       llvm::function_ref<SmallVector<Value>(const Expr &iteration, ValueRange carried)> body);
  /// A loop that ends before an iteration for which the first carried value, a scalar bool, is
  /// false, or else after `count` iterations. Items are stacked for the iterations that ran;
  /// without a count, the loop first runs once to find how many. If the condition is plainly always
  /// true, this is `loop`.
  SmallVector<Value>
  loopWhile(const std::optional<Expr> &count, ValueRange initial,
            llvm::function_ref<SmallVector<Value>(const Expr &iteration, ValueRange carried)> body);

private:
  /// Requires the axes that a gather or scatter shares with its indices to be long enough.
  void requireSharedAxes(Value input, Axes axes, ShapeRef shape);
  /// Creates and folds an op whose result type is `type`, or fails.
  template <typename Op, typename... Arguments>
  Value create(TypeOrError type, Arguments &&...arguments) {
    if (llvm::Error cause = type ? checkType(*type) : type.takeError())
      return fail(std::move(cause));
    return fold(Op::create(builder, location, *type, std::forward<Arguments>(arguments)...));
  }
  Value fold(Operation *op);
  TensorType getType(ElementType type, ShapeRef shape) {
    return TensorType::get(builder.getContext(), type, shape);
  }
  /// Requires the extents of a windowed op's result not to be negative.
  Value requireWindowsFit(Value result);

  mlir::OpBuilder &builder;
  Location location;
  std::optional<std::string> error;
  LowerBounds lowerBounds;
};

} // namespace tenon
