// Lists a model's state dict, and passes on to its checkpoints what their parameters do not tell.
#include "compiler/driver/StateDict.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/driver/Safetensors.h"
#include "compiler/import/FileKinds.h"
#include "compiler/import/torch/Archive.h"
#include "compiler/reference/Elements.h"

#include "llvm/Support/FileSystem.h"

#include <set>

namespace tenon {
namespace {

/// The tensors that are not trained go along in the object and in each checkpoint, if they take no
/// more bytes than those that are. A frozen backbone does not, and a table of positions does.
constexpr int64_t leastCarriedBytes = 64 << 10, mostCarriedBytes = 16 << 20;

FuncOp getFunction(mlir::BlockArgument state) {
  return cast<FuncOp>(state.getOwner()->getParentOp());
}

mlir::ElementsAttr getFirstValue(mlir::BlockArgument state) {
  return getFunction(state).getArgAttrOfType<mlir::ElementsAttr>(state.getArgNumber(),
                                                                 initialAttribute);
}

llvm::Expected<StateDict> listArchive(const std::shared_ptr<llvm::MemoryBuffer> &file,
                                      StringRef signature) {
  llvm::Expected<torch::Archive> archive = torch::Archive::read(file, signature);
  if (!archive)
    return makeError("{0}: {1}", file->getBufferIdentifier(), llvm::toString(archive.takeError()));
  StateDict dict;
  for (const torch::Port &port : archive->program.inputs)
    if (port.isInStateDict()) {
      const torch::StoredTensor &stored = archive->tensors.at(port.target);
      dict.firstNames[port.target.str()] = stored.firstName;
      dict.tensors[stored.firstName.str()] = stored.tensor;
    }
  return dict;
}

StateDict listModule(ModuleOp module) {
  StateDict dict;
  // An importer that knows all the names says so, by tying the first ones to themselves.
  bool hasAllNames = false;
  if (auto ties = module->getAttrOfType<mlir::DictionaryAttr>(tiesAttribute))
    for (mlir::NamedAttribute tie : ties) {
      dict.firstNames[tie.getName().str()] = cast<mlir::StringAttr>(tie.getValue()).str();
      hasAllNames |= tie.getName() == tie.getValue();
    }
  for (const auto &[name, holders] : findHolders(module)) {
    std::optional<HostTensor> tensor = holders.get();
    if (!tensor)
      continue;
    ElementType type = getRealType(tensor->getElementType());
    if (hasAllNames ? dict.firstNames.contains(name) : holders.isBuffer() || isFloat(type)) {
      dict.firstNames[name] = name;
      dict.tensors[name] = *tensor;
    }
  }
  return dict;
}

} // namespace

llvm::Expected<StateDict> StateDict::of(ModuleOp module, StringRef path, StringRef signature) {
  // A pipe cannot be read again.
  if (!llvm::sys::fs::is_regular_file(path))
    return listModule(module);
  auto file = openFile(path, FileRole::Model);
  if (!file)
    return file.takeError();
  if (torch::Archive::is((*file)->getBuffer()))
    return listArchive(std::move(*file), signature);
  return listModule(module);
}

const std::string &StateDict::resolve(const std::string &name) const {
  auto found = firstNames.find(name);
  return found == firstNames.end() ? name : found->second;
}

std::vector<std::string> StateDict::listLacking() const {
  std::vector<std::string> names;
  for (const auto &[name, first] : firstNames)
    if (!tensors.contains(first))
      names.push_back(name);
  return names;
}

llvm::Error StateDict::write(llvm::raw_ostream &stream) const {
  // The transformers library asks which framework a file is for.
  Safetensors file{.metadata = {{"format", "pt"}}};
  for (const auto &[name, first] : firstNames)
    if (auto found = tensors.find(first); found != tensors.end())
      file.tensors[name] = found->second;
  return file.write(stream);
}

void StateDict::record(ModuleOp module, ArrayRef<std::string> trained, bool isFirmware) const {
  std::set<std::string> saved;
  int64_t savedBytes = 0, otherBytes = 0;
  llvm::StringSet<> targets(llvm::from_range, trained);
  for (const auto &[name, holders] : findHolders(module))
    if (holders.isBuffer() || (holders.states.empty() && targets.contains(name)))
      saved.insert(name);
  if (saved.empty() || llvm::equal(saved, llvm::make_first_range(firstNames)))
    return;
  Safetensors file{.metadata = firstNames};
  for (const auto &[name, tensor] : tensors) {
    (saved.contains(name) ? savedBytes : otherBytes) += std::ssize(tensor.getBytes());
    if (!saved.contains(name) && tensor.getElementType() != ElementType::Complex128)
      file.tensors[name] = tensor;
  }
  if (otherBytes > std::clamp(savedBytes, isFirmware ? 0 : leastCarriedBytes, mostCarriedBytes))
    file.tensors.clear();
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  // Names that the format cannot hold are no obstacle to training.
  if (llvm::errorToBool(file.write(stream)))
    return;
  ArrayRef elements(reinterpret_cast<const int8_t *>(bytes.data()), bytes.size());
  module->setAttr(stateDictAttribute, mlir::DenseI8ArrayAttr::get(module.getContext(), elements));
}

llvm::Error StateDict::addRecorded(StringRef bytes, const std::shared_ptr<const void> &owner) {
  llvm::Expected<Safetensors> file = Safetensors::read(bytes, owner);
  if (!file)
    return file.takeError();
  firstNames.merge(file->metadata);
  tensors.merge(file->tensors);
  return llvm::Error::success();
}

TensorType Holders::getType() const {
  return states.empty() ? ConstantOp(constants[0]).getType() : typeOf(states[0]);
}

bool Holders::isBuffer() const { return !states.empty() && getFirstValue(states[0]); }

bool Holders::isParameterOrBuffer() const {
  return states.empty() ? !ConstantOp(constants[0]).getStatistic() &&
                              isFloat(getRealType(getType().getElementType()))
                        : isBuffer();
}

std::optional<HostTensor> Holders::get() const {
  if (states.empty())
    return getTensor(constants[0]);
  return isBuffer() ? std::optional(getTensor(getFirstValue(states[0]), getType())) : std::nullopt;
}

void Holders::set(const HostTensor &tensor) const {
  // Copies of a weight are known by their sharing one attribute.
  std::map<ElementType, mlir::ElementsAttr> values;
  auto valueFor = [&](Value holder) {
    mlir::ElementsAttr &value = values[elementTypeOf(holder)];
    if (!value)
      value = createElements(holder.getContext(), convertTensor(tensor, elementTypeOf(holder)));
    return value;
  };
  for (ConstantOp constant : constants)
    constant.setValueAttr(valueFor(constant));
  for (mlir::BlockArgument state : states)
    getFunction(state).setArgAttr(state.getArgNumber(), initialAttribute, valueFor(state));
}

std::map<std::string, Holders> findHolders(ModuleOp module) {
  std::map<std::string, Holders> found;
  for (Role role : {Role::Model, Role::Evaluate})
    if (FuncOp function = findFunction(module, role))
      for (unsigned position : llvm::seq(function.getNumResults()))
        if (mlir::BlockArgument state = getStateOf(function, position))
          found[getArgumentName(function, state.getArgNumber())].states.push_back(state);
  module.walk([&](ConstantOp constant) {
    if (std::optional<StringRef> name = constant.getWeight())
      found[name->str()].constants.push_back(constant);
  });
  for (Holders &holders : llvm::make_second_range(found)) {
    // A statistic that was only a copy of the weight has not been trained with it.
    auto isStatistic = [](ConstantOp weight) { return weight.getStatistic(); };
    if (!llvm::all_of(holders.constants, isStatistic))
      llvm::erase_if(holders.constants, isStatistic);
    // Two subgraphs may each have a weight of one name.
    llvm::erase_if(holders.constants, [type = holders.getType()](ConstantOp weight) {
      return shapeOf(weight) != type.getShape() ||
             !canConvert(type.getElementType(), elementTypeOf(weight));
    });
  }
  return found;
}

HostTensor convertTensor(const HostTensor &tensor, ElementType type) {
  if (tensor.getElementType() == type)
    return tensor;
  HostTensor converted(type, tensor.getShape());
  std::array<double, 1024> buffer;
  int64_t count = tensor.getElementCount();
  for (int64_t start = 0; start < count; start += std::ssize(buffer)) {
    auto part = llvm::MutableArrayRef<double>(buffer).take_front(count - start);
    reference::load<double>(tensor, start, part);
    reference::store<double>(converted, start, part);
  }
  return converted;
}

std::string listNames(ArrayRef<std::string> names) {
  constexpr size_t maxListed = 8;
  std::string text = '"' + llvm::join(names.take_front(maxListed), "\", \"") + '"';
  return names.size() > maxListed
             ? text + " and " + std::to_string(names.size() - maxListed) + " more"
             : text;
}

} // namespace tenon
