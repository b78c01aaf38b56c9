// Builds a random valid graph from a seed. It knows the value of every dimension in every run, so
// it can use symbolic extents freely and still keep slices in range and tensors small.
#pragma once

#include "compiler/dialect/NamedExtents.h"
#include "compiler/import/decompose/Windows.h"
#include "test/fuzz/graphs/Runs.h"
#include "test/fuzz/graphs/TestGraph.h"

#include "tenon/tenon.h"

namespace tenon::fuzz {

/// The text of a module. `excluded` names families of ops to leave out.
std::string generateGraph(uint64_t seed, ArrayRef<std::string> excluded);

class Generator {
public:
  Generator(uint64_t seed, FuncOp function, ArrayRef<std::string> excluded);
  void build();

private:
  struct Family {
    StringRef name;
    int weight;
    /// Gives null if it does not apply to the value.
    Value (Generator::*apply)(Value);
  };
  static const Family families[], networks[];

  struct State {
    /// An input, and its next value. The end of the graph picks that, if nothing else has.
    Value current, next;
  };

  //===--- Generator.cpp: the order of ops, and extents ---===//

  /// Applies `count` ops to values of the pool, and adds their results to it.
  void grow(int64_t count);
  Value startNetwork();
  /// Picks the outputs.
  void finish();
  /// Leaves no op behind, and gives null, if the family does not apply or its result is too large.
  Value attempt(const Family &family, Value x);
  const Family &pickFamily();
  const Family &pickFrom(ArrayRef<Family> table);
  Value pickValue();
  ElementType pickType();
  /// At most `limit` in every run.
  Expr pickExtent(int64_t limit);
  Shape pickShape(int64_t rank, int64_t limit);
  SmallVector<int64_t> pickAxes(int64_t rank);
  /// A new dimension that is `compute(dims)` in each run.
  Expr addSymbol(llvm::function_ref<int64_t(const DimValues &)> compute);
  /// From 0 to `extent`.
  Expr pickPart(const Expr &extent);
  /// Over all runs.
  int64_t getLeast(const Expr &expr) const;
  int64_t getMost(const Expr &expr) const { return -getLeast(-expr); }
  /// How many times larger a tensor of `shape` could be.
  int64_t getRoom(ShapeRef shape) const;

  //===--- Operands.cpp: values of a given type ---===//

  Value input(ElementType type, ShapeRef shape);
  Value constant(ElementType type, ShapeRef shape);
  /// A constant with an element of its own wherever `shape` is static. Some have names.
  Value weights(ElementType type, ShapeRef shape);
  /// From anywhere: the pool, a new source, or views and joins of those.
  Value operand(ElementType type, ShapeRef shape, int depth = 0);
  /// A shape that broadcasts to `shape`.
  Shape narrow(ShapeRef shape);
  /// Integers that are nearly always in range for an axis of `extent`.
  Value indices(ShapeRef shape, const Expr &extent);
  /// Now and then another type, so that operands are promoted.
  ElementType mix(ElementType type) { return random.percent(8) ? pickType() : type; }
  Value toFloat(Value value);
  Value toNumber(Value value);

  //===--- families/Elementwise.cpp ---===//

  Value map(Value x), cast(Value x), bitCast(Value x), activation(Value x), arithmetic(Value x);
  /// Scales, shifts and powers by constants.
  Value steps(Value x);

  //===--- families/Movement.cpp ---===//

  Value reshape(Value x), transpose(Value x), slice(Value x), broadcast(Value x), concat(Value x);
  Value split(Value x), pad(Value x), gather(Value x), scatter(Value x), rearrange(Value x);
  /// Layers of clamped slices and concats on one axis, whose extent gets a name once it is long.
  Value shifts(Value x);
  /// The `axes` and indices of a gather from `x`, and the shape of its result.
  std::tuple<SmallVector<int64_t>, SmallVector<Value>, Shape> pickIndexing(Value x);

  //===--- families/Combining.cpp ---===//

  Value reduce(Value x), pool(Value x), softmax(Value x), normalize(Value x);
  Function pickReduction(ElementType type);
  Value softmaxAlong(Value x, int64_t axis, bool isLog);

  //===--- families/Contractions.cpp ---===//

  Value matmul(Value x), conv(Value x), again(Value x);
  Value epilogue(Value x);
  /// Bytes, less a zero point, and if `type` is f32 rather than i32, times a scale.
  Value fromBytes(Value bytes, ElementType type);
  Value quantized(Value x);
  Value quantizedOperand(ElementType type, ShapeRef shape);

  //===--- families/Layers.cpp ---===//

  /// How a layer computes. The last two take and give bytes, as ONNX and TFLite spell that.
  enum class Arithmetic : uint8_t { Float, Dequantized, FixedPoint };

  Value image(Value), perceptron(Value), attention(Value);
  std::pair<Value, Arithmetic> startLayers(ShapeRef shape);
  /// `multiply` of `x` and weights of the shape `filter`, with all that follows it.
  Value layer(Value x, Arithmetic arithmetic, ShapeRef filter,
              llvm::function_ref<Value(Value, Value)> multiply);
  Window pickWindow(Value image, int64_t size);
  /// A dynamic one is tiny in the last run.
  Expr pickBetween(int64_t low, int64_t high);

  //===--- families/Algorithms.cpp ---===//

  Value scan(Value x), sort(Value x), selection(Value x), resample(Value x);
  std::optional<int64_t> pickShortAxis(Value x);

  //===--- families/ControlFlow.cpp ---===//

  Value ifElse(Value x), loop(Value x), loopWhile(Value x), sized(Value x);
  /// A pad by a size that has no limit, and an if whose branches differ in an extent.
  Value stretched(Value x), ragged(Value x);
  /// A loop whose carried tensor grows or shrinks, padded beside its extent as an importer has it.
  Value growing(Value x);
  /// A size that is `value`, and at most `limit` if there is one.
  Expr defineSize(const Expr &value, const std::optional<Expr> &limit);
  /// In a region, which no size can leave, brings `part` back to the extent that `x` has on `axis`.
  Value confine(Value part, Value x, int64_t axis);
  /// Grows a region from `seeds`, and gives values of `types` and then `extra` more.
  SmallVector<Value> buildRegion(ValueRange seeds, mlir::TypeRange types, int64_t extra);
  /// An i64 scalar that is not known when the graph is built.
  Value disguise(const Expr &value);
  void noteSize(const Expr &size, const Expr &value);

  //===--- families/States.cpp ---===//

  Value cache(Value x), recurrence(Value x);
  /// The length of a state, to which each call adds `growth`.
  Expr addGrowingSymbol(const Expr &growth);
  /// Makes a state with the extent `past` on `axis`, and gives its next value.
  Value appendToState(Value items, int64_t axis, const Expr &past);
  Value pickNextValue(Value state);

  Random random;
  FuncOp function;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  ArrayRef<std::string> excluded;
  SmallVector<DimValues> runs;
  SmallVector<Expr> symbols;
  ExtentNamer namer;
  /// The values that ops may use at the insertion point.
  SmallVector<Value> values;
  /// Outputs that no further op may use.
  SmallVector<Value> finalValues;
  SmallVector<State> states;
  /// Of the dimensions that grow.
  mlir::NamedAttrList limits;
  /// The most elements that a value may have.
  int64_t budget;
  ElementType mainType;
  /// Most graphs stress a few families, so that those meet each other often.
  SmallVector<const Family *> favorites;
  /// Only such a graph may run in place.
  bool isElementwise = false;
  int regionDepth = 0;
};

} // namespace tenon::fuzz
