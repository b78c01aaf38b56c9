// A child process that checks graphs, so that a crash or a hang is a verdict like any other. It
// serves many, because a new process spends longer on warming LLVM up than on a small graph.
#pragma once

#include "test/fuzz/graphs/Configurations.h"
#include "test/fuzz/graphs/Differential.h"

#include <cstdio>

namespace tenon::fuzz {

class Worker {
public:
  Worker() = default;
  Worker(const Worker &) = delete;
  ~Worker() { stop(); }

  /// `configuration` is one of `getConfigurations`.
  Verdict check(StringRef graph, const Configuration &configuration);

private:
  void start();
  /// Gives the status that the child ended with.
  int stop();

  pid_t child = 0;
  FILE *requests = nullptr, *replies = nullptr;
  int served = 0;
};

} // namespace tenon::fuzz
