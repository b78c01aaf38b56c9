// Each use is a hazard itself, or lets through some of those that its results meet.
#include "compiler/transforms/Sensitivity.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Rewriting.h"

namespace tenon {
namespace {

using enum Function;
using enum Sensitivity::Hazard;

struct Effect {
  unsigned own = 0, passed = Step | Pole | Exposure;
};

/// Whether `value` is 0 where `x` is.
bool vanishesWith(Value value, Value x, int depth = 4) {
  if (value == x || matchNumber(value) == 0)
    return true;
  auto map = value.getDefiningOp<MapOp>();
  if (!map || depth == 0)
    return false;
  auto vanishes = [&](Value operand) { return vanishesWith(operand, x, depth - 1); };
  if (map.getFunction() == Select)
    return llvm::all_of(map.getInputs().drop_front(), vanishes);
  if (map.getFunction() == Mul)
    return llvm::any_of(map.getInputs(), vanishes);
  return llvm::is_contained({Neg, Div, Expm1, Tanh}, map.getFunction()) &&
         vanishes(map.getInputs()[0]);
}

/// Whether a comparison only joins two pieces of a function that meet at 0, as in a leaky relu.
bool joinsPieces(MapOp comparison) {
  Value x = comparison.getInputs()[0];
  return matchNumber(comparison.getInputs()[1]) == 0 &&
         llvm::all_of(comparison->getUsers(), [&](Operation *user) {
           auto select = dyn_cast<MapOp>(user);
           return select && select.getFunction() == Select && vanishesWith(select, x);
         });
}

Effect getEffect(MapOp map, unsigned operand) {
  Value other = map.getInputs()[operand == 0 ? map.getInputs().size() - 1 : 0];
  switch (map.getFunction()) {
  case IsNan:
  case IsInf:
    return {0, 0};
  case Lt:
  case Le:
  case Gt:
  case Ge:
    return {joinsPieces(map) ? 0U : Step, 0};
  case Floor:
  case Ceil:
  case Round:
  case Trunc:
  case Sign:
  case Rem:
  case Mod:
  case BitCast:
    return {Step, 0};
  case Sqrt:
  case Log:
  case Log1p:
  case Asin:
  case Acos:
  case Acosh:
  case Atanh:
  case Atan2:
    return {Pole};
  case Div:
  case Pow:
    return {operand == (map.getFunction() == Div ? 1 : 0) ? Pole : 0U};
  case CopySign:
    return {operand == 1 ? Step : 0U};
  case Add:
  case Sub:
    return {getViewedConstant(other) ? 0U : Exposure};
  case Exp:
  case Sigmoid:
    return {0, Step};
  case Erf:
  case Tanh:
  case Expm1:
    return {0, Step | Pole};
  // An error cannot make these negative.
  case Abs:
  case Hypot:
    return {0, Step | Exposure};
  case Mul:
    return llvm::all_equal(map.getInputs()) ? Effect{0, Step | Exposure} : Effect();
  case Max:
    return matchNumber(other) > 0 ? Effect{0, Step | Exposure} : Effect();
  default:
    return isFloat(elementTypeOf(map)) ? Effect() : Effect{Step, 0};
  }
}

Effect getEffect(mlir::OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto map = dyn_cast<MapOp>(user))
    return getEffect(map, use.getOperandNumber());
  if (isa<mlir::func::ReturnOp>(user))
    return {Exposure, 0};
  // Nothing is known of what it does.
  if (isa<ExternOp>(user))
    return {Step | Pole | Exposure, 0};
  if (isa<SortOp, SuppressOp>(user))
    return {Step, 0};
  return isa<ReduceOp, ScanOp, PoolOp, View, ConcatOp, PadOp, GatherOp, ScatterOp, AppendOp, LoopOp,
             YieldOp>(user)
             ? Effect()
             : Effect{0, 0};
}

} // namespace

bool Sensitivity::meets(Value value, unsigned hazards) {
  // Loops make cycles, so all that is new is found first, and hazards then flow back to a fixed
  // point.
  llvm::DenseMap<Value, SmallVector<std::pair<Value, unsigned>, 2>> sources;
  SmallVector<Value> reached;
  auto reach = [&](Value next) {
    if (known.try_emplace(next, 0).second)
      reached.push_back(next);
  };
  reach(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    Value source = reached[next];
    for (mlir::OpOperand &use : source.getUses()) {
      Effect effect = getEffect(use);
      known[source] |= effect.own;
      for (Value successor : effect.passed ? getSuccessors(use) : SmallVector<Value>()) {
        reach(successor);
        sources[successor].emplace_back(source, effect.passed);
      }
    }
  }
  for (auto pending = llvm::to_vector(llvm::make_first_range(sources)); !pending.empty();) {
    Value successor = pending.pop_back_val();
    for (auto [source, passed] : sources.lookup(successor))
      if (unsigned added = known[successor] & passed & ~known[source]) {
        known[source] |= added;
        pending.push_back(source);
      }
  }
  return known[value] & hazards;
}

void Sensitivity::notifyOperationErased(Operation *op) {
  for (Value result : op->getResults())
    known.erase(result);
  for (mlir::Region &region : op->getRegions())
    for (Value argument : region.getArguments())
      known.erase(argument);
}

} // namespace tenon
