// Replaces each surrogate by its value, and removes what stood in for that.
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include "mlir/IR/Iterators.h"

namespace tenon {

#define GEN_PASS_DEF_DROPSURROGATES
#include "compiler/transforms/Passes.h.inc"

void dropSurrogates(FuncOp function) {
  bool hadAny = false;
  function.walk([&](MapOp map) {
    if (map.getFunction() != Function::Surrogate)
      return;
    map.replaceAllUsesWith(map.getInputs()[0]);
    hadAny = true;
  });
  if (hadAny)
    function.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](Operation *op) {
      if (mlir::isOpTriviallyDead(op))
        op->erase();
    });
}

namespace {

struct DropSurrogatesPass : impl::DropSurrogatesBase<DropSurrogatesPass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      dropSurrogates(function);
  }
};

} // namespace
} // namespace tenon
