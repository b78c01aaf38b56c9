// Runs a scenario over and over, and each time refuses another of its requests: for memory, for a
// thread, or of the file system.
#ifndef TENON_TEST_UNIT_COMPILED_FAILURES_H
#define TENON_TEST_UNIT_COMPILED_FAILURES_H

#include "tenon/tenon.hpp"

#include <functional>
#include <string>

namespace tenon::test {

/// One run of a scenario.
class Trial {
public:
  using Attempt = std::function<tenon_status()>;
  /// Gives the message of a failure, and may check what that has left behind.
  using Explain = std::function<std::string()>;

  virtual tenon_allocator allocator() = 0;

  /// `attempt` must fail, with the fitting status, exactly if a request of its was refused. It is
  /// then made again, and must succeed. Or the scenario is abandoned there, by an exception.
  virtual void step(const Attempt &attempt, const Explain &explain = {}) = 0;

  /// Notes a result, whose bits must be the same in every run.
  virtual void keep(const std::string &bytes) = 0;
  void keep(const tenon_tensor &dense) {
    keep(std::string(static_cast<char *>(dense.data), tenon_tensor_size(&dense)));
  }

protected:
  ~Trial() = default;
};

/// Also checks that each run gives back all memory, threads, descriptors and mappings. Returns the
/// names of the requests, with a space after each.
std::string failEachRequest(const std::function<void(Trial &)> &scenario);

} // namespace tenon::test

#endif
