// A compiled model, loaded into this process.
#pragma once

#include "compiler/driver/Pipeline.h"

#include "tenon/tenon.h"

namespace tenon {

/// Whether the contents of the file at `path` are those of a shared library.
bool isSharedLibrary(StringRef path);

struct ScratchLibrary;

class Library {
public:
  /// Finds the model by reading the file's symbols. `name` picks among several, and may be empty.
  static llvm::Expected<Library> load(StringRef path, StringRef name);
  /// Consumes `module`, and loads the very object that the pipeline writes for it.
  static llvm::Expected<Library> compile(ModuleOp module, const PipelineOptions &options);

  const tenon_module *getModule() const { return module; }
  /// `forGradient` adds the target of the module's loss to its inputs, and the loss to its outputs.
  std::vector<Port> getInputs(bool forGradient = false) const;
  std::vector<std::string> getOutputNames(bool forGradient = false) const;

  /// An input or a weight whose gradient the module gives.
  struct GradientTarget {
    std::string name;
    bool isWeight;
  };
  /// Empty if it was compiled without gradients.
  std::vector<GradientTarget> getGradientTargets() const;

private:
  static llvm::Expected<Library> load(StringRef path, StringRef name, StringRef weightsPath);
  /// Gives the module its weights, if they are in a file.
  llvm::Error openWeights(StringRef path);

  Library(std::shared_ptr<void> handle, const tenon_module *module)
      : handle(std::move(handle)), module(module) {}

  /// Of a library that `compile` made. While it is open no other has its path, which the system's
  /// loader would take for the same library.
  std::shared_ptr<ScratchLibrary> files;
  std::shared_ptr<void> handle;
  std::shared_ptr<tenon_weights> weights;
  const tenon_module *module;
};

} // namespace tenon
