// Shaders are scalar MLIR, so the bodies of functions are the ones that the CPU has.
#include "compiler/codegen/gpu/ShaderBuilder.h"

#include "compiler/codegen/ScalarConstants.h"
#include "compiler/codegen/gpu/Infinities.h"
#include "compiler/codegen/gpu/ShaderOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/RegionUtils.h"

namespace tenon::gpu {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

/// What the bodies of functions may assume. WGSL leaves the rounding of its f16 packing open.
static Target describe(Device device) {
  bool isOpenCl = device == Device::OpenCl;
  return {.triple = llvm::Triple(isOpenCl ? "spirv64" : "spirv"),
          .hasFma = true,
          .hasRounding = true,
          .hasHalfConversion = isOpenCl};
}

ShaderBuilder::ShaderBuilder(const Kernel &kernel)
    : ImplicitLocOpBuilder(mlir::UnknownLoc::get(kernel.function->getContext()),
                           kernel.function->getContext()),
      kernel(kernel), indexType(getIntegerType(kernel.indexBits)), target(describe(kernel.device)),
      function(FuncOp::create(getLoc(), "shader", getFunctionType({}, {}))) {
  setInsertionPointToStart(function.addEntryBlock());
  setInsertionPoint(mlir::func::ReturnOp::create(*this));
}

FuncOp ShaderBuilder::finish(int64_t threads) {
  SmallVector<bool> isWritable;
  bool canFault = false, usesDoubles = false;
  if (holdsBits(ElementType::F32))
    moveBits(function);
  mlir::IRRewriter rewriter(getContext());
  mlir::DominanceInfo dominance;
  mlir::eliminateCommonSubExpressions(rewriter, dominance, function);
  (void)mlir::runRegionDCE(rewriter, function->getRegions());

  // WebGPU takes a shader's bindings to be those that it uses, so only those get numbers.
  auto bind = [&](auto access) {
    if (access.getMemory() == sharedMemory)
      return;
    if (!llvm::is_contained(memories, access.getMemory())) {
      memories.push_back(access.getMemory());
      isWritable.push_back(kernel.memories[access.getMemory()].isMutable);
    }
    access.setMemory(llvm::find(memories, access.getMemory()) - memories.begin());
  };
  function.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<FetchOp, LoadOp, StoreOp, RaiseOp>(bind);
    canFault |= isa<FaultOp>(op);
    usesDoubles |=
        kernel.device == Device::OpenCl && llvm::is_contained(op->getResultTypes(), getF64Type());
  });
  function->setAttr(shaderAttribute,
                    getAttr<ShaderAttr>(getDenseBoolArrayAttr(isWritable), std::ssize(parameters),
                                        threads, kernel.indexBits, sharedBytes, canFault,
                                        usesDoubles));
  return function;
}

//===--- Scalars ---===//

Value ShaderBuilder::hold(Value value, ElementType type) {
  return holdsBits(type) ? toBits(*this, value) : value;
}

// The condition of a selection is no float.
Value ShaderBuilder::release(Value value, ElementType type) {
  return holdsBits(type) && !value.getType().isInteger(1) ? fromBits(*this, value) : value;
}

Value ShaderBuilder::getIndex(int64_t value) {
  llvm::APInt bits = llvm::APInt(64, value).trunc(indexType.getWidth());
  return arith::ConstantOp::create(*this, getIntegerAttr(indexType, bits));
}

Value ShaderBuilder::getGroup() { return GroupOp::create(*this, indexType); }

Value ShaderBuilder::getThread() { return ThreadOp::create(*this, indexType); }

Value ShaderBuilder::getParameter(const Expr &value) {
  size_t position = llvm::find(parameters, value) - parameters.begin();
  if (position == parameters.size())
    parameters.push_back(value);
  return ParameterOp::create(*this, indexType, position);
}

Value ShaderBuilder::getConstant(ElementType type, uint64_t bits) {
  return hold(arith::ConstantOp::create(*this, getRegisterConstant(getContext(), type, bits)),
              type);
}

Value ShaderBuilder::getIdentity(Function function, ElementType type) {
  return getConstant(type, getIdentityBits(function, type));
}

Value ShaderBuilder::apply(Function function, ValueRange operands, ElementType type,
                           std::optional<ElementType> resultType) {
  bool isPredicate = getInfo(function).result == FunctionInfo::Bool;
  ElementType to = resultType.value_or(isPredicate ? ElementType::Bool : type);
  bool keepsInfinities = holdsBits(type) && !isPlain;
  if (Value exact = keepsInfinities ? applyToBits(*this, function, operands) : Value())
    return exact;
  Values numbers = llvm::map_to_vector(operands, [&](Value x) { return release(x, type); });
  Value result = hold(emitFunction(*this, target, function, numbers, type, to), to);
  return keepsInfinities ? addLimits(*this, function, operands[0], result) : result;
}

Value ShaderBuilder::convert(Value value, ElementType from, ElementType to) {
  return apply(Function::Cast, value, from, to);
}

Value ShaderBuilder::multiplyAdd(ElementType type, Value a, Value b, Value sum) {
  if (isFloat(type)) {
    Values numbers{release(a, type), release(b, type), release(sum, type)};
    return hold(mlir::math::FmaOp::create(*this, numbers[0], numbers[1], numbers[2]), type);
  }
  return apply(Function::Add, {sum, apply(Function::Mul, {a, b}, type)}, type);
}

//===--- Control flow ---===//

Value ShaderBuilder::both(Value a, Value b) {
  if (a && b)
    return createOrFold<arith::AndIOp>(a, b);
  return a ? a : b;
}

Value ShaderBuilder::select(Value condition, Value then, Value otherwise) {
  return condition ? createOrFold<arith::SelectOp>(condition, then, otherwise) : then;
}

void ShaderBuilder::when(Value condition, llvm::function_ref<void()> body) {
  when(condition, {}, [&] {
    body();
    return Values();
  });
}

Values ShaderBuilder::when(Value condition, ValueRange otherwise,
                           llvm::function_ref<Values()> body) {
  if (!condition || mlir::matchPattern(condition, mlir::m_One()))
    return body();
  auto branch = scf::IfOp::create(*this, otherwise.getTypes(), condition, /*addThenBlock=*/true,
                                  /*addElseBlock=*/!otherwise.empty());
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  Values results = body();
  // PoCL takes every branch between a conditional barrier and the join to be uniform, unless
  // another barrier stands before the join.
  if (branch.walk([](BarrierOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
    barrier();
  scf::YieldOp::create(*this, results);
  if (!otherwise.empty()) {
    setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(*this, otherwise);
  }
  return branch.getResults();
}

Values ShaderBuilder::loop(Value count, ValueRange values,
                           llvm::function_ref<Values(Value, ValueRange)> body) {
  Value zero = getIndex(0);
  if (mlir::matchPattern(count, mlir::m_One()))
    return body(zero, values);
  auto loop = scf::ForOp::create(*this, zero, count, getIndex(1), values,
                                 [](mlir::OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(*this, body(loop.getInductionVar(), loop.getRegionIterArgs()));
  return loop.getResults();
}

Values ShaderBuilder::addTotals(ValueRange sums, ElementType type) {
  size_t count = sums.size() / 2;
  return llvm::map_to_vector(llvm::seq(count), [&](size_t number) {
    return apply(Function::Add, {sums[count + number], sums[number]}, type);
  });
}

Values ShaderBuilder::settle(ValueRange sums, Value step, int64_t period, ElementType type) {
  Value phase = arith::RemUIOp::create(*this, step, getIndex(period));
  Value isDue = arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, phase, getIndex(period - 1));
  return when(isDue, sums, [&] {
    Values settled(sums.size() / 2, getIdentity(Function::Add, type));
    settled.append(addTotals(sums, type));
    return settled;
  });
}

void ShaderBuilder::barrier() { BarrierOp::create(*this); }

void ShaderBuilder::reportFault(Value index, Value extent) {
  auto narrow = [&](Value value) { return convert(value, ElementType::I64, ElementType::I32); };
  Value low = narrow(index);
  Value high = apply(Function::Shr, {index, getConstant(ElementType::I64, 32)}, ElementType::I64);
  high = narrow(high);
  FaultOp::create(*this, low, high, narrow(extent));
}

//===--- Memory ---===//

Slot ShaderBuilder::share(ElementType type, int64_t count) {
  auto bytes = int64_t(llvm::alignTo(count * getByteSize(type), vectorBytes));
  sharedBytes = std::max(sharedBytes, bytes);
  return {type, sharedMemory, 0};
}

Values ShaderBuilder::read(const Slot &slot, Value index, int64_t displacement, int64_t width,
                           bool canChange) {
  ElementType type =
      slot.type == ElementType::F32 && holdsBits(slot.type) ? ElementType::U32 : slot.type;
  SmallVector<mlir::Type> types(width, getMemoryType(getContext(), type));
  Operation *op = canChange ? &*LoadOp::create(*this, types, slot.memory, index, displacement)
                            : &*FetchOp::create(*this, types, slot.memory, index, displacement);
  return llvm::map_to_vector(op->getResults(), [&](Value stored) {
    return hold(emitFromMemory(*this, target, stored, type), type);
  });
}

void ShaderBuilder::write(const Slot &slot, Value index, int64_t displacement, ValueRange values) {
  Values stored = llvm::map_to_vector(values, [&](Value value) {
    return slot.type == ElementType::F32
               ? value
               : emitToMemory(*this, target, release(value, slot.type), slot.type);
  });
  StoreOp::create(*this, slot.memory, index, displacement, stored);
}

void ShaderBuilder::raise(const Slot &slot, Value index, Value value) {
  RaiseOp::create(*this, slot.memory, index, value);
}

} // namespace tenon::gpu
