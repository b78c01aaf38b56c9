// An extent whose formula has grown long gets a name, so that formulas stay short however deep a
// model is. It is then like a dimension, which a call works out from the others before it starts.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/ADT/StringSet.h"

#include <map>

namespace tenon {

/// Their names start so, and those of sizes never do.
constexpr llvm::StringLiteral namedExtentStem = "formula";

bool isLong(const Expr &extent);

/// In order: each has only dimensions and those before it.
SmallVector<NamedExtentAttr> getNamedExtents(FuncOp function);
/// Those of `all` that `exprs` need, in order.
SmallVector<NamedExtentAttr> findNeededExtents(ArrayRef<NamedExtentAttr> all, ShapeRef exprs);

class ExtentNamer {
public:
  /// The name of `extent` if it is long and has nothing but `dims` and other names; or else
  /// `extent`.
  Expr name(const Expr &extent, const llvm::StringSet<> &dims);
  /// Gives `function` the names that it uses.
  void declare(FuncOp function) const;

private:
  std::map<Expr, std::string, ExprOrder> names;
  llvm::StringSet<> taken;
  std::vector<std::pair<std::string, Expr>> inOrder;
};

} // namespace tenon
