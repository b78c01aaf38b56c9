// On a microcontroller, turning a sum into a byte costs as much as a dozen of its products, and the
// tables for it take as much flash as a depthwise filter. Where bounds show that nothing overflows,
//
//   mulfixed(x + bias, m)          becomes  mulhigh(2 * x + 2 * bias, m)
//   ((x + 2^(s-1)) >> s) + zero    becomes  ((x >> (s-1)) + 1 + 2 * zero) >> 1
//
// Arm has an instruction for mulhigh, and shifts for free as it adds and as it saturates. The
// second form has no table of halves, and its shifts are bytes.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Views.h"

namespace tenon {

#define GEN_PASS_DEF_TIGHTENRESCALING
#include "compiler/transforms/Passes.h.inc"

namespace {

using enum Function;
using enum ElementType;

/// A magnitude that says nothing of an i32.
constexpr double unbounded = 0x1p31;

/// The elements of a constant that `value` repeats.
std::optional<HostTensor> readTable(Value value) { return readWeight(peelBroadcast(value)); }

class Tightener {
public:
  explicit Tightener(FuncOp function)
      : function(function), builder(function), graph(builder, function.getLoc()) {}

  void run() {
    for (Operation *op : listOps(function))
      if (auto map = dyn_cast<MapOp>(op); map && elementTypeOf(map) == I32)
        magnitudes[map] = std::min(boundMap(map), unbounded);
    for (Operation *op : listOps(function)) {
      auto map = dyn_cast<MapOp>(op);
      if (!map || elementTypeOf(map) != I32)
        continue;
      builder.setInsertionPoint(op);
      graph.setLocation(op->getLoc());
      if (map.getFunction() == MulFixed)
        tightenProduct(map);
      else if (map.getFunction() == Shr)
        tightenShift(map);
    }
    eraseDeadOps(function.front());
  }

private:
  /// No element of an integer `value` is further from 0, and none has wrapped if that is below
  /// `unbounded`.
  double bound(Value value) const {
    value = stripViews(value);
    if (auto found = magnitudes.find(value); found != magnitudes.end())
      return found->second;
    if (getByteSize(elementTypeOf(value)) <= 2)
      return std::ldexp(1, 8 * int(getByteSize(elementTypeOf(value))) -
                               isSigned(elementTypeOf(value)));
    if (std::optional<HostTensor> table = readWeight(value)) {
      double most = 0;
      for (int64_t position : llvm::seq(table->getElementCount()))
        most = std::max(most, std::abs(table->getDouble(position)));
      return most;
    }
    Operation *op = value.getDefiningOp();
    if (!llvm::isa_and_present<ConvOp, MatMulOp>(op) || !hasNarrowOperands(op))
      return unbounded;
    std::optional<int64_t> depth = product(getReductionExtents(op)).getConstant();
    return depth ? double(*depth) * bound(op->getOperand(0)) * bound(op->getOperand(1)) : unbounded;
  }

  double boundMap(MapOp map) const {
    auto of = [&](unsigned position) { return bound(map.getInputs()[position]); };
    switch (map.getFunction()) {
    case Cast:
      return isInteger(elementTypeOf(map.getInputs()[0])) ? of(0) : unbounded;
    case Add:
    case Sub:
      return of(0) + of(1);
    case Mul:
      return of(0) * of(1);
    case Min:
    case Max:
      return std::max(of(0), of(1));
    case And:
      return 2 * std::max(of(0), of(1));
    case Shl:
      return std::ldexp(of(0), int(std::min(of(1), 32.0)));
    case Shr:
      return std::ceil(std::ldexp(
          of(0), -int(std::clamp(matchNumber(map.getInputs()[1]).value_or(0), 0.0, 31.0))));
    case MulFixed:
      return of(0) + 1;
    default:
      return unbounded;
    }
  }

  /// A table of `type` with `change` applied to each element, in the shape of `like`.
  Value makeTable(const HostTensor &table, ElementType type, Value like,
                  llvm::function_ref<double(double)> change) {
    HostTensor changed(type, table.getShape());
    for (int64_t position : llvm::seq(table.getElementCount()))
      changed.set(position, change(table.getDouble(position)));
    return graph.broadcast(graph.constant(changed), shapeOf(like));
  }

  /// The factor goes into a constant where `x` ends in one.
  Value makeDouble(Value x) {
    auto map = x.getDefiningOp<MapOp>();
    if (map && x.hasOneUse() && llvm::is_contained({Add, Mul}, map.getFunction()))
      if (std::optional<HostTensor> table = readTable(map.getInputs()[1]);
          table && bound(map.getInputs()[1]) < unbounded / 2) {
        Value twice = makeTable(*table, I32, x, [](double number) { return 2 * number; });
        Value other = map.getInputs()[0];
        return map.getFunction() == Mul ? graph.mul(other, twice)
                                        : graph.add(makeDouble(other), twice);
      }
    return graph.map(Shl, {x, 1});
  }

  void tightenProduct(MapOp map) {
    Value x = map.getInputs()[0];
    if (bound(x) >= unbounded / 2)
      return;
    Value high = graph.map(MulHigh, {makeDouble(x), map.getInputs()[1]});
    magnitudes[high] = bound(map);
    map.replaceAllUsesWith(high);
  }

  void tightenShift(MapOp shift) {
    MapOp sum = matchMap(shift.getInputs()[0], Add);
    if (!sum || !sum->hasOneUse() || bound(sum) >= unbounded / 2)
      return;
    std::optional<HostTensor> counts = readTable(shift.getInputs()[1]),
                              halves = readTable(sum.getInputs()[1]);
    if (!counts || !halves || counts->getElementCount() == 1 ||
        counts->getShape() != halves->getShape())
      return;
    for (int64_t position : llvm::seq(counts->getElementCount()))
      if (int64_t count = counts->getInteger(position);
          count < 1 || count > 31 || halves->getInteger(position) != int64_t(1) << (count - 1))
        return;

    Value result = shift;
    double zero = 0;
    if (MapOp next = result.hasOneUse() ? dyn_cast<MapOp>(*result.user_begin()) : MapOp();
        next && next.getFunction() == Add && bound(next) < unbounded / 2)
      if (std::optional<double> number = matchNumber(next.getInputs()[1]))
        std::tie(result, zero) = std::pair(next.getResult(), *number);
    Value bytes = makeTable(*counts, U8, shift, [](double count) { return count - 1; });
    // The mask changes nothing, but is cheaper than the test for a count that is out of range.
    Value most =
        graph.map(Shr, {sum.getInputs()[0], graph.map(And, {graph.convert(bytes, I32), 31})});
    Value rounded = graph.map(Shr, {graph.add(most, 1 + 2 * zero), 1});
    magnitudes[rounded] = bound(result);
    result.replaceAllUsesWith(rounded);
  }

  FuncOp function;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  llvm::DenseMap<Value, double> magnitudes;
};

struct TightenRescalingPass : impl::TightenRescalingBase<TightenRescalingPass> {
  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    if (target.isMicrocontroller())
      for (FuncOp function : getOperation().getOps<FuncOp>())
        Tightener(function).run();
  }
};

} // namespace
} // namespace tenon
