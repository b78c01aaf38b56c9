// Branches and loops over Lanes, arranged so that no lane's result depends on its neighbours.
#include "compiler/codegen/math/Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon::scalar {
namespace {

using mlir::Location;
using mlir::OpBuilder;
using mlir::Value;
using mlir::ValueRange;
namespace scf = mlir::scf;
namespace vector = mlir::vector;

llvm::SmallVector<Value> unwrap(const LanesList &list) {
  return llvm::map_to_vector(list, [](const Lanes &lanes) { return lanes.value; });
}

LanesList wrap(ValueRange values, LanesList like) {
  for (auto [lanes, value] : llvm::zip_equal(like, values))
    lanes.value = value;
  return like;
}

LanesList selectEach(Lanes condition, const LanesList &then, LanesList otherwise) {
  for (auto [chosen, result] : llvm::zip_equal(then, otherwise))
    result = select(condition, chosen, result);
  return otherwise;
}

Value anyLane(Lanes condition) {
  if (!llvm::isa<mlir::VectorType>(condition.value.getType()))
    return condition.value;
  return vector::ReductionOp::create(*condition.builder, vector::CombiningKind::OR,
                                     condition.value);
}

} // namespace

// The region builders below are handed the very builder that the lanes hold.

LanesList patchWhere(Lanes condition, const LanesList &usual,
                     llvm::function_ref<LanesList()> rare) {
  mlir::ImplicitLocOpBuilder &builder = *condition.builder;
  // The hint keeps the rare code, and its register spills, out of the way.
  Value never = mlir::arith::ConstantIntOp::create(builder, 0, 1);
  Value isNeeded = mlir::LLVM::ExpectOp::create(builder, anyLane(condition), never);
  auto branch = scf::IfOp::create(
      builder, isNeeded,
      [&](OpBuilder &, Location) {
        scf::YieldOp::create(builder, unwrap(selectEach(condition, rare(), usual)));
      },
      [&](OpBuilder &, Location) { scf::YieldOp::create(builder, unwrap(usual)); });
  return wrap(branch.getResults(), usual);
}

LanesList repeatWhile(const LanesList &initial,
                      llvm::function_ref<Lanes(const LanesList &)> condition,
                      llvm::function_ref<LanesList(const LanesList &)> step) {
  mlir::ImplicitLocOpBuilder &builder = *initial.front().builder;
  llvm::SmallVector<Value> values = unwrap(initial);
  auto loop = scf::WhileOp::create(
      builder, ValueRange(values).getTypes(), values,
      [&](OpBuilder &, Location, ValueRange carried) {
        scf::ConditionOp::create(builder, anyLane(condition(wrap(carried, initial))), carried);
      },
      [&](OpBuilder &, Location, ValueRange carried) {
        LanesList state = wrap(carried, initial);
        Lanes isActive = condition(state);
        scf::YieldOp::create(builder, unwrap(selectEach(isActive, step(state), state)));
      });
  return wrap(loop.getResults(), initial);
}

LanesList mapLanes(const LanesList &arguments,
                   llvm::function_ref<LanesList(const LanesList &)> body) {
  auto type = llvm::dyn_cast<mlir::VectorType>(arguments.front().value.getType());
  if (!type)
    return body(arguments);
  mlir::ImplicitLocOpBuilder &builder = *arguments.front().builder;
  auto index = [&](int64_t value) { return mlir::arith::ConstantIndexOp::create(builder, value); };
  Value first = index(0), end = index(type.getNumElements()), step = index(1);

  auto visitLane = [&](OpBuilder &, Location, Value lane, ValueRange carried) {
    LanesList scalars = arguments;
    for (Lanes &scalar : scalars)
      scalar.value = vector::ExtractOp::create(builder, scalar.value, lane);
    llvm::SmallVector<Value> results(carried);
    for (auto [scalar, result] : llvm::zip(body(scalars), results))
      result = vector::InsertOp::create(builder, scalar.value, result, lane);
    scf::YieldOp::create(builder, results);
  };
  auto loop = scf::ForOp::create(builder, first, end, step, unwrap(arguments), visitLane);
  return wrap(loop.getResults(), arguments);
}

Lanes lookUp(llvm::ArrayRef<uint64_t> table, Lanes index) {
  mlir::ImplicitLocOpBuilder &builder = *index.builder;
  auto type = mlir::VectorType::get(int64_t(table.size()), builder.getI64Type());
  Value elements =
      mlir::arith::ConstantOp::create(builder, mlir::DenseElementsAttr::get(type, table));
  Value position = mlir::arith::IndexCastOp::create(builder, builder.getIndexType(), index.value);
  return index.with(vector::ExtractOp::create(builder, elements, position)).asUnsigned();
}

} // namespace tenon::scalar
