// On a microcontroller, turning a sum into a byte costs as much as a dozen of its products, and the
// tables for it take as much flash as a depthwise filter. Where bounds show that nothing overflows,
//
//   mulfixed(x + bias, m)          becomes  mulhigh(2 * x + 2 * bias, m)
//   ((x + 2^(s-1)) >> s) + zero    becomes  ((x >> (s-1)) + 1 + 2 * zero) >> 1
//
// Arm has an instruction for mulhigh, and shifts for free as it adds and as it saturates. The
// second form has no table of halves, and its shifts are bytes.
//
// TFLite's FULLY_CONNECTED scales in f64, which is a library there, and ONNX rounds and saturates
// in f32, which takes many comparisons. Those become integers too.
#include "compiler/dialect/Annotations.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/narrow/Magnitudes.h"
#include "compiler/transforms/narrow/Moves.h"

namespace tenon {

#define GEN_PASS_DEF_TIGHTENRESCALING
#include "compiler/transforms/Passes.h.inc"

namespace {

using enum Function;
using enum ElementType;

constexpr double unbounded = narrow::Magnitudes::ofAnyWord;

/// The elements of a constant that `value` repeats.
std::optional<HostTensor> readTable(Value value) { return readWeight(peelBroadcast(value)); }

/// The operand of a map that has one use and applies `function`, with a constant as any other.
Value peel(Value value, Function function, std::optional<double> *number = nullptr) {
  MapOp map = matchMap(value, function);
  if (!map || !value.hasOneUse())
    return {};
  if (number)
    *number = matchNumber(map.getInputs()[1]);
  return !number || *number ? map.getInputs()[0] : Value();
}

/// A scale in fixed point, `factor` / 2^(31 + `shift`), in words that a 32-bit core multiplies.
struct WideScale {
  int64_t apply(int64_t x) const {
    return (x * (factor >> 31) + (x * (factor & INT32_MAX) >> 31) + (int64_t(1) << (shift - 1))) >>
           shift;
  }

  /// Whether it rounds each i32 as the product with `scale` does, as far as results reach `most`.
  /// Both rise in steps, so it is enough to look around each of those.
  bool agreesWith(double scale, int64_t most) const {
    for (int64_t result = 1; result <= most; ++result) {
      auto step = int64_t(std::min((double(result) - 0.5) / scale, unbounded));
      for (int64_t x = std::max<int64_t>(step - 1, 0); x <= std::min(step + 2, int64_t(unbounded));
           ++x)
        if (apply(x) != std::llround(double(x) * scale))
          return false;
    }
    return true;
  }

  int64_t factor;
  int shift;
};

class Tightener {
public:
  explicit Tightener(FuncOp function)
      : function(function), builder(function), graph(builder, function.getLoc()), bound(function) {}

  void run() {
    for (Operation *op : listOps(function)) {
      auto map = dyn_cast<MapOp>(op);
      if (!map)
        continue;
      builder.setInsertionPoint(op);
      graph.setLocation(op->getLoc());
      if (map.getFunction() == Cast && narrow::isByte(elementTypeOf(map)))
        roundInBits(map);
      if (elementTypeOf(map) != I32)
        continue;
      if (map.getFunction() == MulFixed)
        tightenProduct(map);
      else if (map.getFunction() == Shr)
        tightenShift(map);
      else if (map.getFunction() == Min)
        replaceDoubles(map);
    }
    eraseDeadOps(function.front());
  }

private:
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
    bound.replace(map, high);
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
    bound.replace(result, rounded);
  }

  /// `cast` may end round(x) + zero in f32. Adding 1.5 * 2^23 rounds a small x in the same way, and
  /// leaves the integer in the low bits of the sum.
  void roundInBits(MapOp cast) {
    constexpr double magic = 0x1.8p23, magicBits = 0x4b400000, most = 0x1p21;
    std::optional<double> given;
    Value rounded = cast.getInputs()[0];
    if (Value inner = peel(rounded, Add, &given))
      rounded = inner;
    Value x = peel(rounded, Round);
    double zero = given.value_or(0);
    if (!x || elementTypeOf(x) != F32 || zero != std::round(zero) ||
        bound(x) + std::abs(zero) > most)
      return;
    Value bits = graph.bitCast(graph.add(x, magic), I32);
    double lowest = isSigned(elementTypeOf(cast)) ? INT8_MIN : 0;
    Value raised = graph.map(Max, {graph.add(bits, zero - magicBits), lowest});
    cast->setOperand(0, graph.map(Min, {raised, lowest + UINT8_MAX}));
  }

  /// `last` may end clamp(round(f64(sums) * scales) + zero), with ties away from zero and through
  /// i16.
  void replaceDoubles(MapOp last) {
    std::optional<double> high = matchNumber(last.getInputs()[1]), low, zero;
    Value rounded = peel(last.getInputs()[0], Max, &low);
    if (Value inner = peel(rounded, Add, &zero))
      rounded = inner;
    Value narrow = peel(rounded, Cast);
    MapOp nudged = matchMap(peel(peel(narrow, Cast), Trunc), Add);
    MapOp product = nudged ? matchMap(nudged.getInputs()[0], Mul) : MapOp();
    MapOp nudge = nudged ? matchMap(nudged.getInputs()[1], CopySign) : MapOp();
    if (!high || !product || !nudge || elementTypeOf(narrow) != I16 ||
        elementTypeOf(product) != F64 || nudge.getInputs()[1] != product ||
        matchNumber(nudge.getInputs()[0]) != std::nextafter(0.5, 0.0))
      return;
    Value sums = peel(product.getInputs()[0], Cast);
    std::optional<HostTensor> scales = readTable(product.getInputs()[1]);
    double most = std::max(std::abs(*high - zero.value_or(0)), std::abs(*low - zero.value_or(0)));
    builder.setInsertionPointAfterValue(rounded);
    if (sums && elementTypeOf(sums) == I32 && scales && most <= UINT8_MAX &&
        std::abs(zero.value_or(0)) <= UINT8_MAX)
      if (Value scaled = scaleInIntegers(sums, *scales, int64_t(most) + 1))
        rounded.replaceAllUsesWith(scaled);
  }

  /// Null if no such scales give the same results.
  Value scaleInIntegers(Value sums, const HostTensor &scales, int64_t most) {
    ArrayRef<double> all(scales.getData<double>(), scales.getElementCount());
    if (!llvm::all_of(all, [](double scale) { return scale > 0 && scale <= 0.5; }))
      return {};
    int shift = std::min(29 - std::ilogb(*llvm::max_element(all)), 61);
    HostTensor highs(U32, scales.getShape()), lows(U32, scales.getShape());
    for (auto [position, scale] : llvm::enumerate(all)) {
      // The f64 product rounds up to a tie from just below it, which a slightly larger scale
      // follows.
      auto exact = int64_t(std::ceil(std::ldexp(scale, 31 + shift)));
      std::array factors{exact, exact + (exact >> 54), exact + (exact >> 53)};
      const auto *factor = llvm::find_if(
          factors, [&](int64_t each) { return WideScale{each, shift}.agreesWith(scale, most); });
      if (factor == factors.end())
        return {};
      highs.getMutableData<uint32_t>()[position] = uint32_t(*factor >> 31);
      lows.getMutableData<uint32_t>()[position] = uint32_t(*factor & INT32_MAX);
    }
    Value magnitude = graph.convert(graph.convert(graph.map(Abs, {sums}), U32), U64);
    auto multiply = [&](const HostTensor &table) {
      return graph.mul(magnitude,
                       graph.convert(graph.broadcast(graph.constant(table), shapeOf(sums)), U64));
    };
    Value rest = graph.add(graph.map(Shr, {multiply(lows), 31}), std::ldexp(1, shift - 1));
    Value scaled =
        graph.convert(graph.map(Shr, {graph.add(multiply(highs), rest), double(shift)}), I32);
    Value isNegative = graph.map(Lt, {sums, 0});
    return graph.select(isNegative, graph.map(Neg, {scaled}), scaled);
  }

  FuncOp function;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  narrow::Magnitudes bound;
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
