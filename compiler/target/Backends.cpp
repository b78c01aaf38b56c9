// Initializes LLVM's back ends on demand.
#include "compiler/target/Backends.h"

#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

namespace tenon {
namespace {

struct Initializer {
  llvm::StringLiteral backend;
  void (*run)();
};

constexpr Initializer initializers[] = {
#define LLVM_TARGET(name)                                                                          \
  {#name, LLVMInitialize##name##Target}, {#name, LLVMInitialize##name##TargetMC},
#include "llvm/Config/Targets.def"
#define LLVM_ASM_PRINTER(name) {#name, LLVMInitialize##name##AsmPrinter},
#include "llvm/Config/AsmPrinters.def"
#define LLVM_ASM_PARSER(name) {#name, LLVMInitialize##name##AsmParser},
#include "llvm/Config/AsmParsers.def"
};

} // namespace

llvm::Expected<const llvm::Target *> findBackend(const llvm::Triple &triple) {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  llvm::InitializeAllTargetInfos();

  std::string ignored;
  const llvm::Target *backend = llvm::TargetRegistry::lookupTarget(triple, ignored);
  if (backend && !backend->hasTargetMachine())
    for (const Initializer &initializer : initializers)
      if (initializer.backend == backend->getBackendName())
        initializer.run();

  // Weights are included by an assembler directive, so a back end needs its assembly parser.
  if (!backend || !backend->hasMCAsmParser() || triple.isGPU() || triple.isBPF() ||
      triple.isArch16Bit())
    return llvm::createStringError("cannot compile for the target \"" + triple.str() +
                                   "\"; give a CPU's triple, such as x86_64-linux-gnu or "
                                   "aarch64-linux-gnu");
  if (!triple.isLittleEndian())
    return llvm::createStringError("the target \"" + triple.str() +
                                   "\" is big-endian; only little-endian targets are supported");
  return backend;
}

} // namespace tenon
