// What OpenCL C and WGSL have in common: statements, control flow and most operators.
#include "compiler/codegen/gpu/Printer.h"

#include "compiler/codegen/gpu/ShaderOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

#include <charconv>

namespace tenon::gpu {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

// clang-format off
constexpr Spelling commonSpellings[] = {
    {"arith.addf", "$0 + $1"},  {"arith.subf", "$0 - $1"},  {"arith.mulf", "$0 * $1"},
    {"arith.divf", "$0 / $1"},  {"arith.negf", "-$0"},
    {"arith.addi", "%0 + %1"},  {"arith.subi", "%0 - %1"},  {"arith.muli", "%0 * %1"},
    {"arith.divui", "%0 / %1"}, {"arith.remui", "%0 % %1"}, {"arith.divsi", "#0 / #1"},
    {"arith.andi", "%0 & %1"},  {"arith.ori", "%0 | %1"},   {"arith.xori", "%0 ^ %1"},
    {"arith.shli", "%0 << %1"}, {"arith.shrui", "%0 >> %1"}, {"arith.shrsi", "#0 >> %1"},
    {"arith.minui", "min(%0, %1)"}, {"arith.minsi", "min(#0, #1)"},
    {"arith.maxui", "max(%0, %1)"}, {"arith.maxsi", "max(#0, #1)"},
    {"arith.extui", "%0"}, {"arith.extsi", "#0"}, {"arith.trunci", "%0"},
    {"math.absi", "abs(#0)"},
};
// clang-format on

/// "oeq" and "une" are how C compares floats, and the bodies of functions use no other kinds.
std::string spellComparison(StringRef predicate, char form) {
  StringRef symbol = llvm::StringSwitch<StringRef>(predicate.take_back(2))
                         .Case("eq", "==")
                         .Case("ne", "!=")
                         .Case("lt", "<")
                         .Case("le", "<=")
                         .Case("gt", ">")
                         .Case("ge", ">=");
  return llvm::formatv("{0}0 {1} {0}1", form, symbol);
}

bool hasBarrier(Operation *op) {
  return op->walk([](BarrierOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

/// Whether anything after `last` uses `value`, which is of the same block.
bool outlives(Value value, Operation *last) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    // The position in a table is read from beneath its cast.
    if (isa<arith::IndexCastOp>(user) && outlives(user->getResult(0), last))
      return true;
    Operation *ancestor = last->getBlock()->findAncestorOpInBlock(*user);
    return ancestor && last->isBeforeInBlock(ancestor);
  });
}

} // namespace

std::optional<StringRef> Printer::find(ArrayRef<Spelling> table, Operation *op) {
  for (const Spelling &spelling : table)
    if (spelling.op == op->getName().getStringRef())
      return spelling.text;
  return std::nullopt;
}

std::string Printer::spellDigits(const llvm::APFloat &number) {
  std::array<char, 32> buffer;
  char *begin = buffer.data(), *limit = begin + buffer.size();
  bool isSingle = &number.getSemantics() == &llvm::APFloat::IEEEsingle();
  std::string digits(begin, isSingle ? std::to_chars(begin, limit, number.convertToFloat()).ptr
                                     : std::to_chars(begin, limit, number.convertToDouble()).ptr);
  digits += digits.find_first_of(".e") == std::string::npos ? ".0" : "";
  digits += isSingle ? "f" : "";
  return number.isNegative() ? "(" + digits + ")" : digits;
}

std::string Printer::expand(StringRef pattern, Operation *op) {
  std::string result;
  while (!pattern.empty()) {
    char next = pattern.front();
    if (pattern.size() < 2 || !StringRef("$%#").contains(next) || !llvm::isDigit(pattern[1])) {
      result += next;
      pattern = pattern.drop_front();
      continue;
    }
    Value operand = op->getOperand(pattern[1] - '0');
    result += next == '$' ? get(operand) : widen(operand, next == '#');
    pattern = pattern.drop_front(2);
  }
  return result;
}

std::string Printer::expandArithmetic(StringRef pattern, Operation *op) {
  mlir::Type type = op->getResult(0).getType();
  std::string result = expand(pattern, op);
  return type.isInteger() ? narrow(type, result, pattern.contains("#0")) : result;
}

std::string Printer::spell(Operation *op) {
  if (std::optional<std::string> special = spellSpecially(op))
    return *special;
  if (std::optional<StringRef> pattern = find(commonSpellings, op))
    return expandArithmetic(*pattern, op);
  if (auto test = dyn_cast<arith::CmpFOp>(op))
    return expand(spellComparison(stringifyEnum(test.getPredicate()), '$'), op);
  if (auto test = dyn_cast<arith::CmpIOp>(op)) {
    StringRef predicate = stringifyEnum(test.getPredicate());
    return expand(spellComparison(predicate, predicate.starts_with("s") ? '#' : '%'), op);
  }
  if (auto parameter = dyn_cast<ParameterOp>(op))
    return narrow(parameter.getType(), "p" + std::to_string(parameter.getPosition()), true);
  if (isa<GroupOp, ThreadOp>(op))
    return op->getName().stripDialect().str() + "_number";
  // The other functions of the math dialect have the names that C gives them.
  if (op->getName().getDialectNamespace() != "math")
    llvm::reportFatalInternalError("a shader has no spelling for " + op->getName().getStringRef());
  auto operands = llvm::map_range(op->getOperands(), [&](Value operand) { return get(operand); });
  return (op->getName().stripDialect() + "(" + llvm::join(operands, ", ") + ")").str();
}

void Printer::define(Value value, const std::string &expression) {
  std::string name = createName();
  line("{0} = {1};", declare(name, value.getType(), /*isVariable=*/false), expression);
  names[value] = name;
}

std::optional<Printer::Access> Printer::getAccess(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<Access>>(op)
      .Case<FetchOp, LoadOp, StoreOp>([&](auto access) {
        return Access{access.getMemory(), access.getIndex(), access.getDisplacement(),
                      access.getValues(), isa<StoreOp>(op)};
      })
      .Case([&](RaiseOp raise) {
        return Access{
            raise.getMemory(), raise.getIndex(), 0, op->getOperands().take_back(), true, true};
      })
      .Default(std::nullopt);
}

void Printer::printOp(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (auto integer = dyn_cast<mlir::IntegerAttr>(constant.getValue()))
      names[constant] = spellLiteral(constant.getType(), integer.getValue());
    else if (auto number = dyn_cast<mlir::FloatAttr>(constant.getValue()))
      names[constant] = spellLiteral(constant.getType(), number.getValue().bitcastToAPInt());
  } else if (isa<mlir::LLVM::ExpectOp>(op) ||
             (isa<arith::IndexCastOp>(op) && op->getResult(0).getType().isIndex())) {
    names[op->getResult(0)] = get(op->getOperand(0));
  } else if (isa<mlir::vector::ExtractOp>(op)) {
    printLookUp(op);
  } else if (std::optional<Access> access = getAccess(op)) {
    printAccess(*access);
  } else if (op->getNumRegions() > 0) {
    printControlFlow(op);
  } else if (op->getNumResults() == 0) {
    line("{0};", spell(op));
  } else {
    printDefinition(op);
  }
}

void Printer::printDefinition(Operation *op) {
  auto isLiteral = [](Value operand) { return operand.getDefiningOp<arith::ConstantOp>(); };
  if (op->getNumOperands() == 0 || !llvm::all_of(op->getOperands(), isLiteral))
    return define(op->getResult(0), spell(op));
  // WGSL evaluates what has only literals itself, and refuses a result that is not finite.
  Value first = op->getOperand(0);
  std::string literal = get(first);
  define(first, literal);
  define(op->getResult(0), spell(op));
  names[first] = literal;
}

/// Tables are short, and only rare cases read them.
void Printer::printLookUp(Operation *op) {
  auto lookUp = cast<mlir::vector::ExtractOp>(op);
  mlir::DenseIntElementsAttr table;
  mlir::matchPattern(lookUp.getSource(), mlir::m_Constant(&table));
  Value position = lookUp.getDynamicPosition()[0].getDefiningOp()->getOperand(0);
  declareVariables(lookUp.getResult(), {});
  for (auto [number, entry] : llvm::enumerate(table))
    line("if ({0} == {1}u) {{ {2} = {3}; }", getLowWord(position), number, get(lookUp),
         spellLiteral(lookUp.getType(), entry));
}

std::string Printer::declareVariable(mlir::Type type, const std::string &initial) {
  std::string name = createName(), declaration = declare(name, type, /*isVariable=*/true);
  if (!isBetweenTurns) {
    line("{0}{1};", declaration, initial.empty() ? "" : " = " + initial);
    return name;
  }
  line("{0} PER_THREAD;{1}", declaration,
       initial.empty() ? "" : " EACH_THREAD " + name + " OWN = " + initial + ";");
  return name + " OWN";
}

void Printer::declareVariables(ValueRange variables, ValueRange initial) {
  for (auto [position, variable] : llvm::enumerate(variables)) {
    std::string name =
        declareVariable(variable.getType(), initial.empty() ? "" : get(initial[position]));
    names[variable] = name;
  }
}

void Printer::assign(ValueRange targets, ValueRange values) {
  // A value may itself be a variable that is about to change.
  SmallVector<std::string> sources;
  for (auto [target, value] : llvm::zip(targets, values)) {
    sources.push_back(get(value));
    if (sources.back() != get(target) &&
        llvm::any_of(targets, [&](Value other) { return get(other) == sources.back(); })) {
      sources.back() = createName();
      line("{0} = {1};", declare(sources.back(), value.getType(), false), get(value));
    }
  }
  for (auto [target, source] : llvm::zip(targets, sources))
    if (get(target) != source)
      line("{0} = {1};", get(target), source);
}

void Printer::printBlock(mlir::Block &block, ValueRange targets) {
  ++depth;
  SmallVector<Operation *> turn;
  for (Operation &op : block.without_terminator()) {
    if (isBetweenTurns && !hasBarrier(&op)) {
      turn.push_back(&op);
      continue;
    }
    // All threads agree on the branches and loops around a barrier, so the first speaks for them.
    printTurn(std::exchange(turn, {}), {});
    printOp(&op);
  }
  if (isBetweenTurns) {
    assert(!isa<scf::ConditionOp>(block.getTerminator()) && "only counted loops have barriers");
    if (!targets.empty())
      turn.push_back(block.getTerminator());
    printTurn(turn, targets);
  } else {
    printEnd(block.getTerminator(), targets);
  }
  --depth;
}

void Printer::printEnd(Operation *end, ValueRange targets) {
  auto condition = dyn_cast<scf::ConditionOp>(end);
  assign(targets, condition ? condition.getArgs() : end->getOperands());
  if (condition)
    line("if (!{0}) {{ break; }", get(condition.getCondition()));
}

/// `ops` follow one another, and have no barrier. Each thread keeps what later ones need.
void Printer::printTurn(ArrayRef<Operation *> ops, ValueRange targets) {
  if (ops.empty())
    return;
  SmallVector<std::pair<Value, std::string>> kept;
  for (Operation *op : ops)
    for (Value result : op->getResults())
      if (!isa<arith::ConstantOp>(op) && !result.getType().isIndex() &&
          outlives(result, ops.back()))
        kept.emplace_back(result, declareVariable(result.getType()));
  line("EACH_THREAD {{");
  isBetweenTurns = false;
  ++depth;
  for (Operation *op : ops)
    op->hasTrait<mlir::OpTrait::IsTerminator>() ? printEnd(op, targets) : printOp(op);
  for (const auto &[value, name] : kept)
    line("{0} = {1};", name, std::exchange(names[value], name));
  --depth;
  isBetweenTurns = true;
  line("}");
}

void Printer::printControlFlow(Operation *op) {
  auto alias = [&](ValueRange aliases, ValueRange variables) {
    for (auto [other, variable] : llvm::zip(aliases, variables))
      names[other] = get(variable);
  };
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    declareVariables(branch.getResults(), {});
    line("if ({0}) {{", get(branch.getCondition()));
    printBlock(*branch.thenBlock(), branch.getResults());
    if (branch.elseBlock()) {
      line("} else {{");
      printBlock(*branch.elseBlock(), branch.getResults());
    }
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    declareVariables(loop.getResults(), loop.getInitArgs());
    alias(loop.getRegionIterArgs(), loop.getResults());
    Value step = loop.getInductionVar();
    names[step] = createName();
    line("for ({0} = {1}; {2} < {3}; {4}++) {{", declare(get(step), step.getType(), true),
         get(loop.getLowerBound()), widen(step, true), widen(loop.getUpperBound(), true),
         get(step));
    printBlock(*loop.getBody(), loop.getResults());
  } else {
    auto repeat = cast<scf::WhileOp>(op);
    declareVariables(repeat.getBeforeArguments(), repeat.getInits());
    declareVariables(repeat.getResults(), {});
    alias(repeat.getAfterArguments(), repeat.getResults());
    line("for (;;) {{");
    printBlock(*repeat.getBeforeBody(), repeat.getResults());
    printBlock(*repeat.getAfterBody(), repeat.getBeforeArguments());
  }
  line("}");
}

std::string Printer::print(FuncOp function) {
  SmallVector<Access> accesses;
  function.walk([&](Operation *op) {
    if (std::optional<Access> access = getAccess(op))
      accesses.push_back(*access);
  });
  names.clear();
  nameCount = 0;
  isBetweenTurns = takesTurns();
  printHead(function.getName(), getSignature(function), accesses);
  printBlock(function.front(), {});
  line("}");
  printTail();
  return std::exchange(text, "");
}

Sources printSources(ModuleOp module) {
  std::unique_ptr<Printer> printer =
      getDevice(module) == Device::OpenCl ? createOpenClPrinter() : createWgslPrinter();
  Sources sources;
  for (FuncOp shader : getShaders(module))
    sources.kernels.push_back(printer->print(shader));
  sources.prelude = printer->getPrelude();
  return sources;
}

} // namespace tenon::gpu
