// Compiles a graph in one configuration, and compares what it computes with the reference.
#pragma once

#include "compiler/driver/Pipeline.h"

namespace tenon::fuzz {

struct Configuration {
  std::string name; ///< such as "baseline" or "wide-O0"
  PipelineOptions options;
};

/// Those that this machine can run: the optimized ones, then each again at -O0.
std::vector<Configuration> getConfigurations();
/// Those for GPUs, which need a driver and take much longer.
std::vector<Configuration> getDeviceConfigurations();

enum class Outcome : uint8_t { Passed, Invalid, CompileError, Mismatch, Crash };

struct Verdict {
  Outcome outcome = Outcome::Passed;
  std::string message;
  /// Output elements, and those of them whose bound was tight enough to mean something.
  int64_t elements = 0, checked = 0;
};

/// `graph` is the text of a module. All the work happens in a child process, so `context` stays as
/// it is, and a crash or a hang is a verdict like any other.
Verdict checkGraph(StringRef graph, const Configuration &configuration, mlir::MLIRContext &context);

} // namespace tenon::fuzz
