// Builds a random valid graph from a seed. It knows the value of every dimension in every run, so
// it can use symbolic extents freely and still keep slices in range and tensors small.
#pragma once

#include "compiler/dialect/GraphBuilder.h"
#include "test/fuzz/graphs/Runs.h"

#include "tenon/tenon.h"

namespace tenon::fuzz {

/// The text of a module. `excluded` names families of ops to leave out.
std::string generateGraph(uint64_t seed, ArrayRef<std::string> excluded);

struct GraphContext : mlir::MLIRContext {
  GraphContext() : MLIRContext(Threading::DISABLED) { loadDialect<TenonDialect>(); }
};

/// Whether an input can have this extent. Dimensions are named d0, d1, ..., and sizes otherwise.
inline bool isPlain(const Expr &extent) {
  return extent.isConstant() || (extent.getAtom() && extent.getAtom()->name.starts_with('d'));
}
Value addInput(FuncOp function, TensorType type);
/// First removes what is unused, and makes the function's type agree with its body.
std::string tidyAndPrint(ModuleOp module);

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
  static const Family families[];

  //===--- Generator.cpp: the order of ops, and extents ---===//

  /// Applies `count` ops to values of the pool, and adds their results to it.
  void grow(int64_t count);
  const Family &pickFamily();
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

  //===--- Quantized.cpp: operands of contractions that come from bytes ---===//

  /// `type` is i32 or f32.
  Value fromBytes(Value bytes, ElementType type);
  Value quantized(Value x);
  Value quantizedOperand(ElementType type, ShapeRef shape);

  //===--- RandomOps.cpp: one function for each family ---===//

  Value map(Value x), cast(Value x), reshape(Value x), transpose(Value x), slice(Value x);
  Value broadcast(Value x), concat(Value x), split(Value x), pad(Value x), gather(Value x);
  Value scatter(Value x), reduce(Value x), pool(Value x), softmax(Value x), normalize(Value x);
  Value matmul(Value x), conv(Value x), again(Value x), ifElse(Value x), loop(Value x);

  Value epilogue(Value x);
  Function pickReduction(ElementType type);
  /// The `axes` and indices of a gather from `x`, and the shape of its result.
  std::tuple<SmallVector<int64_t>, SmallVector<Value>, Shape> pickIndexing(Value x);
  /// Grows a region from `seeds`, and gives values of `types` and then `extra` more.
  SmallVector<Value> buildRegion(ValueRange seeds, mlir::TypeRange types, int64_t extra);

  //===--- RandomSizes.cpp: families that depend on data ---===//

  Value sized(Value x), loopWhile(Value x);
  /// An i64 scalar that is not known when the graph is built.
  Value disguise(const Expr &value);
  void noteSize(const Expr &size, const Expr &value);

  Random random;
  FuncOp function;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  ArrayRef<std::string> excluded;
  SmallVector<DimValues> runs;
  SmallVector<Expr> symbols;
  /// The values that ops may use at the insertion point.
  SmallVector<Value> values;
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
