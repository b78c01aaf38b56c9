// Schedules a model, generates its objects, and packages them with its header and weights.
#include "compiler/driver/Compile.h"

#include "compiler/codegen/model/WeightsFile.h"
#include "compiler/driver/CodeGeneration.h"
#include "compiler/driver/Web.h"
#include "compiler/emit/Header.h"
#include "compiler/emit/Link.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Triple.h"

namespace tenon {
namespace {

std::string withExtension(StringRef path, StringRef extension) {
  llvm::SmallString<128> result(path);
  llvm::sys::path::replace_extension(result, extension);
  return std::string(result);
}

llvm::Error checkLoadsElf(StringRef target) {
  llvm::Triple triple(llvm::Triple::normalize(target));
  if (target.empty() || (triple.isOSBinFormatELF() && !triple.isOSUnknown()))
    return llvm::Error::success();
  return llvm::createStringError(
      "a .so is only for systems that load ELF libraries, such as Linux; for " + target +
      ", write a .o or a .a and link that");
}

struct Compiled {
  Model model;
  std::vector<ScratchFile> objects;
  std::optional<int64_t> stackSize;

  llvm::Error writeCode(OutputKind kind, StringRef fileName, ArrayRef<std::string> libraries,
                        llvm::raw_ostream &stream) const {
    if (kind == OutputKind::SharedLibrary)
      return linkSharedLibrary(objects, fileName, libraries, stream);
    if (kind == OutputKind::Archive)
      return createArchive(objects, model.interface.name + ".o", stream);
    return mergeObjects(objects, stream);
  }

  llvm::Error writeWeights(llvm::raw_ostream &stream) const {
    if (model.weightsHeader)
      writeWeightsFile(model, stream);
    return llvm::Error::success();
  }
};

llvm::Expected<Compiled> compile(ModuleOp module, const PipelineOptions &options, OutputKind kind) {
  if (kind == OutputKind::SharedLibrary)
    if (llvm::Error error =
            checkLoadsElf(getStage(module) >= Stage::Layout ? getTarget(module).getTriple()
                                                            : options.target.triple))
      return error;
  llvm::Expected<Model> model = schedule(module, options);
  if (!model)
    return model.takeError();
  llvm::Expected<Code> code = generateCode(*model, options);
  if (!code)
    return code.takeError();
  return Compiled{std::move(*model), std::move(code->objects), code->stackSize};
}

} // namespace

std::optional<OutputKind> getOutputKind(StringRef path) {
  return llvm::StringSwitch<std::optional<OutputKind>>(llvm::sys::path::extension(path))
      .Cases({".o", ".obj"}, OutputKind::Object)
      .Cases({".a", ".lib"}, OutputKind::Archive)
      .Case(".so", OutputKind::SharedLibrary)
      .Case(".mjs", OutputKind::WebModule)
      .Default(std::nullopt);
}

std::string getWeightsPath(StringRef path) { return withExtension(path, "weights"); }

llvm::Error compileToFiles(ModuleOp module, const PipelineOptions &options, OutputKind kind,
                           StringRef path, OutputFiles &files) {
  if (kind != OutputKind::SharedLibrary && !options.libraries.empty())
    return llvm::createStringError(
        "--link is for a NAME.so; link the library into the program that takes " + path);
  if (llvm::Error error = files.check(path))
    return error;
  if (kind == OutputKind::WebModule)
    return compileForWeb(module, options, path, files);
  llvm::Expected<Compiled> compiled = compile(module, options, kind);
  if (!compiled)
    return compiled.takeError();
  auto writeCode = [&](llvm::raw_ostream &stream) {
    return compiled->writeCode(kind, llvm::sys::path::filename(path), options.libraries, stream);
  };
  if (llvm::Error error =
          files.write(path, writeCode, /*isExecutable=*/kind == OutputKind::SharedLibrary))
    return error;
  if (options.hasWeightsFile)
    if (llvm::Error error = files.write(getWeightsPath(path), [&](llvm::raw_ostream &stream) {
          return compiled->writeWeights(stream);
        }))
      return error;
  return files.write(withExtension(path, "h"), [&](llvm::raw_ostream &stream) {
    writeHeader(compiled->model.interface, compiled->stackSize, stream);
    return llvm::Error::success();
  });
}

llvm::Expected<ScratchLibrary> compileToScratch(ModuleOp module, const PipelineOptions &options) {
  llvm::Expected<Compiled> compiled = compile(module, options, OutputKind::SharedLibrary);
  if (!compiled)
    return compiled.takeError();
  llvm::Expected<ScratchFile> code = ScratchFile::create([&](llvm::raw_ostream &stream) {
    // The process has loaded the user's libraries.
    return compiled->writeCode(OutputKind::SharedLibrary, options.name + ".so", {}, stream);
  });
  if (!code)
    return code.takeError();
  llvm::Expected<ScratchFile> weights = ScratchFile::create(
      [&](llvm::raw_ostream &stream) { return compiled->writeWeights(stream); });
  if (!weights)
    return weights.takeError();
  return ScratchLibrary{std::move(*code), std::move(*weights)};
}

} // namespace tenon
