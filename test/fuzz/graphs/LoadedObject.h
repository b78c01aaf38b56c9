// The object file that the pipeline writes for a graph, relocated in this process. Starting a
// linker to make a shared library of it would take a fifth of a campaign's time.
#pragma once

#include "compiler/driver/Pipeline.h"

#include "tenon/abi.h"

namespace tenon::fuzz {

class LoadedObject {
public:
  /// Leaves `module` in its scheduled form.
  static llvm::Expected<LoadedObject> compile(ModuleOp module, const PipelineOptions &options);

  const tenon_module &getModule() const { return *descriptor; }

private:
  struct Linker;

  std::shared_ptr<Linker> linker;
  const tenon_module *descriptor = nullptr;
};

} // namespace tenon::fuzz
