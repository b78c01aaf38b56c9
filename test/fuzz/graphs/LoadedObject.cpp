// Compiles to an object in memory, and hands that to LLVM's run-time linker.
#include "test/fuzz/graphs/LoadedObject.h"

#include "compiler/driver/CodeGeneration.h"
#include "compiler/emit/Link.h"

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
  llvm::Expected<Model> model = schedule(module, options);
  if (!model)
    return model.takeError();
  llvm::Expected<Code> code = generateCode(*model, options);
  if (!code)
    return code.takeError();
  std::string object;
  if (llvm::raw_string_ostream stream(object);
      llvm::Error error = mergeObjects(code->objects, stream))
    return error;

  LoadedObject loaded;
  Linker &linker = *(loaded.linker = std::make_shared<Linker>());
  if (llvm::Error error =
          linker.layer.add(linker.library, llvm::MemoryBuffer::getMemBufferCopy(object)))
    return error;
  auto symbol = linker.session.lookup({&linker.library}, options.name + "_module");
  if (!symbol)
    return symbol.takeError();
  loaded.descriptor = symbol->toPtr<const tenon_module *>();
  return loaded;
}

} // namespace tenon::fuzz
