// Compiles to a temporary file, and hands that to LLVM's run-time linker.
#include "test/fuzz/graphs/LoadedObject.h"

#include "compiler/emit/Files.h"

#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"

namespace tenon::fuzz {

namespace orc = llvm::orc;

struct LoadedObject::Linker {
  Linker() {
    library.addGenerator(
        llvm::cantFail(orc::DynamicLibrarySearchGenerator::GetForCurrentProcess(0)));
  }
  ~Linker() { llvm::consumeError(session.endSession()); }

  orc::ExecutionSession session{llvm::cantFail(orc::SelfExecutorProcessControl::Create())};
  orc::ObjectLinkingLayer layer{session};
  orc::JITDylib &library = session.createBareJITDylib("model");
};

llvm::Expected<LoadedObject> LoadedObject::compile(ModuleOp module,
                                                   const PipelineOptions &options) {
  llvm::Expected<TemporaryFile> file = TemporaryFile::create("o");
  if (!file)
    return file.takeError();
  if (llvm::Error error = compileToObject(module, options, file->getPath()).takeError())
    return error;
  auto object = llvm::MemoryBuffer::getFile(file->getPath());
  if (!object)
    return llvm::errorCodeToError(object.getError());

  LoadedObject loaded;
  Linker &linker = *(loaded.linker = std::make_shared<Linker>());
  if (llvm::Error error = linker.layer.add(linker.library, std::move(*object)))
    return error;
  auto symbol = linker.session.lookup({&linker.library}, options.name + "_module");
  if (!symbol)
    return symbol.takeError();
  loaded.descriptor = symbol->toPtr<const tenon_module *>();
  return loaded;
}

} // namespace tenon::fuzz
