// Looks operators up in the families' tables, and knows why the missing ones are missing.
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

const Family *const families[] = {
#define FAMILY(name) &name##Family,
#include "compiler/import/tflite/Families.def"
};

struct Gap {
  StringRef reason;
  std::vector<StringRef> prefixes;
};

const Gap gaps[] = {
    {"Flex operators, and custom ones that LiteRT lacks, are not part of the format; define them "
     "with --operators FILE, convert the model with builtin operators only, or cut it before them "
     "with --output-tensor",
     {"CUSTOM"}},
    {"text and hash tables must be processed outside the model",
     {"HASHTABLE", "LSH_PROJECTION", "SKIP_GRAM"}},
    {"sparse operands are not implemented; use GATHER and SEGMENT_SUM",
     {"EMBEDDING_LOOKUP_SPARSE"}},
    {"StableHLO is not implemented; convert the model to TFLite's own operators",
     {"REDUCE_WINDOW", "STABLEHLO_"}},
    {"LiteRT has no kernel for it either",
     {"CALL", "CONCAT_EMBEDDINGS", "DELEGATE", "PLACEHOLDER_"}},
};

const Operator *findRow(StringRef name) {
  static const llvm::StringMap<const Operator *> rows = [] {
    llvm::StringMap<const Operator *> rows;
    for (const Family *family : families)
      for (const Operator &row : family->operators)
        rows[row.name] = &row;
    return rows;
  }();
  return rows.lookup(name);
}

} // namespace

const Operator *findOperator(stored::BuiltinOperator code) {
  return findRow(stored::EnumNameBuiltinOperator(code));
}

const Operator *findOperator(const File &file, const stored::Operator &op) {
  if (stored::BuiltinOperator code = file.getCode(op); code != stored::BuiltinOperator::CUSTOM)
    return findOperator(code);
  // One that is named like a builtin, in capitals, is not that builtin.
  std::string name = file.getName(op);
  return llvm::any_of(name, llvm::isLower) ? findRow(name) : nullptr;
}

StringRef explainGap(stored::BuiltinOperator code) {
  StringRef name = stored::EnumNameBuiltinOperator(code);
  for (const Gap &gap : gaps)
    if (llvm::any_of(gap.prefixes, [&](StringRef prefix) { return name.starts_with(prefix); }))
      return gap.reason;
  return "it is newer than this version of Tenon";
}

void printOperatorTables(llvm::raw_ostream &stream) {
  constexpr StringRef fidelities[] = {"", "exact", "one step"};
  for (const Family *family : families) {
    printTableHeading(stream, family->title, {"Operator", "8 bits", "Limits"});
    for (const Operator &row : family->operators)
      printTableRow(stream, {row.name, fidelities[row.fidelity], row.limits});
  }
  llvm::MapVector<StringRef, SmallVector<StringRef>> missing;
  for (stored::BuiltinOperator code : stored::EnumValuesBuiltinOperator())
    if (!findOperator(code))
      missing[explainGap(code)].push_back(stored::EnumNameBuiltinOperator(code));
  printTableHeading(stream, "Not supported", {"Operators", "Reason"});
  for (auto &[reason, names] : missing)
    printTableRow(stream, {llvm::join(names, ", "), reason});
}

} // namespace tenon::tflite
