// Looks operators up in the families' tables.
#include "compiler/import/torch/Operators.h"

namespace tenon::torch {
namespace {

const Family *const families[] = {
#define FAMILY(name) &name##Family,
#include "compiler/import/torch/Families.def"
};

const llvm::StringMap<const Operator *> &getRows() {
  static const auto rows = [] {
    llvm::StringMap<const Operator *> byName;
    for (const Family *family : families)
      for (const Operator &row : family->operators)
        for (StringRef name : llvm::split(row.names, ' '))
          byName[name] = &row;
    return byName;
  }();
  return rows;
}

} // namespace

llvm::Expected<Lookup> findOperator(StringRef target) {
  StringRef name = target, overload;
  if (!name.starts_with("higher_order."))
    std::tie(name, overload) = target.rsplit('.');
  bool isAten = name.consume_front("aten.");
  // Python's own, such as __iand__, have their mark in front.
  bool isInPlace = name.ends_with("__") ? name.starts_with("__i") : name.ends_with("_");
  bool hasOut = overload == "out" || overload.ends_with("_out");
  auto find = [&](StringRef wanted, bool isCopy) -> std::optional<Lookup> {
    auto found = getRows().find(wanted);
    if (found == getRows().end() || (isCopy && found->second->aliasing == Aliasing::None))
      return std::nullopt;
    return Lookup{found->second, found->first(), isInPlace, isCopy, hasOut};
  };
  std::optional<Lookup> found = find(name, false);
  if (!found && name.ends_with("_"))
    found = find(name.drop_back(), false);
  if (StringRef view = name; !found && view.consume_back("_copy"))
    found = find(view, true);
  if (found)
    return *found;
  if (isAten)
    return makeError("this operator is not supported; the program's run_decompositions() may "
                     "rewrite it into others that are");
  return makeError("this operator is not supported; give it a decomposition into ATen's, and pass "
                   "that to the program's run_decompositions()");
}

void printOperatorTables(llvm::raw_ostream &stream) {
  for (const Family *family : families) {
    stream << "\n### " << family->title << "\n\n";
    SmallVector<StringRef> plain;
    for (const Operator &row : family->operators)
      row.names.split(plain, ' ');
    llvm::sort(plain);
    stream << '`' << llvm::join(plain, "`, `") << "`\n";
    for (bool isFirst = true; const Operator &row : family->operators)
      if (!row.limits.empty())
        stream << (std::exchange(isFirst, false) ? "\n" : "") << "- `" << row.names.split(' ').first
               << "`: " << row.limits << '\n';
  }
}

} // namespace tenon::torch
