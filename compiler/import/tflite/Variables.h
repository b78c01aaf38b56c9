// The variables of a TFLite model, which keep their values from one call to the next.
#pragma once

#include "compiler/import/ModelBuilder.h"

#include "llvm/ADT/MapVector.h"

namespace tenon::tflite {

/// Tracks the value that each variable has at the point being imported.
class Variables {
public:
  explicit Variables(ModelBuilder &model) : model(model), graph(model.getGraph()) {}

  Value read(const std::string &name);
  void write(const std::string &name, Value value);

  /// Moves variables to the context's state. The values that they have now are those of the first
  /// call. The others start anew in each call, and so fold away if nothing changes them.
  void makeState(llvm::function_ref<bool(const std::string &name)> isChanged);

  /// The values of the variables in the state, for a branch or a loop to carry.
  SmallVector<Value> save() const;
  /// Takes those from the end of `values`, and gives the rest.
  ValueRange restore(ValueRange values);

  /// Makes the values that they have now those of the next call.
  void finish();

private:
  struct Entry {
    Value value;
    Value state; ///< as the call receives it; or null
  };

  ModelBuilder &model;
  GraphBuilder &graph;
  llvm::MapVector<std::string, Entry, std::map<std::string, unsigned>> entries;
};

} // namespace tenon::tflite
