// PyTorch's tensors share memory, and operators write to it. Values do neither, so a write through
// a view makes a new value of all that the view is of, and the other views are taken again.
#pragma once

#include "compiler/dialect/Compounds.h"

#include <functional>

namespace tenon {
class ModelBuilder;
}

namespace tenon::torch {

struct Declaration;

using ViewFunction = std::function<Value(Value whole)>;

class Tensor {
public:
  /// One with memory of its own.
  Tensor(Value value, const Declaration *declaration) : declaration(declaration), value(value) {}
  /// `value` is what `view` gives of `parent` now.
  Tensor(Value value, const Declaration *declaration, Tensor &parent, ViewFunction view)
      : declaration(declaration), value(value), parent(&parent), owner(parent.owner),
        view(std::move(view)), version(owner->version) {}
  Tensor(const Tensor &) = delete;
  Tensor &operator=(const Tensor &) = delete;

  Value read();
  /// Without `isRecorded`, gradients go on to what was there before, as under torch.no_grad().
  void write(ModelBuilder &model, Value next, bool isRecorded);

  /// The tensor that has the memory.
  Tensor &getOwner() { return *owner; }
  bool isWritten() const { return owner->version > 0; }

  /// May be null.
  const Declaration *declaration;

private:
  Value value;
  Tensor *parent = nullptr, *owner = this;
  ViewFunction view;
  /// How many writes the memory had had when `value` was taken.
  int64_t version = 0;
};

/// The axes from that with the longest stride to that with the shortest.
SmallVector<int64_t> orderByStride(ShapeRef strides);

/// `whole`, with `part` in place of the elements that `view` shows of it.
Value overwrite(ModelBuilder &model, Value whole, llvm::function_ref<Value(Value)> view,
                Value part);

} // namespace tenon::torch
