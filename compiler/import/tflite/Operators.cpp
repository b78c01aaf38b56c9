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
    {"custom and Flex operators are not part of the format; define them with --operators FILE, "
     "convert the model with builtin operators only, or cut it before them with --output-tensor",
     {"CUSTOM"}},
    {whyNotRandom, {"MULTINOMIAL", "RANDOM_", "STABLEHLO_RNG_"}},
    {"text and hash tables must be processed outside the model",
     {"HASHTABLE", "LSH_PROJECTION", "SKIP_GRAM"}},
    {"sparse operands are not implemented; use GATHER and SEGMENT_SUM",
     {"EMBEDDING_LOOKUP_SPARSE"}},
    {"StableHLO is not implemented; convert the model to TFLite's own operators",
     {"REDUCE_WINDOW", "STABLEHLO_"}},
    {"LiteRT has no kernel for it either",
     {"CALL", "CONCAT_EMBEDDINGS", "DELEGATE", "PLACEHOLDER_"}},
};

} // namespace

const Operator *findOperator(stored::BuiltinOperator code) {
  static const llvm::StringMap<const Operator *> rows = [] {
    llvm::StringMap<const Operator *> rows;
    for (const Family *family : families)
      for (const Operator &row : family->operators)
        rows[row.name] = &row;
    return rows;
  }();
  return rows.lookup(stored::EnumNameBuiltinOperator(code));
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
