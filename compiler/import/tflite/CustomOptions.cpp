// Verifies a custom operator's options before it reads them.
#include "compiler/import/tflite/CustomOptions.h"

#include "llvm/Support/Endian.h"

#include <cfloat>
#include <flatbuffers/flexbuffers.h>

namespace tenon::tflite {

static ArrayRef<uint8_t> getBytes(const Invocation &node) {
  const auto *options = node.getStored().custom_options();
  return options ? ArrayRef(options->data(), options->size()) : ArrayRef<uint8_t>();
}

std::vector<uint8_t> copyIfMap(ArrayRef<uint8_t> options) {
  std::vector<uint8_t> copy(options);
  // The verifier does not see to it that each key has an end.
  copy.push_back(0);
  // With this record it visits a value once, however many others share it.
  std::vector<uint8_t> visited;
  if (!flexbuffers::VerifyBuffer(copy.data(), options.size(), &visited) ||
      !flexbuffers::GetRoot(copy.data(), options.size()).IsMap())
    copy.clear();
  return copy;
}

NamedOptions::NamedOptions(GraphBuilder &graph, const Invocation &node)
    : graph(graph), bytes(copyIfMap(getBytes(node))), size(getBytes(node).size()) {
  if (bytes.empty())
    graph.fail("its options are missing or damaged; they must be a FlexBuffers map");
}

double NamedOptions::getNumber(const char *name, std::optional<double> fallback) {
  if (bytes.empty())
    return 1;
  flexbuffers::Reference value = flexbuffers::GetRoot(bytes.data(), size).AsMap()[name];
  if (value.IsNull() && !fallback)
    graph.fail("the option \"{0}\" is missing", name);
  else if (value.IsNull())
    return *fallback;
  else if (value.IsBool())
    return value.AsBool();
  else if (value.IsNumeric() && std::abs(value.AsDouble()) <= FLT_MAX)
    return value.AsDouble();
  else
    graph.fail("the option \"{0}\" must be a finite number", name);
  return 1;
}

int64_t NamedOptions::getCount(const char *name, int64_t least, std::optional<double> fallback) {
  double count = getNumber(name, fallback);
  if (count >= double(least) && count <= INT32_MAX)
    return int64_t(count);
  graph.fail("the option \"{0}\" is {1:0}, but must be from {2} to 2^31 - 1", name, count, least);
  return least;
}

float NamedOptions::getFloat(const char *name, std::optional<double> fallback) {
  return float(getNumber(name, fallback));
}

SmallVector<int64_t> readFields(GraphBuilder &graph, const Invocation &node, size_t count) {
  ArrayRef<uint8_t> bytes = getBytes(node);
  SmallVector<int64_t> fields(count, 1);
  if (bytes.size() < count * sizeof(int32_t))
    graph.fail("its options have {0} bytes, but need {1}", bytes.size(), count * sizeof(int32_t));
  else
    for (auto [position, field] : llvm::enumerate(fields))
      field = int32_t(llvm::support::endian::read32le(&bytes[position * sizeof(int32_t)]));
  return fields;
}

} // namespace tenon::tflite
