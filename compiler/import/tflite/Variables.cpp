// Variables are values during import, and pairs of an input and an output in the end.
#include "compiler/import/tflite/Variables.h"

#include "compiler/dialect/Constants.h"

namespace tenon::tflite {

Value Variables::read(const std::string &name) {
  if (const auto *found = entries.find(name); found != entries.end())
    return found->second.value;
  return graph.fail("nothing gives the variable \"{0}\" a value before this", name);
}

void Variables::write(const std::string &name, Value value) {
  Value state = entries.lookup(name).state;
  if (state)
    value = graph.conform(value, typeOf(state), "the new value of \"" + name + "\"");
  else if (!isa<FuncOp>(graph.getOpBuilder().getBlock()->getParentOp()))
    graph.fail("the variable \"{0}\" needs an initial value to be assigned in a branch or a loop",
               name);
  if (!graph.hasFailed())
    entries[name].value = value;
}

static bool isZero(Value value) {
  std::optional<HostTensor> element = getSplat(value);
  return element && llvm::all_of(element->getBytes(), [](char byte) { return byte == 0; });
}

void Variables::makeState(llvm::function_ref<bool(const std::string &name)> isChanged) {
  // State starts as zeros, so any other start takes a flag that is set by the first call.
  Value hasRun;
  for (auto &[name, entry] : entries) {
    if (!isChanged(name))
      continue;
    if (model.getOptions().isForGradients) {
      entry.state = entry.value;
      continue;
    }
    entry.state = model.addState(name, elementTypeOf(entry.value), shapeOf(entry.value));
    if (isZero(entry.value)) {
      entry.value = entry.state;
      continue;
    }
    if (!hasRun) {
      hasRun = model.addState("initialized", ElementType::Bool, {});
      model.setNextState(hasRun, graph.scalar(ElementType::Bool, 1));
    }
    entry.value = graph.select(hasRun, entry.state, entry.value);
  }
}

SmallVector<Value> Variables::save() const {
  SmallVector<Value> values;
  for (const Entry &entry : llvm::make_second_range(entries))
    if (entry.state)
      values.push_back(entry.value);
  return values;
}

ValueRange Variables::restore(ValueRange values) {
  for (auto &[name, entry] : llvm::reverse(entries))
    if (entry.state && !values.empty()) {
      entry.value = values.back();
      values = values.drop_back();
    }
  return values;
}

void Variables::finish() {
  for (const Entry &entry : llvm::make_second_range(entries))
    if (entry.state && !model.getOptions().isForGradients)
      model.setNextState(entry.state, entry.value);
}

} // namespace tenon::tflite
