// Finds the symbols that stand alone as an extent of an input, and that nothing else defines.
#include "compiler/codegen/model/Dims.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {

std::vector<std::string> listDims(const Interface &interface, const Signature &signature) {
  std::vector<std::string> dims = interface.dims;
  llvm::StringSet<> known(llvm::from_range, dims);
  for (NamedExtentAttr extent : interface.namedExtents)
    known.insert(extent.getName());
  // Those of states come first, so that each symbol has one number in all the functions.
  for (bool isState : {true, false})
    for (const Port &input : signature.inputs)
      for (const Expr &extent : input.isState == isState ? ShapeRef(input.shape) : ShapeRef())
        if (StringRef symbol = extent.getSymbol(); !symbol.empty() && known.insert(symbol).second)
          dims.push_back(symbol.str());
  return dims;
}

} // namespace tenon
