// Expressions, arena offsets and faults as LLVM IR.
#include "compiler/codegen/host/HostBuilder.h"

#include "compiler/dialect/Sizes.h"

#include "tenon/abi.h"

namespace tenon {

namespace Intrinsic = llvm::Intrinsic;

llvm::Constant *createConstantData(llvm::Module &module, llvm::Constant *value) {
  if (value->getType()->isEmptyTy())
    return llvm::ConstantPointerNull::get(llvm::PointerType::get(module.getContext(), 0));
  auto *global = new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                          llvm::GlobalValue::PrivateLinkage, value, "data");
  global->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Global);
  global->setAlignment(module.getDataLayout().getABITypeAlign(value->getType()));
  return global;
}

llvm::Constant *createString(llvm::Module &module, StringRef text) {
  return createConstantData(module, llvm::ConstantDataArray::getString(module.getContext(), text));
}

HostBuilder::HostBuilder(llvm::Module &module, const Model &model, const Twine &name,
                         llvm::Type *result, ArrayRef<llvm::Type *> parameters, bool isExported)
    : IRBuilder(module.getContext()), module(module), model(model), overflow(getFalse()) {
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(result, parameters, /*isVarArg=*/false),
      isExported ? llvm::GlobalValue::ExternalLinkage : llvm::GlobalValue::InternalLinkage,
      model.interface.name + (isExported ? "_" : ".") + name, module);
  if (model.isFirmware()) {
    function->addFnAttr(llvm::Attribute::OptimizeForSize);
    function->addFnAttr(llvm::Attribute::MinSize);
  }
  SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
}

llvm::Value *HostBuilder::loadField(InvocationField field) {
  llvm::Type *pointer = getPtrTy();
  auto *type =
      llvm::StructType::get(pointer, pointer, pointer, pointer, pointer, getInt32Ty(), pointer,
                            pointer, pointer, pointer, pointer, pointer, getInt32Ty(), pointer);
  return CreateLoad(type->getElementType(unsigned(field)),
                    CreateStructGEP(type, getArgument(0), unsigned(field)));
}

void HostBuilder::setDims(llvm::Value *newDims, bool checks) {
  dims = newDims;
  isChecked = checks;
}

llvm::Value *HostBuilder::emitBinary(Intrinsic::ID operation, llvm::Value *a, llvm::Value *b) {
  llvm::Value *&result = results[{operation, a, b}];
  if (result)
    return result;
  bool isSum = operation == Intrinsic::sadd_with_overflow;
  if (!isSum && operation != Intrinsic::smul_with_overflow) {
    llvm::Value *isLess = CreateICmpSLT(a, b);
    return result = operation == Intrinsic::smin ? CreateSelect(isLess, a, b)
                                                 : CreateSelect(isLess, b, a);
  }
  if (!isChecked || (isa<llvm::Constant>(a) && isa<llvm::Constant>(b)))
    return result = isSum ? CreateAdd(a, b) : CreateMul(a, b);
  llvm::Value *pair = CreateBinaryIntrinsic(operation, a, b);
  overflow = CreateOr(CreateExtractValue(pair, 1), overflow);
  return result = CreateExtractValue(pair, 0);
}

llvm::Value *HostBuilder::emit(const Expr &expr) {
  if (auto known = exprs.find(expr); known != exprs.end())
    return known->second;
  llvm::Value *sum = getInt64(expr.getConstantTerm());
  if (const Atom *atom = expr.getAtom())
    return exprs[expr] = emitAtom(*atom);
  // The offsets in a wide concat are long sums, each of which is nearly the one before.
  if (constexpr size_t longSum = 8; expr.getTerms().size() > longSum) {
    Expr previous = std::exchange(lastLongSum, expr), difference = expr - previous;
    if (difference.getTerms().size() <= longSum) {
      llvm::Value *start = emit(previous);
      return exprs[expr] = emitBinary(Intrinsic::sadd_with_overflow, start, emit(difference));
    }
  }
  for (const Term &term : expr.getTerms()) {
    llvm::Value *value = getInt64(term.coefficient);
    for (const AtomRef &atom : term.atoms)
      value = emitBinary(Intrinsic::smul_with_overflow, value, emit(Expr(atom)));
    sum = emitBinary(Intrinsic::sadd_with_overflow, sum, value);
  }
  return exprs[expr] = sum;
}

llvm::Value *HostBuilder::emitAtom(const Atom &atom) {
  if (atom.kind == Atom::Symbol) {
    std::optional<unsigned> level = getLevelNumber(atom);
    size_t cell = level ? model.symbols.size() + *level : model.getSymbolNumber(atom.name);
    return CreateLoad(getInt64Ty(), CreateConstGEP1_64(getInt64Ty(), dims, cell));
  }
  llvm::Value *lhs = emit(atom.lhs);
  if (atom.kind != Atom::FloorDiv)
    return emitBinary(atom.kind == Atom::Min ? Intrinsic::smin : Intrinsic::smax, lhs,
                      emit(atom.rhs));
  // A negative x rounds down as ~(~x / d).
  llvm::Value *divisor = emit(max(atom.rhs, 1)), *sign = CreateAShr(lhs, 63);
  return CreateXor(CreateUDiv(CreateXor(lhs, sign), divisor), sign);
}

void HostBuilder::define(StringRef symbol, llvm::Value *value) {
  CreateStore(value, CreateConstGEP1_64(getInt64Ty(), dims, model.getSymbolNumber(symbol)));
}

llvm::Value *HostBuilder::emitStart(BufferOp buffer) {
  return emit(model.getEntry(buffer).offsets.starts.at(buffer).bytes);
}

llvm::Value *HostBuilder::emitAddress(BufferOp buffer, llvm::Value *workspace) {
  const Offsets &offsets = model.getEntry(buffer).offsets;
  unsigned arena = offsets.starts.at(buffer).arena;
  llvm::Value *base = arena ? CreateLoad(getPtrTy(), getArenaCell(offsets, arena)) : workspace;
  return CreatePtrAdd(base, emitStart(buffer));
}

llvm::Value *HostBuilder::getArenaCell(const Offsets &offsets, unsigned number) {
  return CreateConstGEP1_64(getInt64Ty(), dims,
                            model.symbols.size() + offsets.levels.size() + number - 1);
}

void HostBuilder::emitLevel(unsigned number, ShapeRef candidates) {
  llvm::Value *level = emit(candidates[0]);
  for (const Expr &candidate : candidates.drop_front())
    level = emitBinary(Intrinsic::smax, level, emit(candidate));
  CreateStore(level, CreateConstGEP1_64(getInt64Ty(), dims, model.symbols.size() + number));
}

void HostBuilder::exitIf(llvm::Value *condition, llvm::function_ref<void()> exit) {
  if (condition == getFalse())
    return;
  auto *leave = llvm::BasicBlock::Create(getContext(), "", getFunction());
  auto *proceed = llvm::BasicBlock::Create(getContext(), "", getFunction());
  CreateCondBr(condition, leave, proceed);
  SetInsertPoint(leave);
  exit();
  SetInsertPoint(proceed);
}

void HostBuilder::returnFault(llvm::Value *fault, int32_t status, Location location,
                              StringRef message, ArrayRef<llvm::Value *> values) {
  if (!model.hasDiagnostics) {
    CreateRet(getInt32(status));
    return;
  }
  std::string node = describeNode(location);
  // A name must not look like a place for a value.
  llvm::replace(node, '{', '(');
  llvm::replace(node, '}', ')');
  auto *type =
      llvm::StructType::get(getPtrTy(), llvm::ArrayType::get(getInt64Ty(), TENON_FAULT_VALUES));
  CreateStore(createString(module, (node.empty() ? "" : node + ": ") + message.str()), fault);
  for (auto [position, value] : llvm::enumerate(values))
    CreateStore(value, CreateGEP(type, fault, {getInt32(0), getInt32(1), getInt32(position)}));
  CreateRet(getInt32(status));
}

void HostBuilder::emitRequirement(RequireOp requirement, llvm::Value *fault) {
  SmallVector<llvm::Value *> values;
  for (const Expr &value : requirement.getValues())
    values.push_back(emit(value));
  llvm::Value *signs = getInt64(0);
  for (const Expr &condition : requirement.getConditions())
    signs = CreateOr(emit(condition), signs);
  llvm::Value *fails = CreateIsNeg(signs);
  exitIf(CreateAnd(CreateNot(overflow), fails), [&] {
    returnFault(fault, requirement.getFull() ? TENON_STATE_FULL : TENON_SHAPE_MISMATCH,
                requirement.getLoc(), requirement.getMessage(), values);
  });
}

} // namespace tenon
