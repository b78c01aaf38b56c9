// The fusion pass: turns a fusion plan into kernel functions and the launches that call them.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/fusion/FusionPlan.h"
#include "compiler/transforms/fusion/NumberParameters.h"
#include "compiler/transforms/fusion/SizeParameters.h"

#include "mlir/IR/AttrTypeSubElements.h"

namespace tenon {

#define GEN_PASS_DEF_FUSE
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Strides of more terms than this are computed by the caller.
constexpr size_t maxStrideTerms = 8;
/// Of kernels that differ only in some numbers, so many keep them. The rest share one kernel.
constexpr unsigned maxVariations = 8;

/// Whether threads may run the iterations side by side. The user's functions, and memory that a
/// call takes as it goes, are not made for that.
bool isParallel(LoopOp loop) {
  TargetAttr target = getTarget(loop);
  if (!target || target.getGpu() || target.isMicrocontroller() || !loop.getInitial().empty() ||
      provablyLessEqual(loop.getTripCount(), 1))
    return false;
  return !loop.walk([](Operation *op) {
                auto size = dyn_cast<SizeOp>(op);
                return isa<ExternOp, AppendOp>(op) || (size && !size.isBounded())
                           ? mlir::WalkResult::interrupt()
                           : mlir::WalkResult::advance();
              })
              .wasInterrupted();
}

/// Erases the graph ops that launches now stand for, and takes the values out of control flow.
void eraseGraph(mlir::Block &block, const FusionPlan &plan) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    mlir::OpBuilder builder(&op);
    Operation *bare = nullptr;
    if (auto branch = dyn_cast<IfOp>(op))
      bare = IfOp::create(builder, op.getLoc(), mlir::TypeRange(),
                          plan.places.at(branch.getCondition()).buffer);
    else if (auto loop = dyn_cast<LoopOp>(op))
      bare = LoopOp::create(
          builder, op.getLoc(), mlir::TypeRange(), loop.getCounter(), loop.getCount(),
          loop.getConditional() ? ValueRange(plan.places.at(loop.getResult(0)).buffer)
                                : ValueRange(),
          loop.getConditional(), isParallel(loop));
    else if (auto size = dyn_cast<SizeOp>(op); size && size.getValue())
      size.getValueMutable().assign(plan.places.at(size.getValue()).buffer);
    for (mlir::Region &region : op.getRegions()) {
      region.front().getTerminator()->setOperands({});
      eraseGraph(region.front(), plan);
      region.front().eraseArguments(0, region.getNumArguments());
      bare->getRegion(region.getRegionNumber()).takeBody(region);
    }
    if (bare || (op.getNumResults() > 0 && op.use_empty()))
      op.erase();
  }
}

/// Hashes kernels by what they compute, so that equal ones are compiled once.
struct KernelInfo : llvm::DenseMapInfo<Operation *> {
  using Equivalence = mlir::OperationEquivalence;

  static unsigned getHashValue(Operation *kernel) {
    auto function = cast<FuncOp>(kernel);
    llvm::hash_code hash = llvm::hash_combine(
        function.getFunctionType(), function.getArgAttrsAttr(), function.getResAttrsAttr());
    for (Operation &op : function.front())
      hash = llvm::hash_combine(hash, Equivalence::computeHash(&op, Equivalence::ignoreHashValue,
                                                               Equivalence::ignoreHashValue,
                                                               Equivalence::IgnoreLocations));
    return hash;
  }

  static bool isEqual(Operation *lhs, Operation *rhs) {
    for (Operation *special : {getEmptyKey(), getTombstoneKey()})
      if (lhs == special || rhs == special)
        return lhs == rhs;
    auto a = cast<FuncOp>(lhs), b = cast<FuncOp>(rhs);
    return a.getFunctionType() == b.getFunctionType() &&
           a.getArgAttrsAttr() == b.getArgAttrsAttr() &&
           a.getResAttrsAttr() == b.getResAttrsAttr() &&
           Equivalence::isRegionEquivalentTo(&a.getBody(), &b.getBody(),
                                             Equivalence::IgnoreLocations);
  }
};

/// Builds the kernel of one stored value and its companions.
class KernelBuilder {
public:
  KernelBuilder(const FusionPlan &plan, Operation *root)
      : plan(plan), root(root), builder(root->getContext()),
        kernel(FuncOp::create(root->getLoc(), "kernel", builder.getFunctionType({}, {}))) {
    kernel.setPrivate();
    builder.setInsertionPointToStart(kernel.addEntryBlock());
    SmallVector<Value> stored = plan.companions.lookup(root), results;
    std::ranges::reverse(stored);
    stored.push_back(root->getResult(0));
    for (Value value : stored)
      results.push_back(imported[false][value] = clone(value.getDefiningOp()));
    mlir::func::ReturnOp::create(builder, root->getLoc(), results);
    kernel.setType(
        builder.getFunctionType(kernel.front().getArgumentTypes(), ValueRange(results).getTypes()));
    for (Value value : stored)
      places.push_back(plan.places.at(value));
    for (auto [slot, place] : llvm::enumerate(places))
      setStrides(slot, place.layout.strides);
    if (stored.size() == 1 && llvm::any_of(places.back().layout.strides, isLong))
      parameterize();
  }

  FuncOp getKernel() { return kernel; }

  void generalize(const fusion::SizeParameters &sizes) {
    if (parameters.empty())
      parameters = sizes.replaceSizes(kernel);
  }

  /// Takes a copy of the kernel that has further parameters in its place.
  void replaceKernel(FuncOp general, ArrayRef<mlir::NamedAttribute> further) {
    std::exchange(kernel, general).erase();
    llvm::append_range(parameters, further);
  }

  void launch(StringRef name) {
    SmallVector<Value> buffers;
    Shape offsets;
    for (const Place &place : places) {
      buffers.push_back(place.buffer);
      offsets.push_back(place.layout.offset);
    }
    builder.setInsertionPoint(root);
    LaunchOp::create(builder, locate(), name, buffers, Value(), offsets,
                     parameters.empty() ? nullptr : builder.getDictionaryAttr(parameters), nullptr,
                     nullptr);
  }

private:
  static bool isLong(const Expr &stride) { return stride.getTerms().size() > maxStrideTerms; }

  /// Each piece of a concat of many dynamic extents would otherwise be a kernel of its own, and
  /// add up all of those extents again.
  void parameterize() {
    std::string prefix = "#";
    for (Value argument : root->getParentOfType<FuncOp>().getArguments())
      for (const Expr &extent : shapeOf(argument))
        while (extent.getAtom() && extent.getAtom()->name.starts_with(prefix))
          prefix += '#';
    Shape values;
    auto getParameter = [&](const Expr &value) {
      size_t number = llvm::find(values, value) - values.begin();
      std::string name = prefix + "p" + std::to_string(number);
      if (number == values.size()) {
        values.push_back(value);
        parameters.push_back(
            builder.getNamedAttr(name, ExprsAttr::get(kernel.getContext(), value)));
      }
      return Expr::symbol(name);
    };
    auto rename = [&](ShapeRef exprs) {
      return llvm::map_to_vector<4>(exprs, [&](const Expr &expr) {
        return expr.substitute(
            [&](const Atom &atom) { return getParameter(Expr::symbol(atom.name)); });
      });
    };
    Shape strides = places.back().layout.strides;
    for (Expr &stride : strides)
      stride = isLong(stride) ? getParameter(stride) : rename(stride)[0];
    kernel.removeResultAttr(0, builder.getStringAttr(stridesAttribute));
    mlir::AttrTypeReplacer replacer;
    replacer.addReplacement(
        [&](TensorType type) { return type.withShape(rename(type.getShape())); });
    replacer.addReplacement([&](ExprsAttr exprs) {
      return ExprsAttr::get(exprs.getContext(), rename(exprs.getValue()));
    });
    replacer.recursivelyReplaceElementsIn(kernel, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
    setStrides(kernel.getNumArguments(), strides);
  }

  /// A kernel's indices share one record of a fault, so where several nodes have indices, the
  /// metadata lists them for `describeNode`.
  Location locate() {
    return builder.getFusedLoc(
        locations, indexers.size() > 1 ? builder.getArrayAttr(indexers.getArrayRef()) : nullptr);
  }

  Value clone(Operation *op) {
    SmallVector<Value> operands;
    for (mlir::OpOperand &operand : op->getOpOperands())
      operands.push_back(plan.holes.contains(&operand)
                             ? HoleOp::create(builder, op->getLoc(), operand.get().getType())
                             : import(operand.get(), isAddressed(operand)));
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    if (auto constant = dyn_cast<ConstantOp>(copy))
      constant.removeWeightAttr();
    // A fault is reported at a launch's first location, and only these have faults. Equal constants
    // and their views are shared, and so carry the name of some other node.
    if (isa<GatherOp, ScatterOp>(op)) {
      locations.insert(locations.begin(), op->getLoc());
      indexers.insert(op->getLoc());
    } else if (op == root || !getViewedConstant(op->getResult(0))) {
      locations.push_back(op->getLoc());
    }
    return copy->getResult(0);
  }

  /// A splat becomes part of the code, unless its user needs it in memory.
  Value import(Value value, bool needsAddress) {
    auto stored = plan.places.find(value);
    bool isInMemory = stored != plan.places.end() || isPreexisting(value);
    needsAddress &= !isInMemory;
    if (Value known = imported[needsAddress].lookup(value))
      return known;
    Value result;
    if (isInMemory || (needsAddress && value.getDefiningOp<ConstantOp>())) {
      places.push_back(stored != plan.places.end()
                           ? stored->second
                           : Place{value, {0, rowMajorStrides(shapeOf(value))}});
      result = kernel.front().addArgument(value.getType(), value.getLoc());
    } else if (Operation *op = value.getDefiningOp(); needsAddress) {
      Value source = import(op->getOperand(0), true);
      Operation *view = builder.clone(*op);
      view->setOperand(0, source);
      result = view->getResult(0);
    } else {
      result = clone(op);
    }
    return imported[needsAddress][value] = result;
  }

  void setStrides(unsigned slot, Shape strides) {
    ShapeRef shape = getSlotType(kernel, slot).getShape();
    Shape dense = rowMajorStrides(shape);
    for (auto [extent, stride, denseStride] : llvm::zip(shape, strides, dense))
      if (extent == 1)
        stride = denseStride;
    if (strides == dense)
      return;
    auto attribute = ExprsAttr::get(kernel.getContext(), strides);
    if (slot < kernel.getNumArguments())
      kernel.setArgAttr(slot, stridesAttribute, attribute);
    else
      kernel.setResultAttr(slot - kernel.getNumArguments(), stridesAttribute, attribute);
  }

  const FusionPlan &plan;
  Operation *root;
  mlir::OpBuilder builder;
  FuncOp kernel;
  llvm::DenseMap<Value, Value> imported[2];
  SmallVector<Place> places;
  SmallVector<Location> locations;
  llvm::SetVector<mlir::Attribute> indexers;
  SmallVector<mlir::NamedAttribute> parameters;
};

bool hasWork(const FusionPlan &plan, Operation *op) {
  if (op->getNumResults() != 1 || op->getNumRegions() > 0 || isa<AppendOp>(op) ||
      !plan.places.contains(op->getResult(0)) ||
      (elementCountOf(op->getResult(0)) == 0 && !plan.companions.contains(op)))
    return false;
  return !isa<ConcatOp, CopyOp>(op) ||
         !llvm::all_of(op->getOpOperands(),
                       [&](mlir::OpOperand &operand) { return plan.holes.contains(&operand); });
}

/// Whether nothing is planned from where a kernel reads, as the width of a shader's indices is, and
/// how far a microcontroller's product may overlap its input.
bool hasPlainAddresses(Operation *op) {
  TargetAttr target = getTarget(op);
  return !target || !(target.getGpu() || target.isMicrocontroller());
}

LogicalResult checkLimits(FuncOp function) {
  Sizes sizes(function);
  if (sizes.empty())
    return success();
  for (Operation *op : listOps(function))
    for (Value operand : op->getOperands())
      if (!sizes.canAddress(shapeOf(operand)))
        return mlir::emitError(operand.getLoc())
               << typeOf(operand).str()
               << " may be too large to address; lower the limits of its sizes";
  return success();
}

struct FusePass : impl::FuseBase<FusePass> {
  using Base::Base;

  void runOnOperation() override {
    for (FuncOp function : llvm::to_vector(getOperation().getOps<FuncOp>())) {
      if (failed(checkLimits(function)))
        return signalPassFailure();
      schedule(function);
    }
    kernels.clear();
    for (Operation *general : llvm::to_vector(llvm::make_first_range(variations)))
      general->erase();
    variations.clear();
  }

  void schedule(FuncOp function) {
    mlir::Block &block = function.front();
    eraseDeadOps(block);
    FusionPlan plan = planFusion(function, enabled);

    Sizes sizes(function);
    fusion::SizeParameters parameters(function);
    llvm::DenseSet<Operation *> companions;
    for (ArrayRef<Value> values : llvm::make_second_range(plan.companions))
      for (Value value : values)
        companions.insert(value.getDefiningOp());
    for (Operation *op : listOps(function)) {
      // Buffers go first: a concat's is written before the concat itself is reached.
      if (isa<BufferOp>(op))
        op->moveBefore(&block.front());
      else if (standsAlone(op))
        outlineAlone(plan, op, sizes, parameters);
      else if (hasWork(plan, op) && !companions.contains(op))
        outline(plan, op, parameters);
    }
    block.getTerminator()->setOperands(plan.outputs);
    function.setType(mlir::FunctionType::get(&getContext(), block.getArgumentTypes(),
                                             ValueRange(plan.outputs).getTypes()));
    eraseGraph(block, plan);
  }

  void outline(const FusionPlan &plan, Operation *root, const fusion::SizeParameters &parameters) {
    KernelBuilder builder(plan, root);
    builder.generalize(parameters);
    if (hasPlainAddresses(root) &&
        kernels.find_as(builder.getKernel().getOperation()) == kernels.end())
      shareVariations(builder, parameters.getPrefix());
    builder.launch(addKernel(builder.getKernel()));
  }

  void shareVariations(KernelBuilder &builder, StringRef prefix) {
    FuncOp kernel = builder.getKernel();
    if (llvm::none_of(kernel.front(), llvm::IsaPred<SliceOp, ConstantOp>))
      return;
    mlir::OwningOpRef<FuncOp> general = kernel.clone();
    SmallVector<mlir::NamedAttribute> numbers = fusion::replaceNumbers(*general, prefix);
    if (numbers.empty())
      return;
    if (auto [known, isNew] = variations.try_emplace(*general, 1); isNew)
      general.release();
    else if (++known->second > maxVariations)
      builder.replaceKernel(general.release(), numbers);
  }

  /// As a launch, an algorithm or a call of the user's function is planned, checked and profiled
  /// like any step.
  void outlineAlone(const FusionPlan &plan, Operation *op, const Sizes &sizes,
                    const fusion::SizeParameters &parameters) {
    mlir::OpBuilder builder(op);
    auto kernel =
        FuncOp::create(op->getLoc(), "kernel",
                       builder.getFunctionType(op->getOperandTypes(), op->getResultTypes()));
    kernel.setPrivate();
    auto inside = mlir::OpBuilder::atBlockEnd(kernel.addEntryBlock());
    Operation *copy = inside.clone(*op);
    copy->setOperands(kernel.getArguments());
    mlir::func::ReturnOp::create(inside, op->getLoc(), copy->getResults());

    SmallVector<Value> buffers;
    Shape offsets;
    auto add = [&](const Place &place) {
      buffers.push_back(place.buffer);
      offsets.push_back(place.layout.offset);
    };
    for (mlir::OpOperand &operand : op->getOpOperands())
      add(plan.denseOperands.at(&operand));
    for (Value result : op->getResults())
      add(plan.places.at(result));
    Value scratch;
    SmallVector<mlir::NamedAttribute> values;
    if (auto algorithm = dyn_cast<Algorithm>(op)) {
      values = parameters.replaceSizes(kernel);
      if (Expr bytes = sizes.getUpperBound(algorithm.getScratchBytes()); bytes != 0) {
        auto first = mlir::OpBuilder::atBlockBegin(&op->getParentOfType<FuncOp>().front());
        scratch = BufferOp::create(first, op->getLoc(),
                                   TensorType::get(&getContext(), ElementType::U8, Shape{bytes}),
                                   ValueRange(), nullptr);
      }
    }
    LaunchOp::create(builder, op->getLoc(), addKernel(kernel), buffers, scratch, offsets,
                     values.empty() ? nullptr : builder.getDictionaryAttr(values), nullptr,
                     nullptr);
  }

  /// Gives the name of `kernel`, or of an equal one that the module has already.
  StringRef addKernel(FuncOp kernel) {
    auto [known, isNew] = kernels.insert(kernel);
    if (isNew) {
      kernel.setName("kernel" + std::to_string(kernels.size() - 1));
      getOperation().push_back(kernel);
    } else {
      kernel.erase();
    }
    return cast<FuncOp>(*known).getName();
  }

  llvm::DenseSet<Operation *, KernelInfo> kernels;
  /// How many kernels have had each form with parameters for their numbers. It owns the forms.
  llvm::DenseMap<Operation *, unsigned, KernelInfo> variations;
};

} // namespace
} // namespace tenon
