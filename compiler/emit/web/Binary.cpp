// The runtime is an archive inside the tool, so its user needs no toolchain.
#include "compiler/emit/web/Binary.h"

#include "compiler/emit/Link.h"
#include "compiler/emit/web/WebFiles.h"

#include "llvm/BinaryFormat/Wasm.h"
#include "llvm/Support/LEB128.h"

namespace tenon {

constexpr llvm::StringLiteral runtimeFile = "runtime.a";

llvm::Error checkHasWebRuntime() {
  if (!findWebFile(runtimeFile).empty())
    return llvm::Error::success();
  return llvm::createStringError(
      "this tenon was built without its runtime for the web, and cannot write a .mjs; build it "
      "again with Debian's clang-22, wasi-libc, libc++-22-dev-wasm32 and "
      "libclang-rt-22-dev-wasm32");
}

llvm::Expected<std::string> linkWebBinary(llvm::ArrayRef<ScratchFile> objects,
                                          llvm::StringRef name) {
  llvm::Expected<ScratchFile> runtime = ScratchFile::create([](llvm::raw_ostream &stream) {
    stream << findWebFile(runtimeFile);
    return llvm::Error::success();
  });
  if (!runtime)
    return runtime.takeError();
  std::string descriptor = (name + "_module").str(), binary;
  llvm::raw_string_ostream stream(binary);
  if (llvm::Error error = linkWebAssembly(
          objects, *runtime,
          {descriptor, "aligned_alloc", "free", "tenon_call", "tenon_context_create",
           "tenon_context_destroy", "tenon_context_error", "tenon_context_get_output",
           "tenon_context_get_state", "tenon_context_output_shape", "tenon_context_reset",
           "tenon_context_set_seed", "tenon_context_set_state", "tenon_infer_outputs",
           "tenon_status_message", "tenon_tensor_view", "tenon_weights_attach",
           "tenon_weights_verify"},
          stream))
    return error;
  return binary;
}

void stampWebBinary(std::string &binary, llvm::StringRef identity, llvm::StringRef variant) {
  std::string text = (identity + " " + variant).str();
  constexpr llvm::StringLiteral section = "tenon";
  llvm::raw_string_ostream stream(binary);
  stream << char(llvm::wasm::WASM_SEC_CUSTOM);
  llvm::encodeULEB128(1 + section.size() + text.size(), stream);
  stream << char(section.size()) << section << text;
}

} // namespace tenon
