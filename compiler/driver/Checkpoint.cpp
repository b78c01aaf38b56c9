// Matches saved tensors with a model's by name. The runtime's code reads and writes checkpoints.
#include "compiler/driver/Checkpoint.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Safetensors.h"
#include "compiler/import/FileKinds.h"
#include "compiler/import/Suggest.h"
#include "compiler/import/onnx/Untrainable.h"

#include "runtime/grad/CheckpointFormat.h"

namespace tenon {
namespace {

using runtime::CheckpointEntry;
using runtime::CheckpointFile;
using runtime::StoredParameter;
using SharedBuffer = std::shared_ptr<llvm::MemoryBuffer>;

/// The parameters, and then the state dicts.
llvm::Expected<std::vector<StoredParameter>> listEntries(const CheckpointFile &file,
                                                         llvm::MemoryBufferRef buffer) {
  if (file.fault == CheckpointFile::OtherKind)
    return llvm::createStringError(
        explainWrongKind(buffer, FileRole::Checkpoint)
            .value_or("this is not a checkpoint or a safetensors file, or it is damaged"));
  if (file.fault == CheckpointFile::Newer)
    return makeError("the checkpoint has version {0}, and this Tenon reads version {1}",
                     file.version, runtime::checkpointVersion);
  std::vector<StoredParameter> entries;
  bool isSound = !file.fault;
  for (int32_t index = 0; isSound && index < file.count + file.stateDictCount; ++index)
    isSound = file.read(index, entries.emplace_back());
  if (!isSound)
    return makeError("the checkpoint is damaged or cut short");
  return entries;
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

llvm::Error readCheckpoint(const SharedBuffer &buffer, StringRef preferredScope,
                           SavedWeights &saved) {
  CheckpointFile file({buffer->getBufferStart(), buffer->getBufferSize()});
  std::vector<StoredParameter> entries;
  std::string scope;
  if (llvm::Error error = listEntries(file, *buffer).moveInto(entries))
    return error;
  if (llvm::Error error =
          chooseScope(ArrayRef(entries).take_front(file.count), preferredScope).moveInto(scope))
    return error;
  runtime::Crc32 checksum;
  uint64_t room = buffer->getBufferSize();
  for (auto [index, stored] : llvm::enumerate(entries)) {
    if (stored.scope != scope)
      continue;
    bool isParameter = index < size_t(file.count);
    // Only the values are needed, and the optimizer's state is twice as much to check.
    stored.master = {};
    stored.momentCount = 0;
    stored.optimizer = "";
    CheckpointEntry entry;
    if (stored.value.size > room || !file.decode(stored, checksum, entry) ||
        (isParameter && !saved.parameters.insert(stored.name).second))
      return isParameter ? makeError("the values of \"{0}\" are damaged or cut short", stored.name)
                         : makeError("the checkpoint is damaged or cut short");
    room -= stored.value.size;
    ArrayRef<int64_t> shape(stored.shape, stored.rank);
    if (!countBytes(ElementType(entry.dtype), shape))
      return makeError("the shape of \"{0}\" is damaged", stored.name);
    if (isParameter)
      saved.dict.tensors[stored.name] = {ElementType(entry.dtype), shape, entry.value.data(),
                                         buffer};
    else if (llvm::Error error =
                 saved.dict.addRecorded({entry.value.data(), entry.value.size()}, buffer))
      return error;
  }
  if (saved.dict.firstNames.empty())
    for (const std::string &name : saved.parameters)
      saved.dict.firstNames[name] = name;
  return llvm::Error::success();
}

llvm::Error readSafetensors(const SharedBuffer &buffer, SavedWeights &saved) {
  llvm::Expected<Safetensors> file = Safetensors::read(buffer->getBuffer(), buffer);
  if (!file)
    return file.takeError();
  for (const std::string &name : llvm::make_first_range(file->tensors))
    saved.dict.firstNames[name] = name;
  saved.dict.tensors = std::move(file->tensors);
  saved.unreadable = std::move(file->unreadable);
  return llvm::Error::success();
}

llvm::Error checkFits(StringRef name, const HostTensor &tensor, ElementType type, ShapeRef shape) {
  Shape given = toShape(tensor.getShape());
  if (ShapeRef(given) == shape && canConvert(tensor.getElementType(), type))
    return llvm::Error::success();
  return makeError("\"{0}\" is {1}{2} here but {3}{4} in the model", name,
                   getName(tensor.getElementType()), toString(given), getName(type),
                   toString(shape));
}

class Baker {
public:
  Baker(const SavedWeights &saved, ModuleOp module, StateDict &model)
      : saved(saved), module(module), model(model), holders(findHolders(module)) {}

  llvm::Expected<std::vector<std::string>> run() {
    for (const auto &[name, type] : saved.unreadable)
      if (has(model.resolve(name)))
        return makeError("\"{0}\" has the type {1}, which Tenon lacks; save it as another", name,
                         type);
    std::map<StringRef, std::vector<std::string>> furtherNames;
    for (const auto &[name, first] : saved.dict.firstNames)
      if (name != first)
        furtherNames[first].push_back(name);

    std::vector<std::string> unused;
    for (const auto &[first, tensor] : saved.dict.tensors) {
      bool isUsed = false;
      furtherNames[first].push_back(first);
      for (const std::string &name : furtherNames[first]) {
        isUsed |= has(model.resolve(name));
        if (llvm::Error error =
                has(model.resolve(name)) ? give(name, tensor) : checkUnchanged(name))
          return error;
      }
      // Only training needs its counters, and the buffers that are not in the state dict.
      if (isUsed || !isFloat(getRealType(tensor.getElementType())) ||
          !saved.dict.firstNames.contains(first))
        continue;
      if (saved.parameters.contains(first))
        return makeError("the model uses no weight \"{0}\"{1}", first,
                         suggest(first, listChoices(), "; compile the model that was trained"));
      unused.push_back(first);
    }
    if (given.empty())
      return explainNoMatch();
    return unused;
  }

private:
  bool has(const std::string &name) const {
    return holders.contains(name) || model.tensors.contains(name);
  }

  SmallVector<StringRef> listChoices() const {
    return llvm::to_vector_of<StringRef>(llvm::make_first_range(holders));
  }

  /// Refuses a name that no longer reaches all that the model had under it, or reaches more.
  llvm::Error checkUnchanged(StringRef name) const {
    auto causes = module->getAttrOfType<mlir::DictionaryAttr>(untrainableAttribute);
    auto cause = causes ? causes.getAs<mlir::StringAttr>(name) : nullptr;
    if (cause && cause.getValue().starts_with(onnx::changedWeightPrefix))
      return makeError("the model has no place for \"{0}\": {1}; save the model with "
                       "torch.export.save(), and compile the .pt2",
                       name, cause.getValue());
    return llvm::Error::success();
  }

  llvm::Error give(const std::string &name, const HostTensor &tensor) {
    const std::string &first = model.resolve(name);
    auto listed = model.tensors.find(first);
    auto held = holders.find(first);
    // With --state-type, the state dict has the wider type.
    bool isListed = listed != model.tensors.end();
    ElementType type =
        isListed ? listed->second.getElementType() : held->second.getType().getElementType();
    if (llvm::Error error = checkFits(name, tensor, type,
                                      isListed ? toShape(listed->second.getShape())
                                               : Shape(held->second.getType().getShape())))
      return error;
    HostTensor value = convertTensor(tensor, type);
    if (auto [earlier, isNew] = given.try_emplace(first, name, value); !isNew)
      return earlier->second.second.getBytes() == value.getBytes()
                 ? llvm::Error::success()
                 : makeError("\"{0}\" and \"{1}\" differ here, but are one tensor in the model",
                             earlier->second.first, name);
    // What a tape has trained are this very file's weights, whatever they once were.
    if (isListed && !saved.parameters.contains(name) &&
        listed->second.getBytes() != value.getBytes())
      if (llvm::Error error = checkUnchanged(name))
        return error;
    if (isListed)
      listed->second = value;
    if (held != holders.end())
      held->second.set(value);
    return llvm::Error::success();
  }

  llvm::Error explainNoMatch() const {
    auto names = llvm::to_vector(llvm::make_first_range(saved.dict.tensors));
    auto wanted = llvm::to_vector(llvm::make_first_range(model.firstNames));
    return makeError("none of its tensors has the name of a weight: it has {0}, and the model {1}",
                     names.empty() ? "none" : listNames(names),
                     wanted.empty() ? "none" : listNames(wanted));
  }

  const SavedWeights &saved;
  ModuleOp module;
  StateDict &model;
  std::map<std::string, Holders> holders;
  /// By the model's first name: the file's name, and the value.
  std::map<std::string, std::pair<std::string, HostTensor>> given;
};

} // namespace

llvm::Expected<SavedWeights> SavedWeights::read(StringRef path, StringRef scope) {
  SharedBuffer buffer;
  if (llvm::Error error = openFile(path, FileRole::Checkpoint).moveInto(buffer))
    return error;
  SavedWeights saved{path.str()};
  if (llvm::Error error = Safetensors::is(buffer->getBuffer())
                              ? readSafetensors(buffer, saved)
                              : readCheckpoint(buffer, scope, saved))
    return makeError("{0}: {1}", path, llvm::toString(std::move(error)));
  return saved;
}

llvm::Expected<std::vector<std::string>> SavedWeights::bakeInto(ModuleOp module,
                                                                StateDict &model) const {
  llvm::Expected<std::vector<std::string>> unused = Baker(*this, module, model).run();
  if (!unused)
    return makeError("{0}: {1}", path, llvm::toString(unused.takeError()));
  return unused;
}

llvm::Error writeCheckpoint(const std::map<std::string, HostTensor> &parameters,
                            const std::string &scope, llvm::raw_ostream &stream) {
  std::vector<CheckpointEntry> entries;
  for (const auto &[name, tensor] : parameters) {
    ArrayRef<int64_t> shape = tensor.getShape();
    if (shape.size() > TENON_MAX_RANK)
      return makeError("\"{0}\" has rank {1}, but a parameter's is at most {2}", name, shape.size(),
                       TENON_MAX_RANK);
    entries.push_back({.scope = scope.c_str(),
                       .name = name.c_str(),
                       .dtype = tenon_dtype(tensor.getElementType()),
                       .shape = {shape.data(), int32_t(shape.size())},
                       .value = {tensor.getData(), tensor.getBytes().size()}});
  }
  runtime::CheckpointImage image(entries, 0, 0);
  if (!image.isPossible())
    return makeError("the parameters' names exceed a checkpoint's 2 GB");
  std::string bytes(image.size(), '\0');
  image.write(bytes.data(), runtime::Crc32());
  stream << bytes;
  return llvm::Error::success();
}

} // namespace tenon
