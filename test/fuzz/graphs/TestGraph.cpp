// Edits, prints and parses test graphs.
#include "test/fuzz/graphs/TestGraph.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/import/States.h"
#include "test/fuzz/graphs/Runs.h"

#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringSet.h"

namespace tenon::fuzz {
namespace {

SmallVector<StatePair> findStates(FuncOp function) {
  SmallVector<StatePair> pairs;
  for (unsigned output : llvm::seq(function.getNumResults()))
    if (mlir::Attribute name = function.getResultAttr(output, nextOfAttribute))
      for (unsigned input : llvm::seq(function.getNumArguments()))
        if (getInputName(function, input) == name)
          pairs.emplace_back(input, output);
  return pairs;
}

/// The limits of the dimensions that grow with the function's states.
std::map<std::string, int64_t> findLimits(FuncOp function) {
  std::map<std::string, int64_t> limits;
  if (auto all = function->getParentOp()->getAttrOfType<mlir::DictionaryAttr>(growthAttribute))
    for (StatePair pair : findStates(function))
      for (const Expr &extent : shapeOf(function.getArgument(pair.first)))
        if (auto limit = all.getAs<mlir::IntegerAttr>(extent.str()))
          limits[extent.str()] = limit.getInt();
  return limits;
}

void collectSymbols(ShapeRef exprs, llvm::StringSet<> &names) {
  for (const Expr &expr : exprs)
    expr.walk([&](const Atom &atom) { names.insert(atom.name); });
}

/// The symbols that the ops' types and attributes mention.
llvm::StringSet<> findSymbols(FuncOp function) {
  llvm::StringSet<> names;
  for (NamedExtentAttr extent : getNamedExtents(function))
    collectSymbols(extent.getValue(), names);
  function.getBody().walk([&](Operation *op) {
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      collectSymbols(shapeOf(value), names);
    for (mlir::NamedAttribute attribute : op->getAttrDictionary())
      if (auto exprs = dyn_cast<ExprsAttr>(attribute.getValue()))
        collectSymbols(exprs.getValue(), names);
  });
  return names;
}

void eraseUnusedOps(FuncOp function) {
  // A dead region's ops go with it, and only then is what they used dead.
  for (bool hasErased = true; std::exchange(hasErased, false);) {
    SmallVector<Operation *> ops;
    function.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : llvm::reverse(ops))
      if (op->getNumResults() > 0 && op->use_empty()) {
        op->erase();
        hasErased = true;
      }
  }
}

/// Keeps those that give a dimension its value. A state does that only for one that grows.
void eraseUnusedInputs(FuncOp function) {
  llvm::StringSet<> needed = findSymbols(function), bound;
  llvm::BitVector isState(function.getNumArguments()), unused = isState;
  for (StatePair pair : findStates(function)) {
    isState.set(pair.first);
    collectSymbols(shapeOf(function.getArgument(pair.first)), needed);
  }
  bound.insert_range(llvm::make_first_range(findLimits(function)));
  for (bool isUsed : {true, false})
    for (mlir::BlockArgument input : function.getArguments()) {
      if (input.use_empty() == isUsed || isState[input.getArgNumber()])
        continue;
      bool bindsSymbol = false;
      for (const Expr &extent : shapeOf(input))
        if (const Atom *atom = extent.getAtom(); atom && needed.contains(atom->name))
          bindsSymbol |= bound.insert(atom->name).second;
      unused[input.getArgNumber()] = !isUsed && !bindsSymbol;
    }
  std::ignore = function.eraseArguments(unused);
}

void eraseUnusedDims(ModuleOp module, FuncOp function) {
  llvm::StringSet<> needed = findSymbols(function);
  for (Value input : function.getArguments())
    collectSymbols(shapeOf(input), needed);
  SmallVector<DimValues> runs = getRuns(module);
  for (DimValues &dims : runs)
    for (auto &entry : llvm::make_early_inc_range(dims))
      if (!needed.contains(entry.getKey()))
        dims.erase(entry.getKey());
  setRuns(module, runs);
}

} // namespace

bool isPlain(const Expr &extent) {
  StringRef name = extent.getSymbol();
  return extent.isConstant() || (name.consume_front("d") && llvm::all_of(name, llvm::isDigit));
}

mlir::StringAttr getInputName(FuncOp function, unsigned position) {
  return function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute);
}

Value addInput(FuncOp function, TensorType type) {
  mlir::Builder builder(function.getContext());
  // Names stay as other inputs go, since they seed the elements.
  int64_t number = 0;
  if (unsigned count = function.getNumArguments())
    if (mlir::StringAttr last = getInputName(function, count - 1))
      last.getValue().drop_front().getAsInteger(10, number);
  mlir::NamedAttribute name(nameAttribute, builder.getStringAttr("x" + Twine(number + 1)));
  std::ignore = function.insertArgument(function.getNumArguments(), type,
                                        builder.getDictionaryAttr(name), function.getLoc());
  return function.getArguments().back();
}

void setOutputs(FuncOp function, ValueRange outputs) {
  function.front().getTerminator()->setOperands(outputs);
  function.removeResAttrsAttr();
  function.setType(mlir::FunctionType::get(function.getContext(), function.getArgumentTypes(),
                                           outputs.getTypes()));
}

std::string tidyAndPrint(ModuleOp module) {
  auto function = findFunction(module);
  eraseUnusedOps(function);
  eraseUnusedInputs(function);
  eraseUnusedDims(module, function);
  for (unsigned number : llvm::seq(function.getNumResults()))
    function.setResultAttr(number, nameAttribute,
                           mlir::StringAttr::get(module.getContext(), "y" + Twine(number)));
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream);
  return text;
}

llvm::Expected<mlir::OwningOpRef<ModuleOp>> loadGraph(StringRef text, mlir::MLIRContext &context,
                                                      bool hasStates) {
  mlir::OwningOpRef<ModuleOp> module = mlir::parseSourceString<ModuleOp>(text, &context);
  FuncOp function = module ? module->lookupSymbol<FuncOp>("main") : nullptr;
  if (!function)
    return llvm::createStringError("this is not a valid graph");
  if (hasStates)
    if (llvm::Error error =
            declareStates(function, findStates(function), {.maxDims = findLimits(function)}))
      return error;
  return module;
}

} // namespace tenon::fuzz
