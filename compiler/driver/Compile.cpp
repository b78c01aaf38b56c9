// Packages the pipeline's object, and writes its header.
#include "compiler/driver/Compile.h"

#include "compiler/emit/Files.h"
#include "compiler/emit/Header.h"
#include "compiler/emit/Link.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Triple.h"

namespace tenon {

std::optional<OutputKind> getOutputKind(StringRef path) {
  return llvm::StringSwitch<std::optional<OutputKind>>(llvm::sys::path::extension(path))
      .Cases({".o", ".obj"}, OutputKind::Object)
      .Cases({".a", ".lib"}, OutputKind::Archive)
      .Case(".so", OutputKind::SharedLibrary)
      .Default(std::nullopt);
}

std::string getWeightsPath(StringRef path) {
  llvm::SmallString<128> weights(path);
  llvm::sys::path::replace_extension(weights, "weights");
  return weights.str().str();
}

llvm::Expected<Interface> compileAndLink(ModuleOp module, const PipelineOptions &options,
                                         OutputKind kind, StringRef path, StringRef fileName) {
  if (kind == OutputKind::Object)
    return compileToObject(module, options, path);
  llvm::Triple triple(llvm::Triple::normalize(options.triple));
  if (kind == OutputKind::SharedLibrary && !options.triple.empty() &&
      (!triple.isOSBinFormatELF() || triple.isOSUnknown()))
    return llvm::createStringError(
        "a .so is only for systems that load ELF libraries, such as Linux; for " + options.triple +
        ", write a .o or a .a and link that");
  llvm::Expected<TemporaryFile> object = TemporaryFile::create("o");
  if (!object)
    return object.takeError();
  llvm::Expected<Interface> interface = compileToObject(module, options, object->getPath());
  if (!interface)
    return interface;
  if (llvm::Error error = kind == OutputKind::Archive
                              ? createArchive(object->getPath(), options.name + ".o", path)
                              : linkSharedLibrary(object->getPath(), fileName, path))
    return error;
  return interface;
}

llvm::Error compileToFiles(ModuleOp module, const PipelineOptions &options, OutputKind kind,
                           StringRef path) {
  OutputFiles files;
  llvm::Expected<std::string> code = files.add(path);
  if (!code)
    return code.takeError();
  PipelineOptions staged = options;
  if (options.hasWeightsFile)
    if (llvm::Error error = files.add(getWeightsPath(path)).moveInto(staged.weightsPath))
      return error;
  llvm::Expected<Interface> interface =
      compileAndLink(module, staged, kind, *code, llvm::sys::path::filename(path));
  if (!interface)
    return interface.takeError();

  llvm::SmallString<128> header(path);
  llvm::sys::path::replace_extension(header, "h");
  if (llvm::Error error = files.write(header, [&](llvm::raw_ostream &stream) {
        writeHeader(*interface, stream);
        return llvm::Error::success();
      }))
    return error;
  return files.commit();
}

} // namespace tenon
