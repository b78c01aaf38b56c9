// Looks operators up in the families' tables, and knows why the missing ones are missing.
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

const Family *const families[] = {
#define FAMILY(name) &name##Family,
#include "compiler/import/onnx/Families.def"
};

struct Gap {
  StringRef reason;
  std::vector<StringRef> operators;
};

const Gap gaps[] = {
    {"regions whose sizes are data are not implemented", {"MaxRoiPool"}},
    {"block-quantized weights are not implemented", {"DequantizePacked"}},
    {whyNotRandom,
     {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform",
      "RandomUniformLike"}},
    {"text and encoded images must be processed outside the model",
     {"ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}},
};

using Rows = SmallVector<const Operator *, 1>;

const llvm::StringMap<Rows> &getRowsByName() {
  static const llvm::StringMap<Rows> index = [] {
    llvm::StringMap<Rows> index;
    for (const Family *family : families)
      for (const Operator &row : family->operators)
        index[row.name].push_back(&row);
    return index;
  }();
  return index;
}

/// An operator's rows are in order and leave no gaps.
Interval getOpsets(const Rows &rows) {
  return {rows.front()->opsets.first, rows.back()->opsets.last};
}

} // namespace

std::string Interval::str() const {
  return std::to_string(first) + (last == first       ? ""
                                  : last == unbounded ? " or more"
                                                      : " to " + std::to_string(last));
}

llvm::Expected<const Operator *> findOperator(StringRef name, int64_t opset) {
  if (auto found = getRowsByName().find(name); found != getRowsByName().end()) {
    for (const Operator *row : found->second)
      if (row->opsets.contains(opset))
        return row;
    return makeError("it needs opset {0}", getOpsets(found->second).str());
  }
  for (const Gap &gap : gaps)
    if (llvm::is_contained(gap.operators, name))
      return makeError("{0}", gap.reason);
  return makeError("ONNX has no such operator");
}

bool keepsPrecision(const Operator &row) {
  auto hasRow = [&](const Family *family) {
    return &row >= family->operators.begin() && &row < family->operators.end();
  };
  return !row.name.contains("Cast") &&
         llvm::any_of(std::array{&elementwiseFamily, &activationFamily, &reductionFamily}, hasRow);
}

void printOperatorTables(llvm::raw_ostream &stream) {
  for (const Family *family : families) {
    printTableHeading(stream, family->title, {"Operator", "Opsets", "Limits"});
    for (const Operator &row : family->operators)
      if (Rows rows = getRowsByName().lookup(row.name); &row == rows.back())
        printTableRow(stream, {row.name, getOpsets(rows).str(), row.limits});
  }
  printTableHeading(stream, "Not supported", {"Operators", "Reason"});
  for (const Gap &gap : gaps)
    printTableRow(stream, {llvm::join(gap.operators, ", "), gap.reason});
}

} // namespace tenon::onnx
