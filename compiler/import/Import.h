// Reads a model file of any supported format into the tenon dialect.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>

namespace tenon {

/// How the user specializes a model. A name that the model lacks is an error.
struct ImportOptions {
  std::map<std::string, int64_t> dims;                ///< values for named dimensions
  std::map<std::string, SmallVector<int64_t>> shapes; ///< whole shapes for inputs
  std::map<std::string, HostTensor> constants;        ///< inputs that become constants
  std::vector<std::string> outputs;                   ///< replace the model's; see Outputs.h
  std::string signature;                              ///< of a TFLite model; empty for its first
  std::vector<std::string> operators;                 ///< files that define the user's own
  /// The names of an input and of the output that is its next value. Both may have as many `*`.
  std::vector<std::pair<std::string, std::string>> states;
  std::map<std::string, int64_t> maxDims;   ///< limits for the dimensions that grow with a state
  ElementType stateType = ElementType::F32; ///< what the states of f32 are stored as
  std::map<std::string, int64_t>
      maxSizes; ///< limits for the extents of tensors that depend on data
  /// How many tensors an input has that is a sequence; nothing for an optional that is empty.
  std::map<std::string, std::optional<int64_t>> lengths;
  /// Whether to answer with a LengthsNeededError for those that `lengths` lacks. If not, such an
  /// optional is present, and such a sequence is a fault.
  bool asksForLengths = false;
  /// Whether to round activations to bytes where a file allows it. That would stop gradients.
  bool roundsActivations = true;
  /// With gradients, TFLite's variables start anew in each call, and no parameter may be written.
  bool isForGradients = false;
};

/// The model's only fault is that these inputs decide a shape, an axis or the like. A caller that
/// has their values can add them to `ImportOptions::constants` and try again.
class ConstantsNeededError : public llvm::ErrorInfo<ConstantsNeededError> {
public:
  static inline char ID = 0; // NOLINT(readability-identifier-naming)

  ConstantsNeededError(std::vector<std::string> inputs, std::vector<std::string> allInputs,
                       std::string text)
      : inputs(std::move(inputs)), allInputs(std::move(allInputs)), text(std::move(text)) {}

  ArrayRef<std::string> getInputs() const { return inputs; }
  /// Every input that is not yet a constant, in the model's order.
  ArrayRef<std::string> getAllInputs() const { return allInputs; }
  void log(llvm::raw_ostream &stream) const override { stream << text; }
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

private:
  std::vector<std::string> inputs, allInputs;
  std::string text;
};

/// The input or output that stands for one tensor of a sequence.
inline std::string getElementName(StringRef sequence, size_t position) {
  return sequence.str() + "." + std::to_string(position);
}

/// These inputs are sequences or optionals. A caller that has their values can add them to
/// `ImportOptions::lengths` and try again.
class LengthsNeededError : public llvm::ErrorInfo<LengthsNeededError> {
public:
  static inline char ID = 0; // NOLINT(readability-identifier-naming)

  struct Input {
    std::string name;
    bool isSequence, isOptional;
  };

  LengthsNeededError(std::vector<Input> inputs, std::vector<std::string> allInputs)
      : inputs(std::move(inputs)), allInputs(std::move(allInputs)) {}

  ArrayRef<Input> getInputs() const { return inputs; }
  /// Those and every other input that is not a constant, in the model's order.
  ArrayRef<std::string> getAllInputs() const { return allInputs; }
  void log(llvm::raw_ostream &stream) const override { stream << "some inputs need lengths"; }
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

private:
  std::vector<Input> inputs;
  std::vector<std::string> allInputs;
};

/// A verified module with a function @main; see Dialect.td. An error has a line for each fault, and
/// each line starts with the file's path.
using ImportResult = llvm::Expected<mlir::OwningOpRef<ModuleOp>>;

/// Tells the format from the contents, or MLIR from the extension. `context` has the tenon dialect
/// loaded.
ImportResult importModel(StringRef path, mlir::MLIRContext &context, const ImportOptions &options);

/// The buffer's identifier is the file's path. Weights may share the buffer.
ImportResult importOnnx(const std::shared_ptr<llvm::MemoryBuffer> &file, mlir::MLIRContext &context,
                        const ImportOptions &options);
ImportResult importTflite(const std::shared_ptr<llvm::MemoryBuffer> &file,
                          mlir::MLIRContext &context, const ImportOptions &options);

/// An archive of torch.export.save.
ImportResult importTorch(const std::shared_ptr<llvm::MemoryBuffer> &file,
                         mlir::MLIRContext &context, const ImportOptions &options);

/// `options` apply only to a module of the stage `import`.
ImportResult importStaged(const llvm::MemoryBuffer &file, mlir::MLIRContext &context,
                          const ImportOptions &options);

} // namespace tenon
