// The mark is an attribute, so rewrites keep it, and keep maps apart that differ in it.
#include "compiler/autodiff/Ties.h"

#include "compiler/dialect/IndexMaps.h"
#include "compiler/reference/KnownValues.h"

namespace tenon::autodiff {

static constexpr llvm::StringLiteral boundedAttribute = "tenon.bounded";

/// The last three are smooth, and are built from a min or max whose kink cancels only if it halves.
static constexpr StringRef halvingNodeKinds[] = {"Max", "Min", "Celu", "Mish", "Softplus"};

void markBounds(FuncOp function) {
  KnownValues known;
  function.walk([&](MapOp map) {
    if ((map.getFunction() == Function::Min || map.getFunction() == Function::Max) &&
        isFloat(elementTypeOf(map)) &&
        !llvm::is_contained(halvingNodeKinds, getNodeKind(map.getLoc())) &&
        llvm::any_of(map.getInputs(), [&](Value x) { return known.isConstant(stripViews(x)); }))
      map->setAttr(boundedAttribute, mlir::UnitAttr::get(map.getContext()));
  });
}

void unmarkBounds(FuncOp function) {
  function.walk([](MapOp map) { map->removeAttr(boundedAttribute); });
}

bool dropsTies(MapOp map) { return map->hasAttr(boundedAttribute); }

} // namespace tenon::autodiff
