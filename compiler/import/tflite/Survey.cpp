// Follows tensors back to the operators that make them, and operators into their subgraphs.
#include "compiler/import/tflite/Survey.h"

#include "llvm/ADT/SetVector.h"

namespace tenon::tflite {

using stored::BuiltinOperator;

static bool hasVariables(const File &file) {
  return llvm::any_of(listOf(file.getModel().operator_codes()), [](auto *code) {
    return code->builtin_code() == BuiltinOperator::ASSIGN_VARIABLE;
  });
}

SmallVector<const stored::Operator *> listNeeded(const File &file, int64_t subgraph,
                                                 ArrayRef<int64_t> outputs) {
  llvm::DenseSet<int64_t> wanted(outputs.begin(), outputs.end());
  bool callsMayAssign = hasVariables(file);
  SmallVector<const stored::Operator *> needed = listOf(file.getSubgraph(subgraph).operators());
  for (const stored::Operator *&op : llvm::reverse(needed)) {
    if (file.getCode(*op) == BuiltinOperator::ASSIGN_VARIABLE ||
        (callsMayAssign && !File::getCallees(*op).empty()) ||
        llvm::any_of(listOf(op->outputs()),
                     [&](int64_t tensor) { return wanted.contains(tensor); }))
      wanted.insert_range(listOf(op->inputs()));
    else
      op = nullptr;
  }
  llvm::erase(needed, nullptr);
  return needed;
}

std::string getHandleName(const stored::Operator &op) {
  const auto *options = op.builtin_options_as_VarHandleOptions();
  StringRef container = options ? textOf(options->container()) : "";
  StringRef name = options ? textOf(options->shared_name()) : "";
  return (container + (container.empty() ? "" : "/") + (name.empty() ? "variable" : name)).str();
}

Survey::Survey(const File &file, int64_t entry, ArrayRef<int64_t> outputs) {
  llvm::SetVector<int64_t> reached;
  size_t next = 0;
  auto visitReached = [&](bool runsOnce) {
    for (; next < reached.size(); ++next) {
      int64_t subgraph = reached[next];
      SmallVector<int64_t> wanted =
          next == 0 ? llvm::to_vector(outputs) : listOf(file.getSubgraph(subgraph).outputs());
      llvm::DenseMap<int64_t, std::string> handles;
      for (const stored::Operator *op : listNeeded(file, subgraph, wanted)) {
        operators.push_back({subgraph, op});
        BuiltinOperator code = file.getCode(*op);
        if (code == BuiltinOperator::CALL_ONCE && !runsOnce)
          initializers.append(File::getCallees(*op));
        else
          reached.insert_range(File::getCallees(*op));
        if (code == BuiltinOperator::VAR_HANDLE && sizeOf(op->outputs()) > 0)
          handles[op->outputs()->Get(0)] = getHandleName(*op);
        if (code == BuiltinOperator::ASSIGN_VARIABLE && sizeOf(op->inputs()) > 0 && !runsOnce)
          assigned.insert(handles.lookup(op->inputs()->Get(0)));
        if (code == BuiltinOperator::READ_VARIABLE && sizeOf(op->inputs()) > 0 && !runsOnce)
          read.insert(handles.lookup(op->inputs()->Get(0)));
      }
    }
  };
  reached.insert(entry);
  visitReached(/*runsOnce=*/false);
  reached.insert_range(initializers);
  visitReached(/*runsOnce=*/true);
}

} // namespace tenon::tflite
