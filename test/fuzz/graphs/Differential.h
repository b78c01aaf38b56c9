// Compiles a graph in one configuration, and compares what it computes with the reference.
#pragma once

#include "test/fuzz/graphs/Configurations.h"
#include "test/fuzz/graphs/Coverage.h"

namespace tenon::fuzz {

enum class Outcome : uint8_t { Passed, Invalid, CompileError, WrongGradient, Mismatch, Crash };

struct Verdict {
  Outcome outcome = Outcome::Passed;
  std::string message;
  /// Output elements that were compared, and those of them whose bound was tight enough to mean
  /// something.
  int64_t elements = 0, tight = 0;
  Coverage coverage;
};

/// `graph` is the text of a module. `announce` hears what is about to run, in case that crashes.
Verdict checkGraph(StringRef graph, const Configuration &configuration, mlir::MLIRContext &context,
                   llvm::function_ref<void(const Twine &)> announce);

} // namespace tenon::fuzz
