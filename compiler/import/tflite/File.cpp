// What the FlatBuffers verifier cannot know: which numbers are indices, and where buffers lie.
#include "compiler/import/tflite/File.h"

#include "compiler/dialect/Limits.h"

namespace tenon::tflite {
namespace {

constexpr uint32_t schemaVersion = 3;

bool liesAfterFlatBuffer(const stored::Buffer &buffer) { return buffer.offset() > 1; }

/// Of the names and lists that the importer copies. Any number of tables may share one.
int64_t countUnpackedBytes(const stored::Model &model) {
  int64_t characters = 0, numbers = 0;
  for (const stored::SubGraph *subgraph : listOf(model.subgraphs())) {
    numbers += sizeOf(subgraph->inputs()) + sizeOf(subgraph->outputs());
    for (const stored::Tensor *tensor : listOf(subgraph->tensors())) {
      characters += sizeOf(tensor->name());
      numbers += sizeOf(tensor->shape()) + sizeOf(tensor->shape_signature());
    }
    for (const stored::Operator *op : listOf(subgraph->operators()))
      numbers += sizeOf(op->inputs()) + sizeOf(op->outputs());
  }
  return characters + numbers * int64_t(sizeof(int64_t));
}

} // namespace

llvm::Expected<File> File::open(std::shared_ptr<llvm::MemoryBuffer> contents) {
  // The FlatBuffer is below 2 GiB even if the buffers after it are not.
  size_t size = std::min<size_t>(contents->getBufferSize(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  constexpr flatbuffers::uoffset_t maxDepth = 64;
  // A table takes four bytes at least, so only a file that shares its tables can have more.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(contents->getBufferStart()),
                                 size, maxDepth, flatbuffers::uoffset_t(size / 4));
  if (!stored::VerifyModelBuffer(verifier))
    return makeError("this TFLite model is truncated or damaged");
  File file(std::move(contents));
  if (uint32_t version = file.getModel().version(); version != schemaVersion)
    return makeError("this TFLite model has schema version {0}; convert it again, to version {1}",
                     version, schemaVersion);
  if (std::string fault = file.findFault(); !fault.empty())
    return makeError("this TFLite model is damaged: {0}", fault);
  return file;
}

std::string File::findFault() const {
  const stored::Model &model = getModel();
  if (getSubgraphCount() == 0)
    return "it has no subgraph";
  uint64_t size = contents->getBufferSize();
  if (countUnpackedBytes(model) > getMaxUnpackedBytes(int64_t(size)))
    return "it uses the same long names or lists over and over";
  for (auto [index, buffer] : llvm::enumerate(listOf(model.buffers())))
    if (liesAfterFlatBuffer(*buffer) &&
        (buffer->offset() > size || buffer->size() > size - buffer->offset()))
      return llvm::formatv("buffer {0} has {1} bytes at {2}, but the file ends at {3}", index,
                           buffer->size(), buffer->offset(), size);

  std::string fault;
  auto check = [&](const Twine &owner, StringRef kind, ArrayRef<int64_t> indices, int64_t count,
                   int64_t lowest = 0) {
    for (int64_t index : indices)
      if ((index < lowest || index >= count) && fault.empty())
        fault = (owner + " refers to " + kind + " " + Twine(index) + ", but there are only " +
                 Twine(count))
                    .str();
  };
  for (auto [number, subgraph] : llvm::enumerate(listOf(model.subgraphs()))) {
    std::string place = "subgraph " + std::to_string(number);
    int64_t tensorCount = sizeOf(subgraph->tensors());
    check("an input of " + place, "tensor", listOf(subgraph->inputs()), tensorCount);
    check("an output of " + place, "tensor", listOf(subgraph->outputs()), tensorCount);
    // Buffer 0 means "none", even in a file that has no buffers.
    for (auto [index, tensor] : llvm::enumerate(listOf(subgraph->tensors())))
      if (tensor->buffer() != 0)
        check("tensor " + Twine(index) + " of " + place, "buffer", tensor->buffer(),
              sizeOf(model.buffers()));
    for (auto [index, op] : llvm::enumerate(listOf(subgraph->operators()))) {
      std::string owner = "operator " + std::to_string(index) + " of " + place;
      check(owner, "operator code", op->opcode_index(), sizeOf(model.operator_codes()));
      check(owner, "tensor", listOf(op->inputs()), tensorCount, noTensor);
      check(owner, "tensor", listOf(op->outputs()), tensorCount);
      check(owner, "subgraph", getCallees(*op), getSubgraphCount());
    }
  }
  for (auto [index, signature] : llvm::enumerate(listOf(model.signature_defs()))) {
    std::string owner = "signature " + std::to_string(index);
    check(owner, "subgraph", signature->subgraph_index(), getSubgraphCount());
    if (!fault.empty())
      break;
    for (const auto *ports : {signature->inputs(), signature->outputs()})
      for (const stored::TensorMap *port : listOf(ports))
        check(owner, "tensor", port->tensor_index(),
              sizeOf(getSubgraph(signature->subgraph_index()).tensors()));
  }
  return fault;
}

StringRef File::getBytes(const stored::Tensor &tensor) const {
  if (tensor.buffer() == 0)
    return {};
  const stored::Buffer &buffer = *getModel().buffers()->Get(tensor.buffer());
  if (liesAfterFlatBuffer(buffer))
    return contents->getBuffer().substr(buffer.offset(), buffer.size());
  if (!buffer.data())
    return {};
  return {reinterpret_cast<const char *>(buffer.data()->data()), buffer.data()->size()};
}

stored::BuiltinOperator File::getCode(const stored::Operator &op) const {
  const stored::OperatorCode &code = *getModel().operator_codes()->Get(op.opcode_index());
  return std::max(code.builtin_code(), stored::BuiltinOperator(code.deprecated_builtin_code()));
}

std::string File::getName(const stored::Operator &op) const {
  stored::BuiltinOperator code = getCode(op);
  if (code == stored::BuiltinOperator::CUSTOM)
    return textOf(getModel().operator_codes()->Get(op.opcode_index())->custom_code()).str();
  std::string name = stored::EnumNameBuiltinOperator(code);
  return name.empty() ? "builtin " + std::to_string(int32_t(code)) : name;
}

SmallVector<int64_t> File::getCallees(const stored::Operator &op) {
  if (const auto *options = op.builtin_options_as_IfOptions())
    return {options->then_subgraph_index(), options->else_subgraph_index()};
  if (const auto *options = op.builtin_options_as_WhileOptions())
    return {options->cond_subgraph_index(), options->body_subgraph_index()};
  if (const auto *options = op.builtin_options_as_CallOnceOptions())
    return {options->init_subgraph_index()};
  if (const auto *options = op.builtin_options_2_as_StableHLOCompositeOptions())
    return {options->decomposition_subgraph_index()};
  return {};
}

} // namespace tenon::tflite
