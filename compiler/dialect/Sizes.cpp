// Interval arithmetic over the limits of sizes, and finding where sizes are mentioned.
#include "compiler/dialect/Sizes.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {

static void walkSymbols(ShapeRef exprs, llvm::function_ref<void(StringRef)> visit) {
  for (const Expr &expr : exprs)
    expr.walk([&](const Atom &atom) {
      if (atom.kind == Atom::Symbol)
        visit(atom.name);
    });
}

static void walkSymbols(Operation *op, llvm::function_ref<void(StringRef)> visit) {
  for (Value result : op->getResults())
    walkSymbols(shapeOf(result), visit);
  for (mlir::NamedAttribute attribute : op->getAttrs())
    if (auto exprs = dyn_cast<ExprsAttr>(attribute.getValue()))
      walkSymbols(exprs.getValue(), visit);
}

Sizes::Sizes(Operation *scope) {
  if (!scope)
    return;
  if (auto given = scope->getAttrOfType<mlir::DictionaryAttr>(limitsAttribute))
    for (mlir::NamedAttribute limit : given) {
      int64_t number = cast<mlir::IntegerAttr>(limit.getValue()).getInt();
      limits[limit.getName()] = number;
      magnitudes[limit.getName()] = double(number);
    }
  scope->walk([&](SizeOp size) {
    if (!size.isBounded()) {
      limits[size.getSymbol()] = Expr::symbol(size.getSymbol());
      unbounded.try_emplace(size.getSymbol(), unbounded.size(), size);
      return;
    }
    Expr limit = getUpperBound(size.getLimit()[0]);
    double magnitude = getMagnitude(size.getLimit()[0]);
    limits[size.getSymbol()] = max(limit, 0);
    magnitudes[size.getSymbol()] = magnitude < 0x1p62 ? double(limit.evaluateAt(1)) : magnitude;
  });
}

bool Sizes::occurIn(ShapeRef exprs) const {
  bool occurs = false;
  if (!empty())
    walkSymbols(exprs, [&](StringRef name) { occurs |= limits.contains(name); });
  return occurs;
}

bool Sizes::occurIn(Operation *op) const {
  bool occurs = false;
  if (!empty())
    walkSymbols(op, [&](StringRef name) { occurs |= limits.contains(name); });
  return occurs;
}

Sizes::Interval Sizes::getInterval(const AtomRef &atom) const {
  if (!occurIn(Expr(atom)) || unbounded.contains(atom->name))
    return {Expr(atom), Expr(atom)};
  if (atom->kind == Atom::Symbol)
    return {0, limits.at(atom->name)};
  Interval a = getInterval(atom->lhs), b = getInterval(atom->rhs);
  if (atom->kind == Atom::Min)
    return {min(a.low, b.low), min(a.high, b.high)};
  if (atom->kind == Atom::Max)
    return {max(a.low, b.low), max(a.high, b.high)};
  // Compiled code divides by 1 where the divisor is 0.
  Expr least = max(b.low, 1), most = max(b.high, 1);
  return {min(floorDiv(a.low, least), floorDiv(a.low, most)),
          provablyNonNegative(a.high) ? floorDiv(a.high, least)
                                      : max(floorDiv(a.high, least), floorDiv(a.high, most))};
}

Sizes::Interval Sizes::getInterval(const Expr &expr) const {
  Interval sum{expr.getConstantTerm(), expr.getConstantTerm()};
  for (const Term &term : expr.getTerms()) {
    Interval a{1, 1};
    for (const AtomRef &atom : term.atoms) {
      Interval b = getInterval(atom);
      if (a.low == 1 && a.high == 1) {
        a = b;
      } else if (provablyNonNegative(a.low) && provablyNonNegative(b.low)) {
        a = {a.low * b.low, a.high * b.high};
      } else {
        Expr corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
        a = {min(min(corners[0], corners[1]), min(corners[2], corners[3])),
             max(max(corners[0], corners[1]), max(corners[2], corners[3]))};
      }
    }
    sum.low += (term.coefficient < 0 ? a.high : a.low) * term.coefficient;
    sum.high += (term.coefficient < 0 ? a.low : a.high) * term.coefficient;
  }
  return sum;
}

Expr Sizes::getUpperBound(const Expr &extent) const {
  return occurIn(extent) ? max(getInterval(extent).high, 0) : extent;
}

Shape Sizes::getLargestShape(ShapeRef shape) const {
  return llvm::map_to_vector<4>(shape, [&](const Expr &extent) { return getUpperBound(extent); });
}

SizeOp Sizes::findLastUnbounded(ShapeRef exprs) const {
  std::pair<size_t, SizeOp> last;
  if (!unbounded.empty())
    walkSymbols(exprs, [&](StringRef name) {
      if (auto found = unbounded.find(name);
          found != unbounded.end() && found->second.first >= last.first)
        last = found->second;
    });
  return last.second;
}

double Sizes::getMagnitude(const Expr &expr) const {
  double sum = std::abs(double(expr.getConstantTerm()));
  for (const Term &term : expr.getTerms()) {
    double value = std::abs(double(term.coefficient));
    for (const AtomRef &atom : term.atoms)
      value *= std::max(
          {1.0, magnitudes.lookup(atom->name), getMagnitude(atom->lhs), getMagnitude(atom->rhs)});
    sum += value;
  }
  return sum;
}

bool Sizes::canAddress(ShapeRef shape) const {
  // Each extent is computed first, and only then can the size of the tensor be trusted.
  constexpr double most = 0x1p56;
  if (!occurIn(shape))
    return true;
  if (llvm::any_of(shape, [&](const Expr &extent) { return getMagnitude(extent) > most * 64; }))
    return false;
  double count = 1;
  for (const Expr &extent : getLargestShape(shape))
    count *= double(std::max<int64_t>(extent.evaluateAt(1), 1));
  return count <= most;
}

mlir::BlockArgument getStateOf(FuncOp function, unsigned position) {
  auto number = function.getResultAttrOfType<mlir::IntegerAttr>(position, stateAttribute);
  return number ? function.getArgument(number.getInt()) : mlir::BlockArgument();
}

llvm::DenseMap<Operation *, SmallVector<RequireOp>> groupRequirements(mlir::Block &block) {
  llvm::StringMap<Operation *> sizes;
  llvm::DenseMap<Operation *, SmallVector<RequireOp>> groups;
  for (Operation &op : block) {
    if (auto size = dyn_cast<SizeOp>(op))
      sizes[size.getSymbol()] = size;
    auto requirement = dyn_cast<RequireOp>(op);
    if (!requirement)
      continue;
    Operation *last = nullptr;
    if (!sizes.empty())
      walkSymbols(requirement, [&](StringRef name) {
        if (Operation *size = sizes.lookup(name); size && (!last || last->isBeforeInBlock(size)))
          last = size;
      });
    groups[last].push_back(requirement);
  }
  return groups;
}

Operation *cloneWithNewSizes(mlir::OpBuilder &builder, Operation *op) {
  llvm::StringSet<> taken;
  auto function = op->getParentOfType<FuncOp>();
  for (Value argument : function.getArguments())
    walkSymbols(shapeOf(argument), [&](StringRef name) { taken.insert(name); });
  function.walk([&](SizeOp size) { taken.insert(size.getSymbol()); });
  Operation *copy = builder.clone(*op);
  llvm::StringMap<std::string> names;
  copy->walk([&](SizeOp size) {
    auto [entry, isNew] = names.try_emplace(size.getSymbol(), size.getSymbol());
    while (isNew && !taken.insert(entry->second).second)
      entry->second += '_';
    size.setSymbol(entry->second);
  });
  auto rename = [&](ShapeRef exprs) {
    return llvm::map_to_vector<4>(exprs, [&](const Expr &expr) {
      return expr.substitute([&](const Atom &atom) {
        return names.contains(atom.name) ? std::optional(Expr::symbol(names[atom.name]))
                                         : std::nullopt;
      });
    });
  };
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](TensorType type) { return type.withShape(rename(type.getShape())); });
  replacer.addReplacement([&](ExprsAttr exprs) {
    return ExprsAttr::get(exprs.getContext(), rename(exprs.getValue()));
  });
  replacer.recursivelyReplaceElementsIn(copy, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  return copy;
}

bool eraseUnusedSizes(FuncOp function) {
  SmallVector<SizeOp> sizes;
  function.walk([&](SizeOp size) { sizes.push_back(size); });
  if (sizes.empty())
    return false;
  llvm::StringSet<> used;
  function.walk(
      [&](Operation *op) { walkSymbols(op, [&](StringRef name) { used.insert(name); }); });
  bool hasErased = false;
  for (SizeOp size : sizes)
    if (!used.contains(size.getSymbol())) {
      size.erase();
      hasErased = true;
    }
  return hasErased;
}

} // namespace tenon
