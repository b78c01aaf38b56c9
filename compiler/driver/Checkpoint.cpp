// Reads the file of schemas/checkpoint.fbs, trusting none of it, and replaces constants.
#include "compiler/driver/Checkpoint.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/import/FileKinds.h"
#include "compiler/import/Suggest.h"

#include "schemas/checkpoint_generated.h"
#include "llvm/Support/CRC.h"

#include <cstring>
#include <set>

namespace tenon {
namespace {

constexpr uint32_t supportedVersion = 1;
constexpr uint64_t dataAlignment = 64;

struct Contents {
  const checkpoint::Checkpoint *root;
  StringRef data;
};

llvm::Expected<Contents> parse(llvm::MemoryBufferRef buffer) {
  StringRef file = buffer.getBuffer();
  constexpr size_t prefixSize = sizeof(flatbuffers::uoffset_t);
  if (file.size() < 3 * prefixSize ||
      file.substr(2 * prefixSize, 4) != checkpoint::CheckpointIdentifier())
    return llvm::createStringError(
        explainWrongKind(buffer, FileRole::Checkpoint)
            .value_or("this is not a checkpoint; write one with the training library"));
  uint64_t size = prefixSize + uint64_t(flatbuffers::GetPrefixedSize(file.bytes_begin()));
  auto isSound = [&] {
    flatbuffers::Verifier verifier(file.bytes_begin(), size);
    return checkpoint::VerifySizePrefixedCheckpointBuffer(verifier);
  };
  if (size > file.size() || size >= FLATBUFFERS_MAX_BUFFER_SIZE || !isSound())
    return makeError("the checkpoint is damaged or cut short");
  const checkpoint::Checkpoint *root = checkpoint::GetSizePrefixedCheckpoint(file.data());
  if (root->version() != supportedVersion)
    return makeError("the checkpoint has version {0}, and this Tenon reads version {1}",
                     root->version(), supportedVersion);
  return Contents{root, file.substr(llvm::alignTo(size, dataAlignment))};
}

llvm::Expected<std::string> chooseScope(const checkpoint::Checkpoint &root, StringRef preferred) {
  std::set<std::string> scopes;
  for (const checkpoint::Parameter *parameter : *root.parameters())
    scopes.insert(parameter->scope()->str());
  scopes.erase("");
  if (scopes.empty())
    return makeError("the checkpoint has no parameter that belongs to a model");
  if (scopes.size() > 1 && !scopes.contains(preferred.str()))
    return makeError("the checkpoint has the parameters of {0}; choose a model with --name",
                     llvm::join(scopes, ", "));
  return scopes.size() > 1 ? preferred.str() : *scopes.begin();
}

llvm::Error replaceWeight(ConstantOp weight, const checkpoint::Parameter &parameter,
                          StringRef data) {
  TensorType type = weight.getType();
  // The verifier lets a list of 64-bit numbers be aligned to only 32.
  SmallVector<int64_t> shape(parameter.shape()->size());
  std::memcpy(shape.data(), parameter.shape()->Data(), shape.size_in_bytes());
  if (parameter.type()->str() != getName(type.getElementType()) ||
      ShapeRef(toShape(shape)) != type.getShape())
    return makeError("\"{0}\" is {1}{2} here but {3} in the model", parameter.name()->str(),
                     parameter.type()->str(), toString(toShape(shape)), type.str());
  StringRef bytes = data.substr(parameter.value()->offset(), parameter.value()->size());
  if (bytes.size() != getTensor(weight).getBytes().size() ||
      llvm::crc32(llvm::arrayRefFromStringRef(bytes)) != parameter.value()->crc32())
    return makeError("the values of \"{0}\" are damaged or cut short", parameter.name()->str());
  mlir::OpBuilder builder(weight);
  ConstantOp trained = createConstant(
      builder, weight.getLoc(),
      HostTensor::from(type.getElementType(), shape, ArrayRef(bytes.data(), bytes.size())));
  weight.setValueAttr(trained.getValue());
  trained.erase();
  return llvm::Error::success();
}

llvm::Error bake(ModuleOp module, llvm::MemoryBufferRef file, StringRef preferredScope) {
  llvm::Expected<Contents> contents = parse(file);
  if (!contents)
    return contents.takeError();
  llvm::Expected<std::string> scope = chooseScope(*contents->root, preferredScope);
  if (!scope)
    return scope.takeError();
  std::map<StringRef, SmallVector<ConstantOp, 1>> weights;
  module.walk([&](ConstantOp constant) {
    if (std::optional<StringRef> name = constant.getWeight())
      weights[*name].push_back(constant);
  });
  for (const checkpoint::Parameter *parameter : *contents->root->parameters()) {
    if (parameter->scope()->str() != *scope)
      continue;
    std::string name = parameter->name()->str();
    auto found = weights.find(name);
    if (found == weights.end())
      return makeError("the model uses no weight \"{0}\"{1}", name,
                       suggest(name, llvm::to_vector(llvm::make_first_range(weights)),
                               "; compile the model that was trained"));
    for (ConstantOp weight : found->second)
      if (llvm::Error error = replaceWeight(weight, *parameter, contents->data))
        return error;
  }
  return llvm::Error::success();
}

} // namespace

llvm::Error bakeCheckpoint(ModuleOp module, StringRef path, StringRef scope) {
  auto file = openFile(path, FileRole::Checkpoint);
  if (!file)
    return file.takeError();
  if (llvm::Error error = bake(module, **file, scope))
    return makeError("{0}: {1}", path, llvm::toString(std::move(error)));
  return llvm::Error::success();
}

} // namespace tenon
