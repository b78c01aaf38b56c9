// Replaces a model's weights by those of a checkpoint, which the runtime's reader takes apart.
#include "compiler/driver/Checkpoint.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/import/FileKinds.h"
#include "compiler/import/Suggest.h"

#include "runtime/grad/CheckpointFormat.h"
#include "llvm/Support/CRC.h"

#include <set>

namespace tenon {
namespace {

using runtime::CheckpointFile;
using runtime::StoredParameter;

llvm::Expected<std::vector<StoredParameter>> listParameters(const CheckpointFile &file,
                                                            llvm::MemoryBufferRef buffer) {
  if (file.fault == CheckpointFile::OtherKind)
    return llvm::createStringError(
        explainWrongKind(buffer, FileRole::Checkpoint)
            .value_or("this is not a checkpoint; write one with the training library"));
  if (file.fault == CheckpointFile::Newer)
    return makeError("the checkpoint has version {0}, and this Tenon reads version {1}",
                     file.version, runtime::checkpointVersion);
  std::vector<StoredParameter> parameters;
  bool isSound = !file.fault;
  for (int32_t index = 0; isSound && index < file.count; ++index)
    isSound = file.read(index, parameters.emplace_back());
  if (!isSound)
    return makeError("the checkpoint is damaged or cut short");
  return parameters;
}

llvm::Expected<std::string> chooseScope(ArrayRef<StoredParameter> parameters, StringRef preferred) {
  std::set<std::string> scopes;
  for (const StoredParameter &parameter : parameters)
    scopes.insert(parameter.scope);
  scopes.erase("");
  if (scopes.empty())
    return makeError("the checkpoint has no parameter that belongs to a model");
  if (scopes.size() > 1 && !scopes.contains(preferred.str()))
    return makeError("the checkpoint has the parameters of {0}; choose a model with --name",
                     llvm::join(scopes, ", "));
  return scopes.size() > 1 ? preferred.str() : *scopes.begin();
}

llvm::Error replaceWeight(ConstantOp weight, const StoredParameter &parameter,
                          const CheckpointFile &file) {
  TensorType type = weight.getType();
  ArrayRef<int64_t> shape(parameter.shape, parameter.rank);
  if (parameter.type != getName(type.getElementType()) ||
      ShapeRef(toShape(shape)) != type.getShape())
    return makeError("\"{0}\" is {1}{2} here but {3} in the model", parameter.name, parameter.type,
                     toString(toShape(shape)), type.str());
  const char *data = file.find(parameter.value);
  StringRef bytes(data, data ? parameter.value.size : 0);
  if (bytes.size() != getTensor(weight).getBytes().size() ||
      llvm::crc32(llvm::arrayRefFromStringRef(bytes)) != parameter.value.crc32)
    return makeError("the values of \"{0}\" are damaged or cut short", parameter.name);
  mlir::OpBuilder builder(weight);
  ConstantOp trained = createConstant(
      builder, weight.getLoc(),
      HostTensor::from(type.getElementType(), shape, ArrayRef(bytes.data(), bytes.size())));
  weight.setValueAttr(trained.getValue());
  trained.erase();
  return llvm::Error::success();
}

llvm::Error bake(ModuleOp module, llvm::MemoryBufferRef buffer, StringRef preferredScope) {
  CheckpointFile file({buffer.getBufferStart(), buffer.getBufferSize()});
  llvm::Expected<std::vector<StoredParameter>> parameters = listParameters(file, buffer);
  if (!parameters)
    return parameters.takeError();
  llvm::Expected<std::string> scope = chooseScope(*parameters, preferredScope);
  if (!scope)
    return scope.takeError();
  std::map<StringRef, SmallVector<ConstantOp, 1>> weights;
  module.walk([&](ConstantOp constant) {
    if (std::optional<StringRef> name = constant.getWeight())
      weights[*name].push_back(constant);
  });
  for (const StoredParameter &parameter : *parameters) {
    if (parameter.scope != *scope)
      continue;
    std::string name = parameter.name;
    auto found = weights.find(name);
    if (found == weights.end())
      return makeError("the model uses no weight \"{0}\"{1}", name,
                       suggest(name, llvm::to_vector(llvm::make_first_range(weights)),
                               "; compile the model that was trained"));
    // A statistic that was only a copy of the weight has not been trained with it.
    auto isStatistic = [](ConstantOp weight) { return weight.getStatistic(); };
    if (!llvm::all_of(found->second, isStatistic))
      llvm::erase_if(found->second, isStatistic);
    for (ConstantOp weight : found->second)
      if (llvm::Error error = replaceWeight(weight, parameter, file))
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
