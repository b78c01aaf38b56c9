// How long the steps of a function take, and how far threads can share them.
#pragma once

#include "compiler/codegen/model/Model.h"

namespace tenon {

/// Of one thread, in the symbols of the launch's function.
Expr estimateCycles(const Model &model, LaunchOp launch);

/// A parallel loop, and those that are all of the body of the one before. They run as one, which
/// has more iterations to deal out. The outermost counter turns fastest, so that the last
/// iterations are the last bands of every head.
struct ParallelNest {
  explicit ParallelNest(LoopOp outermost);

  SmallVector<LoopOp> loops;
  Expr count = 1;
};

struct Effort {
  Expr cycles;
  int64_t launches = 0;
};

/// It has no counters, and no sizes that get their values in the loop.
Effort estimateIteration(const Model &model, LoopOp loop);

/// See the table of that name in schemas/module.fbs.
struct Scaling {
  double serialShare = 0, speedup = 1;
  int64_t barriers = 0;
};

/// At the typical dimensions, by the rules that the runtime shares work by.
Scaling estimateScaling(const Model &model, FuncOp function, int32_t threads);

} // namespace tenon
