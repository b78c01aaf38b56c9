// Adds named arguments and results to a function that is already whole.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::autodiff {

inline std::string getArgumentName(FuncOp function, unsigned position) {
  auto name = function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute);
  return name ? name.str() : "input_" + std::to_string(position);
}

inline std::string getResultName(FuncOp function, unsigned position) {
  auto name = function.getResultAttrOfType<mlir::StringAttr>(position, nameAttribute);
  return name ? name.str() : "output_" + std::to_string(position);
}

/// Collects the ports of a function, and updates its type and attributes once, when it goes.
class Ports {
public:
  explicit Ports(FuncOp function) : function(function) {
    for (unsigned position : llvm::seq(function.getNumArguments()))
      argumentNames.push_back(getArgumentName(function, position));
    for (unsigned position : llvm::seq(function.getNumResults()))
      resultNames.push_back(getResultName(function, position));
  }
  Ports(const Ports &) = delete;
  Ports &operator=(const Ports &) = delete;

  ~Ports() {
    mlir::Builder builder(function.getContext());
    auto describe = [&](const std::string &name) {
      return builder.getDictionaryAttr({{nameAttribute, builder.getStringAttr(name)}});
    };
    mlir::Block &body = function.front();
    function.setType(
        builder.getFunctionType(body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
    function.setAllArgAttrs(llvm::map_to_vector(argumentNames, describe));
    function.setAllResultAttrs(llvm::map_to_vector(resultNames, describe));
  }

  Value addArgument(TensorType type, std::string name) {
    argumentNames.push_back(makeUnique(std::move(name), argumentNames));
    return function.front().addArgument(type, function.getLoc());
  }

  void addResult(Value value, std::string name) {
    resultNames.push_back(makeUnique(std::move(name), resultNames));
    Operation *terminator = function.front().getTerminator();
    terminator->insertOperands(terminator->getNumOperands(), value);
  }

private:
  static std::string makeUnique(std::string name, ArrayRef<std::string> taken) {
    while (llvm::is_contained(taken, name))
      name += '_';
    return name;
  }

  FuncOp function;
  SmallVector<std::string> argumentNames, resultNames;
};

} // namespace tenon::autodiff
