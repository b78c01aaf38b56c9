// The part of importing that is the same for every format: the function @main, the user's
// specializations of its inputs and outputs, and the list of faults.
#pragma once

#include "compiler/dialect/GraphBuilder.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/import/Budget.h"
#include "compiler/import/Import.h"
#include "compiler/import/RandomKeys.h"
#include "compiler/import/decompose/DataExtents.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

namespace tenon {

/// An input as its model declares it.
struct InputDeclaration {
  /// A number, a name, or (with neither) an unknown that gets a name made for it.
  struct Extent {
    std::optional<int64_t> size;
    std::string name;
  };

  std::string name;
  ElementType type;
  std::optional<SmallVector<Extent>> shape; ///< absent if even the rank is unknown
};

/// An importer calls `addInputs`, builds ops with `getGraph`, and ends with `finish`.
class ModelBuilder {
public:
  ModelBuilder(mlir::MLIRContext &context, StringRef path, const ImportOptions &options);

  /// Appends to @main.
  GraphBuilder &getGraph() { return graph; }
  const ImportOptions &getOptions() const { return options; }
  KnownValues &getKnownValues() { return knownValues; }
  DataExtents &getDataExtents() { return dataExtents; }
  RandomKeys &getRandomKeys() { return randomKeys; }
  Budget &getBudget() { return budget; }

  /// Sets the place that new ops and faults belong to.
  void locate(StringRef name, StringRef kind);
  /// False from the moment that the model has passed a limit, which is then its last fault. An
  /// importer asks before each node and each weight.
  bool mayGoOn();

  /// Call once. Gives each input's argument or constant, or null after reporting what is wrong.
  /// `lists` are the model's inputs that --length may name.
  SmallVector<Value> addInputs(ArrayRef<InputDeclaration> inputs, ArrayRef<std::string> lists = {});
  /// A constant that the model calls `name`.
  Value addWeight(StringRef name, const HostTensor &tensor);

  /// A state that the model itself declares, as --state would. It starts as zeros, and keeps its
  /// value unless it is given a next one. Call these after `addInputs`, outside any region.
  Value addState(StringRef name, ElementType type, ShapeRef shape);
  /// One that starts as `initial`.
  Value addState(StringRef name, const HostTensor &initial);
  void setNextState(Value state, Value next) { nextStates[state] = next; }

  /// `extent`, or a name for it if it is long.
  Expr nameIfLong(const Expr &extent) { return namer.name(extent, nameableDims); }
  /// A node's result, under such extents.
  Value nameLongExtents(Value value);

  /// Takes back an op whose results nothing uses. It lives on unseen, since what is known of values
  /// is kept by their addresses.
  void discard(Operation *op);

  /// Records a fault. Its line starts with the path.
  void report(const Twine &message);
  /// Records a fault of the node at the graph builder's location.
  void reportAtNode(const Twine &message);
  /// Moves the graph builder's error, if it has one, to the list. True if it had.
  bool reportGraphError();
  /// Records that the node at the graph builder's location needs `value`, which it calls `role`, at
  /// compile time, and names the inputs or dimensions that stand in the way.
  void reportUnknownValue(Value value, const Twine &role);
  bool hasFaults() const { return !faults.empty(); }

  /// The value of a name: null if making it failed, nothing if the model has no such name.
  using Lookup = llvm::function_ref<std::optional<Value>(StringRef)>;
  /// Says what the integers or the columns of a tensor stand for, should it be an output.
  void setLabels(StringRef tensor, mlir::ArrayAttr names) { labels[tensor] = names; }
  /// The module that returns the `chosen` outputs (see Outputs.h) and the states, without dead
  /// code; or all the faults.
  ImportResult finish(ArrayRef<std::string> chosen, Lookup lookup);
  /// All the faults, of which there is at least one, for an importer that cannot go on.
  llvm::Error takeFaults();

private:
  using DimBindings = std::map<std::string, int64_t>;

  /// A name for a long extent that has sizes, and so is known only during a call.
  Expr sizeIfLong(const Expr &extent);
  void enforce(Operation *op, const reference::Premise &premise);
  /// The shape that --const or --shape gives an input.
  std::optional<ArrayRef<int64_t>> getGivenShape(const std::string &input) const;
  void checkOptionNames(ArrayRef<InputDeclaration> inputs, ArrayRef<std::string> lists,
                        const llvm::StringSet<> &dimNames);
  void bindGivenShape(const InputDeclaration &input, DimBindings &bindings);
  Value addInput(const InputDeclaration &input, const DimBindings &bindings,
                 llvm::StringSet<> &dimNames);

  /// The value of an output, which may be a slice of a tensor; or null after reporting a fault.
  Value findOutput(StringRef name, Lookup lookup);

  std::string path;
  const ImportOptions &options;
  Budget budget;
  bool hasGivenUp = false;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  mlir::OwningOpRef<ModuleOp> module;
  FuncOp function;
  std::vector<mlir::OwningOpRef<Operation *>> discarded;
  ExtentNamer namer;
  std::map<Expr, Expr, ExprOrder> longSizes;
  /// Those that a call knows before it starts, unlike those of states.
  llvm::StringSet<> nameableDims;
  KnownValues knownValues{std::bind_front(&ModelBuilder::enforce, this)};
  DataExtents dataExtents{graph, knownValues};
  RandomKeys randomKeys;
  std::vector<std::string> inputNames; ///< of the arguments, but for a seed, which follows them
  std::vector<std::string> faults;
  llvm::MapVector<Value, Value> nextStates;
  llvm::StringMap<mlir::ElementsAttr> initialStates;
  llvm::StringMap<mlir::ArrayAttr> labels;
  llvm::StringSet<> slicedOutputs;
  /// The arguments whose values would cure `curableFaultCount` of the faults.
  llvm::SetVector<unsigned> neededArguments;
  size_t curableFaultCount = 0;
};

} // namespace tenon
