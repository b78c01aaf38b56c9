// What one thread knows at some place in a shader: the values of loop indices, and of the nodes
// that it has computed from them. A nested place starts as a copy.
#pragma once

#include "compiler/codegen/gpu/ShaderBuilder.h"

namespace tenon::gpu {

class Scope {
public:
  explicit Scope(ShaderBuilder &builder) : builder(builder) {}
  Scope(const Scope &) = default;
  /// Both are of one shader.
  Scope &operator=(const Scope &other) {
    if (this != &other)
      std::tie(isValid, indices, values) = std::tie(other.isValid, other.indices, other.values);
    return *this;
  }

  ShaderBuilder &builder;
  /// Null, or whether this scope stands for an iteration that exists. One that does not repeats the
  /// last that does, so it may compute without a branch, but must not have an effect.
  Value isValid;

  //===--- Indices ---===//

  Value emit(const Expr &expr);
  /// Null if it is sure to hold.
  Value isLess(const Expr &a, const Expr &b);
  /// No node that depends on the index may have been computed yet.
  Expr bind(const Loop &loop, Value value);
  Expr bind(const Loop &loop, const Expr &value) { return bind(loop, emit(value)); }
  /// The scope of iteration `position` of `loops`, counted through all of them. It may be past the
  /// end.
  Scope enter(ArrayRef<Loop> loops, const Expr &position) const;

  //===--- Values ---===//

  /// Loads come first, as vectors where they can. Long reductions must have been defined.
  Values emit(ArrayRef<const ScalarOp *> roots);
  void define(const ScalarOp *node, Value value) { values[node] = value; }
  /// Checks the indices of a gather or scatter, and binds its loops: to 0 where they are out of
  /// range. Gives whether all are in range.
  Value bindIndices(const ScalarOp &node);

  //===--- Memory ---===//

  /// `address` is aligned to `width` elements.
  Values read(const Slot &slot, const Expr &address, int64_t width, bool canChange = true);
  void write(const Slot &slot, const Expr &address, ValueRange elements);
  /// Computes what is left to compute, and stores it if the scope is valid.
  void emitStores(ArrayRef<Store> stores);

private:
  Value emitAtom(const AtomRef &atom);
  Value emitNode(const ScalarOp &node);
  Value emitWideIndex(const Expr &expr);
  void emitGathers(ArrayRef<const ScalarOp *> gathers);

  std::array<Value, Expr::maxIndices> indices;
  llvm::DenseMap<const ScalarOp *, Value> values;
};

/// Does `stores` in each scope. All loads are under way before the first store has to wait.
void emitStores(llvm::MutableArrayRef<Scope> scopes, ArrayRef<Store> stores);

} // namespace tenon::gpu
