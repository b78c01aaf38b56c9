// Finds a model's descriptor in a shared library, and loads it.
#include "compiler/harness/Library.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/dialect/Twins.h"
#include "compiler/driver/Compile.h"
#include "compiler/reference/Externs.h"

#include "tenon/abi.h"
#include "tenon/operator.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/TargetParser/Host.h"

#include <dlfcn.h>

namespace tenon {
namespace {

constexpr StringRef descriptorSuffix = "_module";

llvm::Triple getHostTriple() { return llvm::Triple(llvm::sys::getProcessTriple()); }

/// The names of the models that a library exports. Reading them also refuses the truncated and
/// foreign files for which the loader would crash, or say that they do not exist.
llvm::Expected<std::vector<std::string>> findModels(StringRef path) {
  auto file = llvm::object::ObjectFile::createObjectFile(path);
  if (!file)
    return makeError("{0}: this library is damaged ({1}); compile it again", path,
                     llvm::toString(file.takeError()));
  const auto *library = dyn_cast<llvm::object::ELFObjectFileBase>(file->getBinary());
  if (!library || library->getArch() != getHostTriple().getArch())
    return makeError("{0}: this library is for {1}, and cannot be loaded on {2}", path,
                     llvm::Triple::getArchTypeName(file->getBinary()->getArch()),
                     getHostTriple().getArchName());
  std::vector<std::string> models;
  for (const llvm::object::ELFSymbolRef &symbol : library->getDynamicSymbolIterators()) {
    std::optional<StringRef> name = llvm::expectedToOptional(symbol.getName());
    if (name && symbol.getELFType() == llvm::ELF::STT_OBJECT && symbol.getSize() > 0 &&
        name->consume_back(descriptorSuffix))
      models.push_back(name->str());
  }
  llvm::sort(models);
  return models;
}

} // namespace

bool isSharedLibrary(StringRef path) {
  llvm::file_magic magic;
  // Looking into a pipe would take its contents away from the importer.
  return llvm::sys::fs::is_regular_file(path) && !llvm::identify_magic(path, magic) &&
         magic == llvm::file_magic::elf_shared_object;
}

llvm::Expected<Library> Library::load(StringRef path, StringRef name) {
  return load(path, name, getWeightsPath(path));
}

llvm::Expected<Library> Library::load(StringRef path, StringRef name, StringRef weightsPath) {
  llvm::Expected<std::vector<std::string>> models = findModels(path);
  if (!models)
    return models.takeError();
  if (models->empty())
    return makeError("{0}: this library has no compiled model: it exports no NAME_module", path);
  if (name.empty() && models->size() == 1)
    name = models->front();
  if (!llvm::is_contained(*models, name))
    return makeError("{0}: this library has {1}; choose a model with --name", path,
                     llvm::join(*models, ", "));

  // Without a slash, the loader would search its own folders.
  std::string located = (path.contains('/') ? "" : "./") + path.str();
  void *opened = dlopen(located.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!opened) {
    StringRef cause = dlerror(), symbol = cause.rsplit(' ').second;
    return symbol.starts_with(TENON_OPERATOR_PREFIX)
               ? makeMissingExternError(symbol)
               : makeError("cannot load the compiled model: {0}", cause);
  }
  std::shared_ptr<void> handle(opened, dlclose);
  const auto *module =
      static_cast<const tenon_module *>(dlsym(opened, (name + descriptorSuffix).str().c_str()));
  if (!tenon_module_name(module))
    return makeError("{0}: {1}_module was not made by this version of Tenon; compile it again",
                     path, name);
  Library library(std::move(handle), module);
  if (llvm::Error error = library.openWeights(weightsPath))
    return error;
  return library;
}

llvm::Error Library::openWeights(StringRef path) {
  if (!module->weights_header)
    return llvm::Error::success();
  weights.reset(new tenon_weights(), [](tenon_weights *owned) {
    tenon_weights_close(owned);
    delete owned;
  });
  if (tenon_status status = tenon_weights_open(weights.get(), module, path.str().c_str()))
    return makeError(
        "{0}: {1}{2}", path, weights->error,
        status == TENON_SYSTEM_ERROR
            ? "; the library was compiled with --weights file, and needs this beside it"
            : "");
  module = weights->module;
  return llvm::Error::success();
}

llvm::Expected<Library> Library::compile(ModuleOp module, const PipelineOptions &options) {
  std::string triple = getStage(module) >= Stage::Layout ? getTarget(module).getTriple().str()
                                                         : options.target.triple;
  llvm::Triple target(llvm::Triple::normalize(triple)), host = getHostTriple();
  if (!triple.empty() && (target.getArch() != host.getArch() || target.getOS() != host.getOS()))
    return makeError("code for {0} cannot run on this machine, which is {1}; leave out --target, "
                     "or use `tenon compile`",
                     triple, host.str());
  llvm::Expected<ScratchLibrary> files = compileToScratch(module, options);
  if (!files)
    return files.takeError();
  llvm::Expected<Library> library =
      load(files->code.getPath(), options.name, files->weights.getPath());
  if (!library) {
    std::string cause = llvm::toString(library.takeError());
    if (!StringRef(cause).contains(TENON_OPERATOR_PREFIX))
      cause += "; if the temporary folder is mounted noexec, set TMPDIR to another";
    return llvm::createStringError(cause);
  }
  library->files = std::make_shared<ScratchLibrary>(std::move(*files));
  return library;
}

std::vector<Port> Library::getInputs(bool forGradient) const {
  const tenon_function &function =
      module->functions[forGradient ? TENON_FUNCTION_FORWARD : TENON_FUNCTION_MODEL];
  int32_t count = function.input_count - (forGradient ? module->gradient->parameter_count : 0);
  std::vector<Port> ports;
  auto getDim = [&](int32_t dim) {
    const char *name = function.dim_names[dim];
    return Expr::symbol(dim < tenon_module_dim_count(module) || dim >= module->functions->dim_count
                            ? name
                            : nameTwin(name, dim));
  };
  const int32_t *dims = function.input_dims;
  for (const tenon_tensor_info &input : ArrayRef(function.tensors, count)) {
    Shape shape;
    for (int64_t extent : ArrayRef(input.shape, input.rank)) {
      // A descriptor has no formula for a derived extent; only measuring a call tells it.
      shape.push_back(extent >= 0 ? extent
                      : *dims >= 0
                          ? getDim(*dims)
                          : Expr::symbol((input.name + ("_" + Twine(shape.size()))).str()));
      ++dims;
    }
    ports.push_back({input.name, ElementType(input.dtype), shape});
  }
  for (const tenon_state &state : ArrayRef(function.states, function.state_count)) {
    Port &port = ports.emplace_back(
        Port{.name = state.info.name, .type = ElementType(state.info.dtype), .isState = true});
    for (int32_t axis : llvm::seq(state.info.rank))
      port.shape.push_back(state.dims[axis] < 0
                               ? Expr(state.info.shape[axis])
                               : Expr::symbol(function.dim_names[state.dims[axis]]));
  }
  int32_t stateCount =
      forGradient ? TENON_SINCE_ABI_2(module, gradient->state_count) : function.state_count;
  const int64_t *offsets = forGradient ? TENON_SINCE_ABI_2(module, gradient->state_offsets)
                                       : TENON_SINCE_ABI_2(module, state_offsets);
  for (auto [index, port] : llvm::enumerate(llvm::MutableArrayRef(ports).take_back(stateCount))) {
    port.isState = true;
    if (offsets && offsets[index] != TENON_NO_OFFSET)
      port.initial.emplace(port.type, *getStaticShape(port.shape),
                           static_cast<const char *>(module->weights) + offsets[index], nullptr);
  }
  return ports;
}

std::vector<std::string> Library::getOutputNames(bool forGradient) const {
  const tenon_function &function =
      module->functions[forGradient ? TENON_FUNCTION_FORWARD : TENON_FUNCTION_MODEL];
  std::vector<std::string> names;
  for (int32_t position : llvm::seq(function.output_count - (forGradient ? 1 : 0)))
    names.emplace_back(function.tensors[function.input_count + position].name);
  for (const tenon_state &state : ArrayRef(function.states, function.state_count))
    names.emplace_back(state.next_name);
  return names;
}

std::vector<Library::GradientTarget> Library::getGradientTargets() const {
  if (!module->gradient)
    return {};
  const tenon_function &forward = module->functions[TENON_FUNCTION_FORWARD];
  int32_t firstParameter = forward.input_count - module->gradient->parameter_count;
  std::vector<GradientTarget> targets;
  for (int32_t position :
       ArrayRef(module->gradient->targets, module->functions[TENON_FUNCTION_BACKWARD].output_count))
    targets.push_back({forward.tensors[position].name, position >= firstParameter});
  return targets;
}

} // namespace tenon
