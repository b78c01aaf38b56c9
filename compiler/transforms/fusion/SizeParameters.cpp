// A detector has a few sizes for each of its classes, and the same kernels for all of them.
#include "compiler/transforms/fusion/SizeParameters.h"

#include "compiler/dialect/Annotations.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/Builders.h"

namespace tenon::fusion {

SizeParameters::SizeParameters(FuncOp function) {
  constexpr size_t maxNamedSizes = 12;
  // Cost models would lose sight of a size's usual value.
  auto typical = getOutermost(function)->getAttrOfType<mlir::DictionaryAttr>(typicalAttribute);
  function.walk([&](SizeOp size) {
    if (!typical || !typical.contains(size.getSymbol()))
      sizes.insert(size.getSymbol());
  });
  // A shader needs the limits, to choose the width of its indices.
  if (sizes.size() <= maxNamedSizes || isOnGpu(function))
    sizes.clear();
  for (Value argument : function.getArguments())
    for (const Expr &extent : shapeOf(argument))
      while (extent.getSymbol().starts_with(prefix))
        prefix += '#';
}

SmallVector<mlir::NamedAttribute> SizeParameters::replaceSizes(FuncOp kernel) const {
  SmallVector<mlir::NamedAttribute> parameters;
  if (sizes.empty())
    return parameters;
  mlir::Builder builder(kernel);
  llvm::StringMap<Expr> replacements;
  auto replace = [&](const Atom &atom) -> std::optional<Expr> {
    if (!sizes.contains(atom.name))
      return std::nullopt;
    std::string name = prefix + "s" + std::to_string(parameters.size());
    auto [entry, isNew] = replacements.try_emplace(atom.name, Expr::symbol(name));
    if (isNew)
      parameters.push_back(builder.getNamedAttr(
          name, ExprsAttr::get(builder.getContext(), Expr::symbol(atom.name))));
    return entry->second;
  };
  auto rename = [&](ShapeRef exprs) {
    return llvm::map_to_vector<4>(exprs,
                                  [&](const Expr &expr) { return expr.substitute(replace); });
  };
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](TensorType type) { return type.withShape(rename(type.getShape())); });
  replacer.addReplacement([&](ExprsAttr exprs) {
    return ExprsAttr::get(exprs.getContext(), rename(exprs.getValue()));
  });
  replacer.recursivelyReplaceElementsIn(kernel, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  return parameters;
}

} // namespace tenon::fusion
