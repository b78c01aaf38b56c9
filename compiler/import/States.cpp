// Matches the names of --state, and works out which dimensions grow.
#include "compiler/import/States.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/GraphBuilder.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/import/Appends.h"
#include "compiler/import/NamePatterns.h"
#include "compiler/import/Suggest.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

namespace tenon {
namespace {

llvm::Error failName(StringRef name, StringRef role, ArrayRef<std::string> names) {
  std::string all = names.empty() ? "none" : '"' + llvm::join(names, "\", \"") + '"';
  return makeError("--state names \"{0}\", but the model has no such {1}{2}", name, role,
                   suggest(name, llvm::to_vector_of<StringRef>(names), "; it has " + all));
}

class StateDeclarer {
public:
  StateDeclarer(FuncOp function, ArrayRef<StatePair> pairs, const ImportOptions &options)
      : function(function), pairs(pairs), limits(options.maxDims), storedType(options.stateType),
        results(function.front().getTerminator()), builder(results),
        graph(builder, function.getLoc()) {}

  llvm::Error run() {
    for (mlir::BlockArgument input : function.getArguments())
      if (!llvm::is_contained(llvm::make_first_range(pairs), input.getArgNumber()))
        for (const Expr &extent : shapeOf(input))
          callerDims.insert(extent.getSymbol());
    if (llvm::Error error = appendBehindIfs(function, pairs, limits))
      return error;
    for (auto [input, output] : pairs)
      if (llvm::Error error = findGrowth(input, output))
        return error;
    for (const std::string &name : llvm::make_first_range(limits))
      if (!nextExtents.contains(name))
        return makeError("--max-dim names \"{0}\", which is not a dimension of a state; it limits "
                         "how far a --state may grow",
                         name);
    requireRoom();
    for (auto [input, output] : pairs)
      declare(input, output);
    if (storedType != ElementType::F32 && !graph.hasFailed())
      narrowStates();
    moveStatesLast();
    if (std::optional<std::string> error = graph.takeError())
      return llvm::createStringError(*error);
    return llvm::Error::success();
  }

private:
  std::string getName(unsigned input) { return getArgumentName(function, input); }

  llvm::Error findGrowth(unsigned input, unsigned output) {
    TensorType now = typeOf(function.getArgument(input)),
               next = typeOf(results->getOperand(output));
    if (now.getElementType() != next.getElementType() || now.getRank() != next.getRank())
      return makeError(
          "state \"{0}\" is {1}, but its next value is {2}; they need one type and rank",
          getName(input), now.str(), next.str());
    for (auto [extent, nextExtent] : llvm::zip(now.getShape(), next.getShape())) {
      StringRef dim = extent.getSymbol();
      bool grows = nextExtent != extent && provablyLessEqual(extent, nextExtent);
      if (dim.empty() && grows && extent != 0 &&
          nextExtent.evaluateAt(0) == extent.getConstantTerm())
        return makeError("state \"{0}\" grows from {1} to {2}; leave that axis dynamic, and limit "
                         "it with --max-dim",
                         getName(input), extent, nextExtent);
      if (dim.empty())
        continue;
      if (limits.contains(dim.str()))
        nextExtents.try_emplace(dim, nextExtent);
      else if (grows)
        return makeError("state \"{0}\" grows from {1} to {2}; give the most that it may reach "
                         "with --max-dim {1}=N",
                         getName(input), dim, nextExtent);
      else if (!callerDims.contains(dim))
        return makeError(
            "state \"{0}\" has the dimension \"{1}\", which no other input has; fix it "
            "with --dim {1}=N, or if it grows limit it with --max-dim {1}=N",
            getName(input), dim);
    }
    return llvm::Error::success();
  }

  /// These go first, so that a full state is reported as that rather than by what it leads to.
  void requireRoom() {
    mlir::OpBuilder::InsertionGuard guard(builder);
    SmallVector<mlir::NamedAttribute> attributes;
    Sizes sizes(function);
    for (const auto &[dim, next] : nextExtents) {
      int64_t limit = limits.at(dim.str());
      attributes.push_back(builder.getNamedAttr(dim, builder.getI64IntegerAttr(limit)));
      builder.setInsertionPoint(sizes.occurIn(next) ? results : &function.front().front());
      std::string message = llvm::formatv("the state is full: {0} would grow from {{0} to {{1}, "
                                          "but may be at most {1}; reset or shorten the state",
                                          dim, limit);
      RequireOp::create(builder, function.getLoc(), limit - next, message,
                        Shape{Expr::symbol(dim), next}, /*full=*/true);
    }
    if (!attributes.empty())
      function->setAttr(limitsAttribute, builder.getDictionaryAttr(attributes));
  }

  void declare(unsigned input, unsigned output) {
    Value state = function.getArgument(input), next = results->getOperand(output);
    Shape shape(shapeOf(state));
    for (Expr &extent : shape)
      if (auto *grown = nextExtents.find(extent.getSymbol()); grown != nextExtents.end())
        extent = grown->second;
    if (shapeOf(next) == ShapeRef(shape))
      next = makeAppend(state, next);
    results->setOperand(output,
                        graph.conform(next, typeOf(state).withShape(shape),
                                      "the next value of state \"" + getName(input) + "\""));
  }

  /// Makes `stored` of the stored type, and gives each of its users a cast of its own. So a branch
  /// converts only what it reads, and a product can take the cast over.
  void narrow(Value stored) {
    mlir::OpBuilder::InsertionGuard guard(builder);
    stored.setType(TensorType::get(builder.getContext(), storedType, shapeOf(stored)));
    for (mlir::OpOperand *use : llvm::to_vector(llvm::make_pointer_range(stored.getUses()))) {
      builder.setInsertionPoint(use->getOwner());
      graph.setLocation(use->getOwner()->getLoc());
      if (auto append = dyn_cast<AppendOp>(use->getOwner());
          append && use == &append.getStateMutable())
        appends.push_back(append);
      else
        use->set(graph.convert(stored, ElementType::F32));
    }
  }

  void store(mlir::OpOperand &use) {
    mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(use.getOwner());
    graph.setLocation(use.get().getLoc());
    auto widened = use.get().getDefiningOp<MapOp>();
    bool isStored = widened && widened.getFunction() == Function::Cast &&
                    elementTypeOf(widened.getInputs()[0]) == storedType;
    use.set(isStored ? widened.getInputs()[0] : graph.convert(use.get(), storedType));
  }

  void narrowFirstValue(unsigned input) {
    auto initial = function.getArgAttrOfType<mlir::ElementsAttr>(input, initialAttribute);
    if (!initial)
      return;
    HostTensor wide = getTensor(initial, typeOf(function.getArgument(input)));
    HostTensor stored(storedType, wide.getShape());
    for (int64_t position : llvm::seq(wide.getElementCount()))
      stored.set(position, wide.getDouble(position));
    function.setArgAttr(input, initialAttribute, createElements(function.getContext(), stored));
  }

  /// An append rounds only its new entries, which are read back as they were stored.
  void narrowStates() {
    auto wide = llvm::filter_to_vector(pairs, [&](StatePair pair) {
      return elementTypeOf(function.getArgument(pair.first)) == ElementType::F32;
    });
    for (unsigned input : llvm::make_first_range(wide)) {
      narrowFirstValue(input);
      narrow(function.getArgument(input));
    }
    for (AppendOp append : std::exchange(appends, {})) {
      store(append.getItemsMutable());
      narrow(append);
    }
    for (unsigned output : llvm::make_second_range(wide))
      store(results->getOpOperand(output));
  }

  void moveStatesLast() {
    mlir::Block &block = function.front();
    SmallVector<mlir::DictionaryAttr> inputNames, outputNames;
    function.getAllArgAttrs(inputNames);
    function.getAllResultAttrs(outputNames);
    auto getOrder = [](unsigned count, auto last) {
      auto order = llvm::filter_to_vector(
          llvm::seq(count), [&](unsigned position) { return !llvm::is_contained(last, position); });
      llvm::append_range(order, last);
      return llvm::to_vector_of<int64_t>(order);
    };
    unsigned inputCount = block.getNumArguments(), outputCount = results->getNumOperands();
    SmallVector<int64_t> inputs = getOrder(inputCount, llvm::make_first_range(pairs));
    SmallVector<int64_t> outputs = getOrder(outputCount, llvm::make_second_range(pairs));
    for (int64_t position : inputs) {
      Value old = block.getArgument(position);
      old.replaceAllUsesWith(block.addArgument(old.getType(), old.getLoc()));
    }
    block.eraseArguments(0, inputCount);
    results->setOperands(permute(llvm::to_vector(results->getOperands()), outputs));
    function.setType(builder.getFunctionType(block.getArgumentTypes(), results->getOperandTypes()));
    function.setAllArgAttrs(permute(inputNames, inputs));
    function.setAllResultAttrs(permute(outputNames, outputs));
    for (unsigned back = pairs.size(); back > 0; --back)
      function.setResultAttr(outputCount - back, stateAttribute,
                             builder.getI64IntegerAttr(inputCount - back));
  }

  FuncOp function;
  ArrayRef<StatePair> pairs;
  const std::map<std::string, int64_t> &limits;
  ElementType storedType;
  Operation *results;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  /// Those whose states have been narrowed, and whose items are yet to be.
  SmallVector<AppendOp> appends;
  /// The dimensions of the inputs that stay in the call.
  llvm::StringSet<> callerDims;
  /// What a call makes of each dimension that grows.
  llvm::MapVector<StringRef, Expr> nextExtents;
};

} // namespace

llvm::Expected<SmallVector<StatePair>> matchStates(ArrayRef<std::string> inputs,
                                                   ArrayRef<std::string> outputs,
                                                   const ImportOptions &options) {
  SmallVector<StatePair> pairs;
  for (const auto &[inputPattern, outputPattern] : options.states) {
    size_t earlier = pairs.size();
    for (auto [input, name] : llvm::enumerate(inputs)) {
      std::optional<std::string> next = translateName(name, inputPattern, outputPattern);
      if (!next)
        continue;
      const std::string &wanted = *next;
      size_t output = llvm::find(outputs, wanted) - outputs.begin();
      if (output == outputs.size())
        return failName(wanted, "output", outputs);
      for (StatePair other : pairs)
        if (other.first == input || other.second == output)
          return makeError("--state names \"{0}\" twice", other.first == input ? name : wanted);
      pairs.emplace_back(input, output);
    }
    if (pairs.size() == earlier)
      return failName(inputPattern, "input", inputs);
  }
  return pairs;
}

bool isNamedAsState(StringRef input, const ImportOptions &options) {
  return llvm::any_of(options.states, [&](const auto &patterns) {
    return translateName(input, patterns.first, patterns.second).has_value();
  });
}

std::vector<std::string> listNextValues(ArrayRef<std::string> inputs,
                                        const ImportOptions &options) {
  std::vector<std::string> names;
  for (const auto &[inputPattern, outputPattern] : options.states)
    for (const std::string &input : inputs)
      if (std::optional<std::string> next = translateName(input, inputPattern, outputPattern))
        names.push_back(*next);
  return names;
}

llvm::Error declareStates(FuncOp function, ArrayRef<StatePair> pairs,
                          const ImportOptions &options) {
  if (pairs.empty() && options.stateType != ElementType::F32)
    return makeError("--state-type is for states, and the model has none; name them with --state");
  if (pairs.empty() && options.maxDims.empty())
    return llvm::Error::success();
  return StateDeclarer(function, pairs, options).run();
}

} // namespace tenon
