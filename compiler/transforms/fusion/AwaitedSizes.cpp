// Refuses the offers that would be taken before a size of theirs is known.
#include "compiler/transforms/fusion/AwaitedSizes.h"

namespace tenon::fusion {

AwaitedSizes::AwaitedSizes(FuncOp function) {
  function.walk([&](SizeOp size) { sizes[size.getSymbol()].push_back(size); });
}

void AwaitedSizes::add(Value buffer, ShapeRef exprs) {
  if (sizes.empty())
    return;
  for (const Expr &expr : exprs)
    expr.walk([&](const Atom &atom) { awaited[buffer].insert_range(sizes.lookup(atom.name)); });
}

bool AwaitedSizes::allowOffer(Operation *producer, Operation *user, const Place &place) {
  if (sizes.empty())
    return true;
  add(place.buffer, place.layout.offset);
  add(place.buffer, place.layout.strides);
  for (Value result : user->getResults())
    add(place.buffer, shapeOf(result));
  return llvm::none_of(awaited[place.buffer], [&](Operation *size) {
    return size->getBlock() == user->getBlock() && producer->isBeforeInBlock(size) &&
           size->isBeforeInBlock(user);
  });
}

} // namespace tenon::fusion
