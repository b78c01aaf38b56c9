// No shape follows from such a size, and indices are checked by themselves. So the kernels in
// between only waste their time if the check fails.
#include "compiler/transforms/layout/LateChecks.h"

#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Sizes.h"

namespace tenon {
namespace {

struct Check {
  SizeOp size;
  SmallVector<RequireOp> requirements;
  /// Their conditions, of a symbol that all checks share.
  Shape conditions;
};

/// Whether `op` must not run on data that are wrong: it might not end, ask for any amount of
/// memory, or overwrite what a state holds.
bool needsSoundData(Operation *op) {
  if (auto append = dyn_cast<AppendOp>(op)) {
    size_t axis = append.getAxis();
    return shapeOf(append)[axis] !=
           shapeOf(append.getState())[axis] + shapeOf(append.getItems())[axis];
  }
  auto loop = dyn_cast<LoopOp>(op);
  auto size = dyn_cast<SizeOp>(op);
  return (loop && loop.getConditional()) || (size && !size.isBounded());
}

/// Nothing if anything but requirements of its own block has the size, or those have other symbols.
std::optional<Check> matchCheck(SizeOp size) {
  if (!size.getValue() || !size.isBounded())
    return std::nullopt;
  Sizes own(size);
  Check check{size};
  auto visit = [&](Operation *op) {
    if (!own.occurIn(op))
      return needsSoundData(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
    auto requirement = dyn_cast<RequireOp>(op);
    if (!requirement || op->getBlock() != size->getBlock())
      return mlir::WalkResult::interrupt();
    for (const Expr &condition : requirement.getConditions()) {
      if (!condition.substitute(size.getSymbol(), 1).isConstant() ||
          !condition.substitute(size.getSymbol(), genericExtent).isConstant())
        return mlir::WalkResult::interrupt();
      check.conditions.push_back(condition.substitute(size.getSymbol(), Expr::symbol("size")));
    }
    check.requirements.push_back(requirement);
    return mlir::WalkResult::advance();
  };
  for (Operation *later = size->getNextNode(); later; later = later->getNextNode())
    if (later->walk(visit).wasInterrupted())
      return std::nullopt;
  return check;
}

} // namespace

void postponeChecks(FuncOp function) {
  Operation *end = function.front().getTerminator();
  SmallVector<Check, 1> moved;
  for (SizeOp size : llvm::to_vector(function.getOps<SizeOp>())) {
    std::optional<Check> check = matchCheck(size);
    if (!check)
      continue;
    bool isRepeated = llvm::any_of(moved, [&](Check &earlier) {
      return earlier.size.getValue() == size.getValue() &&
             earlier.size.getMost() == size.getMost() && earlier.conditions == check->conditions;
    });
    isRepeated ? size->erase() : size->moveBefore(end);
    for (RequireOp requirement : check->requirements)
      isRepeated ? requirement->erase() : requirement->moveBefore(end);
    if (!isRepeated)
      moved.push_back(std::move(*check));
  }
}

} // namespace tenon
