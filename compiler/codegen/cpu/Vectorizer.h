// Gives a nest its vector loop. A cost model picks among the few ways to do that.
#pragma once

#include "compiler/codegen/cpu/Nest.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/target/Target.h"

namespace tenon {

class Vectorizer {
public:
  Vectorizer(Program &program, const Target &target, Estimator estimate)
      : program(program), target(target), estimate(estimate) {}

  /// `nest` has no inner nests.
  Nest vectorize(Nest nest);
  /// Likewise, but iterations that do not fill a block or a run of windows get nests of their own.
  std::vector<Nest> vectorizeInParts(Nest nest);

private:
  Nest chooseVectorLoop(const Nest &nest);
  Nest jamRows(Nest nest);
  std::vector<Nest> peelForBlocks(const Nest &nest);
  std::vector<Nest> jamWindows(const Nest &nest, int64_t limit);

  Program &program;
  const Target &target;
  Estimator estimate;
};

} // namespace tenon
