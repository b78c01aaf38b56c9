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

void Variables::makeState(llvm::function_ref<bool(const std::string &name)> isChanged) {
  for (auto &[name, entry] : entries)
    if (isChanged(name))
      entry.state = entry.value;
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

void Variables::finish() {}

} // namespace tenon::tflite
