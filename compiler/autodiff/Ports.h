// Adds named arguments and results to a function that is already whole.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/ADT/StringSet.h"

namespace tenon::autodiff {

/// Collects the ports of a function, and updates its type and attributes once, when it goes.
class Ports {
public:
  explicit Ports(FuncOp function) : function(function) {
    for (unsigned position : llvm::seq(function.getNumArguments()))
      arguments.add(getArgumentName(function, position));
    for (unsigned position : llvm::seq(function.getNumResults()))
      results.add(getResultName(function, position));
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
    function.setAllArgAttrs(llvm::map_to_vector(arguments.list, describe));
    function.setAllResultAttrs(llvm::map_to_vector(results.list, describe));
  }

  Value addArgument(TensorType type, std::string name) {
    arguments.addUnique(std::move(name));
    return function.front().addArgument(type, function.getLoc());
  }

  void addResult(Value value, std::string name) {
    results.addUnique(std::move(name));
    Operation *terminator = function.front().getTerminator();
    terminator->insertOperands(terminator->getNumOperands(), value);
  }

private:
  struct Names {
    void add(const std::string &name) {
      list.push_back(name);
      taken.insert(name);
    }
    void addUnique(std::string name) {
      while (taken.contains(name))
        name += '_';
      add(name);
    }

    SmallVector<std::string> list;
    llvm::StringSet<> taken;
  };

  FuncOp function;
  Names arguments, results;
};

} // namespace tenon::autodiff
