// Picks the names of long extents, and finds which are in use.
#include "compiler/dialect/NamedExtents.h"

namespace tenon {

/// A name hides how extents are related, which costs checks and divisions. So it is kept for
/// formulas that are far longer than those of windows and broadcasts.
static constexpr uint64_t maxUnnamedAtoms = 32;

bool isLong(const Expr &extent) {
  // A long sum, as of a wide concat, is no harder to work with for being long.
  return extent.countAtoms() > maxUnnamedAtoms && extent.getDepth() > 0;
}

SmallVector<NamedExtentAttr> getNamedExtents(FuncOp function) {
  auto list = function->getAttrOfType<mlir::ArrayAttr>(extentsAttribute);
  return list ? llvm::to_vector(list.getAsRange<NamedExtentAttr>())
              : SmallVector<NamedExtentAttr>();
}

SmallVector<NamedExtentAttr> findNeededExtents(ArrayRef<NamedExtentAttr> all, ShapeRef exprs) {
  llvm::StringSet<> used;
  auto use = [&](const Expr &expr) {
    expr.walk([&](const Atom &atom) { used.insert(atom.name); });
  };
  llvm::for_each(exprs, use);
  SmallVector<NamedExtentAttr> needed;
  for (NamedExtentAttr extent : llvm::reverse(all))
    if (used.contains(extent.getName())) {
      use(extent.getFormula().getValue()[0]);
      needed.push_back(extent);
    }
  std::ranges::reverse(needed);
  return needed;
}

Expr ExtentNamer::name(const Expr &extent, const llvm::StringSet<> &dims) {
  if (!isLong(extent))
    return extent;
  bool isKnownEarly = true;
  extent.walk([&](const Atom &atom) {
    isKnownEarly &=
        atom.kind != Atom::Symbol || dims.contains(atom.name) || taken.contains(atom.name);
  });
  if (!isKnownEarly)
    return extent;
  auto [entry, isNew] =
      names.try_emplace(extent, namedExtentStem.str() + std::to_string(names.size()));
  if (isNew) {
    while (dims.contains(entry->second))
      entry->second += '_';
    taken.insert(entry->second);
    inOrder.emplace_back(entry->second, extent);
  }
  return Expr::symbol(entry->second);
}

void ExtentNamer::declare(FuncOp function) const {
  if (inOrder.empty())
    return;
  mlir::MLIRContext *context = function.getContext();
  Shape exprs;
  function.walk([&](Operation *op) {
    for (Value result : op->getResults())
      llvm::append_range(exprs, shapeOf(result));
    for (mlir::NamedAttribute attribute : op->getAttrs())
      if (auto list = dyn_cast<ExprsAttr>(attribute.getValue()))
        llvm::append_range(exprs, list.getValue());
  });
  auto all = llvm::map_to_vector(inOrder, [&](const auto &pair) {
    return NamedExtentAttr::get(context, pair.first, ExprsAttr::get(context, pair.second));
  });
  if (auto needed = llvm::to_vector_of<mlir::Attribute>(findNeededExtents(all, exprs));
      !needed.empty())
    function->setAttr(extentsAttribute, mlir::ArrayAttr::get(context, needed));
}

} // namespace tenon
