// Symbols are connected by the requirements that mention them together, whatever their names: the
// caches of two layers meet only through the mask that both must suit.
#include "compiler/import/LooseDims.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Twins.h"
#include "compiler/import/States.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace tenon {

LooseDims::LooseDims(ArrayRef<InputDeclaration> inputs, const ImportOptions &options) {
  // The runtime compares a state's dimensions with those of the call, and a flag names them all.
  llvm::StringSet<> strict(llvm::from_range, llvm::make_first_range(options.dims));
  for (const InputDeclaration &input : inputs)
    if (input.shape &&
        (isNamedAsState(input.name, options) || options.shapes.contains(input.name) ||
         options.constants.contains(input.name)))
      for (const InputDeclaration::Extent &extent : *input.shape)
        strict.insert(extent.name);
  llvm::StringMap<int64_t> counts;
  for (auto [position, input] : llvm::enumerate(inputs))
    for (auto [axis, extent] :
         llvm::enumerate(input.shape.value_or(SmallVector<InputDeclaration::Extent>()))) {
      if (extent.size || extent.name.empty() || strict.contains(extent.name))
        continue;
      int64_t number = ++counts[extent.name];
      names.insert(extent.name);
      classes.push_back({extent.name,
                         number == 1 ? extent.name : nameTwin(extent.name, number),
                         {{position, axis}}});
    }
}

void LooseDims::rename(llvm::MutableArrayRef<InputDeclaration> inputs) const {
  for (const Class &group : classes)
    for (auto [position, axis] : group.axes)
      (*inputs[position].shape)[axis].name = group.symbol;
}

bool LooseDims::unite(llvm::function_ref<size_t(size_t)> key) {
  std::vector<Class> kept;
  std::map<std::pair<std::string, size_t>, size_t> places;
  for (auto [position, group] : llvm::enumerate(classes)) {
    auto [place, isNew] = places.try_emplace({group.name, key(position)}, kept.size());
    if (isNew)
      kept.push_back(group);
    else
      kept[place->second].axes.append(group.axes);
  }
  return std::exchange(classes, kept).size() != kept.size();
}

void LooseDims::uniteAll() {
  unite([](size_t) { return 0; });
}

bool LooseDims::learn(FuncOp model) {
  llvm::EquivalenceClasses<StringRef> always, somewhere;
  auto connect = [&](ShapeRef exprs, StringRef first, bool isInBranch) {
    for (const Expr &expr : exprs)
      expr.walk([&](const Atom &atom) {
        if (atom.kind != Atom::Symbol)
          return;
        first = first.empty() ? StringRef(atom.name) : first;
        somewhere.unionSets(first, atom.name);
        if (!isInBranch)
          always.unionSets(first, atom.name);
      });
  };
  SmallVector<NamedExtentAttr> named = getNamedExtents(model);
  Shape conditions[2];
  model.walk([&](RequireOp requirement) {
    bool isInBranch = bool(requirement->getParentOfType<IfOp>());
    connect(requirement.getConditions(), "", isInBranch);
    llvm::append_range(conditions[isInBranch], requirement.getConditions());
  });
  for (bool isInBranch : {false, true})
    for (NamedExtentAttr extent : findNeededExtents(named, conditions[isInBranch]))
      connect(extent.getFormula().getValue(), extent.getName(), isInBranch);
  auto sizes = llvm::to_vector(model.getOps<SizeOp>());
  for (SizeOp size : llvm::reverse(sizes))
    if (always.contains(size.getSymbol()))
      connect(size.getLimit(), size.getSymbol(), false);

  auto numberSets = [&](llvm::EquivalenceClasses<StringRef> &sets) {
    llvm::StringMap<size_t> numbers;
    return llvm::map_to_vector(classes, [&](const Class &group) {
      StringRef leader =
          sets.contains(group.symbol) ? sets.getLeaderValue(group.symbol) : StringRef(group.symbol);
      return numbers.try_emplace(leader, numbers.size()).first->second;
    });
  };
  SmallVector<size_t> keys = numberSets(always);
  if (!knowsPartners)
    for (auto [group, partners] : llvm::zip(classes, numberSets(somewhere)))
      group.partners = partners;
  bool branchesChange = !std::exchange(knowsPartners, true) && !conditions[true].empty();
  return unite([&](size_t position) { return keys[position]; }) || branchesChange;
}

void LooseDims::uniteInBranch(GraphBuilder &graph, llvm::MutableArrayRef<Value> reads) const {
  if (!knowsPartners || !hasTwins())
    return;
  llvm::StringSet<> used;
  for (Value value : reads)
    for (const Expr &extent : shapeOf(value))
      extent.walk([&](const Atom &atom) { used.insert(atom.name); });
  std::map<std::pair<StringRef, size_t>, Expr> firsts;
  llvm::StringMap<Expr> replacements;
  for (const Class &group : classes) {
    if (!used.contains(group.symbol))
      continue;
    Expr own = Expr::symbol(group.symbol);
    if (auto [first, isNew] = firsts.try_emplace({group.name, group.partners}, own); !isNew) {
      graph.unify(first->second, own,
                  "this branch needs one value for the dimension \"" + group.name +
                      "\", but its inputs have {0} and {1}");
      replacements[group.symbol] = first->second;
    }
  }
  for (Value &value : reads)
    value = graph.refine(value, llvm::map_to_vector<4>(shapeOf(value), [&](const Expr &extent) {
                           return extent.substitute([&](const Atom &atom) {
                             auto found = replacements.find(atom.name);
                             return found == replacements.end() ? std::nullopt
                                                                : std::optional(found->second);
                           });
                         }));
}

ImportResult importLoosely(mlir::MLIRContext &context, std::optional<LooseDims> &dims,
                           llvm::function_ref<ImportResult()> import) {
  constexpr int maxTrials = 3;
  auto &blobs = mlir::DenseResourceElementsHandle::getManagerInterface(&context).getBlobManager();
  auto listBlobs = [&] {
    llvm::StringSet<> keys;
    blobs.getBlobMap([&](const auto &map) { keys.insert_range(map.keys()); });
    return keys;
  };
  llvm::StringSet<> earlier = listBlobs();
  for (int trial = 1;; ++trial) {
    ImportResult module = import();
    if (!dims || !dims->hasTwins() || (module && !dims->learn(findFunction(**module))))
      return module;
    if (!module || trial == maxTrials)
      dims->uniteAll();
    llvm::consumeError(module.takeError());
    // The context would keep the trial's weights.
    for (const auto &key : listBlobs())
      if (!earlier.contains(key.getKey()))
        blobs.update(key.getKey(), {});
  }
}

} // namespace tenon
