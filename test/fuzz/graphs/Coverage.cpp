// Reads coverage off a graph and its scheduled form, and compares it with the dialect.
#include "test/fuzz/graphs/Coverage.h"

#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"

#include "llvm/Support/FormatVariadic.h"

namespace tenon::fuzz {
namespace {

/// In the order of `Feature`. The sign puts them before the ops.
constexpr llvm::StringLiteral featureNames[] = {
    "+ dynamic shape",     "+ named extent",       "+ unbounded size", "+ refused dimensions",
    "+ gradient",          "+ finite differences", "+ state in place", "+ several shares",
    "+ several variants",  "+ tiled matmul",       "+ tiled conv",     "+ tiled epilogue",
    "+ depthwise conv",    "+ narrow operands",    "+ dot products",   "+ bands",
    "+ recovered softmax", "+ recovered normalize"};

uint32_t toBit(ElementType type) { return 1U << unsigned(type); }

std::string getRowName(Operation *op) {
  std::string name = op->getName().stripDialect().str();
  if (auto function = op->getAttrOfType<FunctionAttr>("function"))
    name += " " + getInfo(function.getValue()).name.str();
  return name;
}

/// A map counts with the type that its function takes, and other ops with those that they give.
uint32_t getTypes(Operation *op) {
  if (isa<MapOp>(op))
    return toBit(elementTypeOf(op->getOperands().back()));
  uint32_t types = 0;
  for (Value result : op->getResults())
    types |= toBit(elementTypeOf(result));
  return types;
}

template <typename Op>
int64_t countOps(ModuleOp module) {
  int64_t count = 0;
  module.walk([&](Op) { ++count; });
  return count;
}

void noteContraction(Operation *op, Coverage &coverage) {
  ElementType type = elementTypeOf(op->getOperand(1));
  if (isa<Tiled>(op)) {
    coverage.note(cast<ContractOp>(op).hasWindow() ? Feature::TiledConv : Feature::TiledMatMul,
                  type);
    if (llvm::any_of(op->getUsers(), llvm::IsaPred<MapOp>))
      coverage.note(Feature::TiledEpilogue, type);
  } else if (getGroupCount(op) > 1 && shapeOf(op->getOperand(1)).take_back(2)[0] == 1) {
    coverage.note(Feature::DepthwiseConv, type);
  }
  if (hasNarrowOperands(op))
    coverage.note(Feature::NarrowOperands, type);
  if (auto contraction = dyn_cast<ContractOp>(op);
      contraction && contraction.getEncoding().getLaneDepth() > 1)
    coverage.note(Feature::DotProducts, elementTypeOf(op->getOperand(0)));
}

} // namespace

void Coverage::note(Feature feature, std::optional<ElementType> type) {
  rows[featureNames[size_t(feature)].str()].types |= type ? toBit(*type) : 0;
}

void Coverage::noteGraph(ModuleOp module) {
  module.walk([&](Operation *op) {
    if (op->hasAttr(extentsAttribute))
      note(Feature::NamedExtent);
    if (auto size = dyn_cast<SizeOp>(op); size && !size.isBounded())
      note(Feature::UnboundedSize);
    if (!isa<TenonDialect>(op->getDialect()))
      return;
    rows[getRowName(op)].types |= getTypes(op);
    for (Value result : op->getResults())
      if (!getStaticShape(shapeOf(result)))
        note(Feature::DynamicShape, elementTypeOf(result));
  });
}

void Coverage::noteCompiled(ModuleOp graph, ModuleOp compiled) {
  compiled.walk([&](Operation *op) {
    // A function counts only where the reference evaluates it too.
    if (isa<TenonDialect>(op->getDialect()) && !op->hasAttr("function"))
      rows[getRowName(op)].types |= getTypes(op);
    if (isContraction(op))
      noteContraction(op, *this);
  });
  if (compiled.lookupSymbol("backward"))
    return note(Feature::Gradient);
  if (countOps<LoopOp>(compiled) > countOps<LoopOp>(graph))
    note(Feature::Bands);
  if (countOps<SoftmaxOp>(compiled) && !countOps<SoftmaxOp>(graph))
    note(Feature::RecoveredSoftmax);
  if (countOps<NormalizeOp>(compiled) && !countOps<NormalizeOp>(graph))
    note(Feature::RecoveredNormalize);
}

void Coverage::add(const Coverage &other) {
  for (const auto &[name, row] : other.rows) {
    Row &total = rows.try_emplace(name, Row{.graphs = 0}).first->second;
    total.types |= row.types;
    total.graphs += row.graphs;
  }
}

void Coverage::print(llvm::raw_ostream &stream) const {
  stream << llvm::formatv("{0,-22} {1,6}  types\n", "reached", "graphs");
  for (const auto &[name, row] : rows) {
    stream << llvm::formatv("{0,-22} {1,6} ", name, row.graphs);
    if (size_t(llvm::popcount(row.types)) == getAllElementTypes().size())
      stream << " all";
    else
      for (ElementType type : getAllElementTypes())
        if (row.types & toBit(type))
          stream << ' ' << getName(type);
    stream << '\n';
  }
}

std::vector<std::string> Coverage::findMissingFunctions() const {
  std::vector<std::string> missing;
  for (const FunctionInfo &info : getAllFunctions()) {
    auto row = rows.find("map " + info.name.str());
    for (ElementType type : getAllElementTypes())
      if (info.accepts(type) && (row == rows.end() || !(row->second.types & toBit(type))))
        missing.push_back((info.name + " of " + getName(type)).str());
  }
  return missing;
}

std::vector<std::string> Coverage::findMissingOps(mlir::MLIRContext &context) const {
  std::vector<std::string> missing(std::begin(featureNames), std::end(featureNames));
  for (mlir::RegisteredOperationName op : context.getRegisteredOperations())
    // A tenon.extern needs a C function; test_own_operators.py has random graphs around one.
    if (isa<TenonDialect>(op.getDialect()) && op.getStringRef() != ExternOp::getOperationName())
      missing.push_back(op.stripDialect().str());
  for (StringRef name : llvm::make_first_range(rows))
    llvm::erase_if(missing, [&](StringRef wanted) {
      return wanted == name || wanted == name.split(' ').first;
    });
  return missing;
}

} // namespace tenon::fuzz
