// The target for TFLite models.
#include "test/fuzz/readers/Trees.h"

#include "schemas/tflite_generated.h"

namespace tenon::fuzz {
namespace {

namespace json = llvm::json;

/// Calls `visit` on each object in the list `key` of `table`.
void forEach(json::Value &table, llvm::StringRef key,
             llvm::function_ref<void(json::Value &)> visit) {
  if (json::Array *list = table.getAsObject()->getArray(key))
    for (json::Value &element : *list)
      if (element.getAsObject())
        visit(element);
}

/// Buffers are lists of 32-bit words in the tree, as most that steer an operator hold those. They
/// follow the shapes of their tensors, which could otherwise never change.
class TfliteFormat : public FlatFormat {
public:
  TfliteFormat()
      : FlatFormat("tflite.fbs", /*hasSizePrefix=*/false, tflite::stored::VerifyModelBuffer) {}

private:
  std::optional<json::Value> decode(llvm::StringRef file) override {
    std::optional<json::Value> model = FlatFormat::decode(file);
    if (model)
      forEach(*model, "buffers", [](json::Value &buffer) {
        json::Array *bytes = buffer.getAsObject()->getArray("data");
        if (!bytes)
          return;
        std::vector<int32_t> words(llvm::divideCeil(bytes->size(), 4));
        llvm::transform(*bytes, reinterpret_cast<char *>(words.data()),
                        [](json::Value &byte) { return char(*byte.getAsInteger()); });
        *bytes = json::Array(words);
      });
    return model;
  }

  std::optional<std::string> encode(json::Value &model, llvm::StringRef original) override {
    std::map<int64_t, double> sizes;
    forEach(model, "subgraphs", [&](json::Value &subgraph) {
      forEach(subgraph, "tensors", [&](json::Value &tensor) {
        const json::Object &fields = *tensor.getAsObject();
        if (!fields.get("sparsity"))
          sizes[fields.getInteger("buffer").value_or(0)] = countBytes(fields);
      });
    });
    int64_t index = 0;
    forEach(model, "buffers", [&](json::Value &buffer) {
      double size = sizes[index++];
      json::Array *words = buffer.getAsObject()->getArray("data"), bytes;
      if (!words || words->empty())
        return;
      for (size_t at = 0; at < (size > 0 && size < 4096 ? size_t(size) : words->size() * 4); ++at)
        bytes.push_back((*words)[at / 4 % words->size()].getAsInteger().value_or(0) >> at % 4 * 8 &
                        255);
      *words = std::move(bytes);
    });
    return FlatFormat::encode(model, original);
  }

  static double countBytes(const json::Object &tensor) {
    /// By TensorType.
    constexpr double widths[] = {4, 2, 4, 1, 8, 1, 1, 2, 8, 1, 8, 16, 8, 1, 1, 4, 2, 0.5, 2};
    double size = widths[size_t(tensor.getInteger("type").value_or(0)) % std::size(widths)];
    if (const json::Array *shape = tensor.getArray("shape"))
      for (const json::Value &extent : *shape)
        size *= extent.getAsNumber().value_or(1);
    return size;
  }
};

} // namespace

TreeFormat &getFormat(llvm::StringRef) {
  static TfliteFormat format;
  return format;
}

} // namespace tenon::fuzz

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // The options of a custom operator are read only if it is defined.
  constexpr llvm::StringRef operators = R"({"operators": [{
    "name": "Own", "function": "tenon_op_own", "inputs": [{"name": "x"}], "outputs": [{"name": "y"}],
    "attributes": [{"name": "count", "type": "i32", "default": 1},
                   {"name": "mode", "type": "text", "default": ""},
                   {"name": "options", "type": "f32", "shape": ["size"], "default": [0]}]}]})";
  tenon::fuzz::compileModel({data, size}, operators);
  return 0;
}
