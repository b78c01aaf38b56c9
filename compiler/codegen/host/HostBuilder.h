// Builds the functions around the kernels, which compute with the dimensions of a call.
#pragma once

#include "compiler/codegen/model/Model.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

#include <map>

namespace tenon {

/// A null-terminated constant.
llvm::Constant *createString(llvm::Module &module, StringRef text);
/// A pointer to a constant; null if it is empty.
llvm::Constant *createConstantData(llvm::Module &module, llvm::Constant *value);

/// The fields of tenon_invocation.
enum class InvocationField : uint8_t {
  Launch,
  Dims,
  Buffers,
  Workspace,
  Fault,
  Variant,
  LoadedWeights,
  Recorder,
  Extents,
  Reserve,
  Seed,
  PreparedMemory,
  IsPrepared,
  Repeat
};

/// Builds one function. Values are reused, so each block must dominate those built after it, exits
/// aside.
class HostBuilder : public llvm::IRBuilder<> {
public:
  /// Starts a function, which is internal unless `isExported`.
  HostBuilder(llvm::Module &module, const Model &model, const Twine &name, llvm::Type *result,
              ArrayRef<llvm::Type *> parameters, bool isExported = false);

  llvm::Function *getFunction() { return GetInsertBlock()->getParent(); }
  llvm::Value *getArgument(unsigned position) { return getFunction()->getArg(position); }
  /// For a function whose first argument is the tenon_invocation.
  llvm::Value *loadField(InvocationField field);

  /// `dims` points to the value of each symbol. With `isChecked`, arithmetic notes overflow.
  void setDims(llvm::Value *dims, bool isChecked);
  llvm::Value *emit(const Expr &expr);
  /// Gives a symbol its value, which must not have been asked for yet.
  void define(StringRef symbol, llvm::Value *value);
  /// Where a buffer starts in its arena, in bytes.
  llvm::Value *emitStart(BufferOp buffer);
  /// Its address, in a function whose first argument is the tenon_invocation.
  llvm::Value *emitAddress(BufferOp buffer, llvm::Value *workspace);
  /// Where a call keeps the address of an arena other than the workspace. These follow the levels.
  llvm::Value *getArenaCell(const Offsets &offsets, unsigned number);
  /// Works out one of `Offsets::levels`, whose values follow those of the symbols.
  void emitLevel(unsigned number, ShapeRef candidates);
  /// Whether any checked arithmetic has overflowed so far.
  llvm::Value *getOverflow() { return overflow; }

  /// If `condition` holds, runs `exit`, which must return.
  void exitIf(llvm::Value *condition, llvm::function_ref<void()> exit);
  /// Fills in a tenon_fault, whose message names any node at `location`, and returns `status`.
  /// A model without diagnostics leaves the fault empty.
  void returnFault(llvm::Value *fault, int32_t status, Location location, StringRef message,
                   ArrayRef<llvm::Value *> values);
  /// Returns a fault unless `requirement` holds, or arithmetic has overflowed.
  void emitRequirement(RequireOp requirement, llvm::Value *fault);

private:
  llvm::Value *emitAtom(const Atom &atom);
  llvm::Value *emitBinary(llvm::Intrinsic::ID operation, llvm::Value *a, llvm::Value *b);

  llvm::Module &module;
  const Model &model;
  llvm::Value *dims = nullptr, *overflow = nullptr;
  bool isChecked = false;
  Expr lastLongSum;
  std::map<Expr, llvm::Value *, ExprOrder> exprs;
  llvm::DenseMap<std::tuple<unsigned, llvm::Value *, llvm::Value *>, llvm::Value *> results;
};

} // namespace tenon
