// A module's metadata, checked and unpacked, and its JSON form.
#pragma once

#include "schemas/module_generated.h"
#include "tenon/tenon.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

namespace tenon {

using Description = std::unique_ptr<metadata::ModuleT>;

/// An error names the model as `path`.
llvm::Expected<Description> readDescription(llvm::ArrayRef<uint8_t> bytes, llvm::StringRef path);
llvm::Expected<Description> readDescription(const tenon_module *module, llvm::StringRef path);

size_t countKernels(llvm::ArrayRef<std::unique_ptr<metadata::StepT>> steps);

struct NamedStep {
  llvm::StringRef function; ///< "main", "forward" or "backward"
  size_t position;          ///< in that function
  const metadata::StepT *step;
};

/// In the order of tenon_step.index.
std::vector<NamedStep> listSteps(const metadata::ModuleT &module);

/// Adds the attributes of `tenon inspect --json` to the open object.
void writeDescription(llvm::json::OStream &stream, const metadata::ModuleT &module);

/// Writes a number with four decimals, where the stream would give it seventeen digits.
void writeRounded(llvm::json::OStream &stream, llvm::StringRef key, double value);

} // namespace tenon
