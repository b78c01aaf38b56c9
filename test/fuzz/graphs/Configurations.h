// The ways in which a test graph is compiled.
#pragma once

#include "compiler/driver/Pipeline.h"

namespace tenon::fuzz {

struct Configuration {
  std::string name; ///< such as "baseline" or "wide-O0"
  /// How often a campaign picks it, unless it is told which to use.
  int weight;
  PipelineOptions options;
  /// As with --derivative, which makes the gradients second derivatives.
  bool hasDerivatives = false;
};

/// All that this machine's CPU can run.
ArrayRef<Configuration> getConfigurations();

} // namespace tenon::fuzz
