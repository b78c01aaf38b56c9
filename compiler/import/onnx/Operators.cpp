// Looks operators up in the families' tables, and knows why the missing ones are missing.
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

const Family *const defaultFamilies[] = {
#define FAMILY(name) &name##Family,
#include "compiler/import/onnx/Families.def"
};

struct Gap {
  StringRef reason;
  std::vector<StringRef> operators;
};

const Gap gaps[] = {
    {"text and encoded images must be processed outside the model",
     {"ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}},
};

const Gap microsoftGaps[] = {
    {"this form of packed weights is not implemented; quantize the model to MatMulNBits, or "
     "compile its floats with `--quantize`",
     {"GatherPacked", "MatMulFpQ4", "QMoE"}},
    {"a search for tokens belongs in the caller; compile the decoder alone, with `--state`",
     {"BeamSearch", "BifurcationDetector", "GreedySearch", "NGramRepeatBlock", "Sampling",
      "WhisperBeamSearch"}},
    {"text and sparse tensors must be processed outside the model",
     {"SparseToDenseMatMul", "Tokenizer"}},
    {"it is not implemented; export the model with standard operators in its place",
     {"AttnLSTM", "ConvTransposeWithDynamicPads", "DynamicTimeWarping", "MaxpoolWithMask",
      "MurmurHash3", "NGramHashMapping", "SampleOp", "SparseAttention", "VarlenCausalConvWithState",
      "VarlenNGramHashMapping", "WordConvEmbedding"}},
};

using Rows = SmallVector<const Operator *, 1>;

struct Domain {
  Domain(StringRef name, ArrayRef<const Family *> families) : name(name), families(families) {
    for (const Family *family : families)
      for (const Operator &row : family->operators)
        rowsByName[row.name].push_back(&row);
  }

  StringRef name;
  ArrayRef<const Family *> families;
  llvm::StringMap<Rows> rowsByName;
};

ArrayRef<Domain> getDomains() {
  static const Family *const previews = &flexAttentionFamily, *const training = &optimizerFamily;
  static const Domain domains[] = {{"", defaultFamilies},
                                   {"ai.onnx.preview", previews},
                                   {"ai.onnx.preview.training", training},
                                   {"com.microsoft", getMicrosoftFamilies()},
                                   {"ai.onnx.ml", getMlFamilies()}};
  return domains;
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

llvm::Expected<const Operator *> findOperator(StringRef domainName, StringRef name, int64_t opset) {
  constexpr StringRef cure = "; define it with --operators FILE";
  const Domain *domain = llvm::find_if(getDomains(), [&](const Domain &candidate) {
    return candidate.name == normalizeDomain(domainName);
  });
  if (domainName == "com.microsoft.nchwc")
    return makeError(
        "ONNX Runtime has laid this model out for one CPU, in a way that the file does "
        "not state; use the original, or save it with ORT_ENABLE_EXTENDED");
  if (domain == getDomains().end())
    return makeError("operators of the domain \"{0}\" are not supported{1}", domainName, cure);
  auto refuse = [&](const Twine &reason) {
    return makeError("not supported in opset {0}: {1}", opset, reason.str());
  };
  if (auto found = domain->rowsByName.find(name); found != domain->rowsByName.end()) {
    for (const Operator *row : found->second)
      if (row->opsets.contains(opset))
        return row;
    return refuse("it needs opset " + getOpsets(found->second).str());
  }
  for (const Gap &gap : gaps)
    if (llvm::is_contained(gap.operators, name))
      return refuse(gap.reason);
  for (const Gap &gap : microsoftGaps)
    if (domain->name == "com.microsoft" && llvm::is_contained(gap.operators, name))
      return makeError("not supported: {0}", gap.reason);
  if (domain->name.empty())
    return refuse("ONNX has no such operator" + cure);
  return makeError("this operator of the domain \"{0}\" is not supported{1}", domainName, cure);
}

static bool belongsTo(const Operator &row, ArrayRef<const Family *> families) {
  return llvm::any_of(families, [&](const Family *family) {
    return &row >= family->operators.begin() && &row < family->operators.end();
  });
}

bool keepsPrecision(const Operator &row) {
  return !row.name.contains("Cast") &&
         belongsTo(row, {&elementwiseFamily, &activationFamily, &reductionFamily});
}

bool movesElements(const Operator &row) {
  if (llvm::is_contained({"OptionalHasElement", "SequenceLength", "SequenceMap"}, row.name))
    return false;
  return row.name == "Dropout" ||
         belongsTo(row, {&viewFamily, &joinFamily, &indexingFamily, &sequenceFamily});
}

void printOperatorTables(llvm::raw_ostream &stream) {
  for (const Domain &domain : getDomains())
    for (const Family *family : domain.families) {
      std::string prefix = domain.name.empty() ? "" : domain.name.str() + ": ";
      printTableHeading(stream, prefix + family->title.str(), {"Operator", "Opsets", "Limits"});
      for (const Operator &row : family->operators)
        if (Rows rows = domain.rowsByName.lookup(row.name); &row == rows.back())
          printTableRow(stream, {row.name, getOpsets(rows).str(), row.limits});
    }
  printTableHeading(stream, "com.microsoft: Not supported", {"Operators", "Reason"});
  for (const Gap &gap : microsoftGaps)
    printTableRow(stream, {llvm::join(gap.operators, ", "), gap.reason});
  printTableHeading(stream, "Not supported", {"Operators", "Reason"});
  for (const Gap &gap : gaps)
    printTableRow(stream, {llvm::join(gap.operators, ", "), gap.reason});
}

} // namespace tenon::onnx
