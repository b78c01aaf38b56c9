// Calls a library's functions on Python's arguments, from any number of threads.
#pragma once

#include "runtime/python/Library.h"

#include "tenon/tenon.hpp"

#include <mutex>
#include <string>
#include <vector>

namespace tenon::python {

class Runner {
public:
  /// `library` must outlive this. An empty `variant` is the best one.
  Runner(const Library &library, int32_t threads, const char *variant);
  Runner(const Runner &) = delete;

  /// The model itself, as `Model.__call__`.
  nb::object call(const nb::args &positional, const nb::kwargs &named);
  /// The inputs of a function, in its order.
  nb::tuple bind(int32_t function, const nb::tuple &positional, const nb::dict &named) const;
  /// Gives the outputs: `out` itself, or new arrays if that is None.
  nb::tuple run(int32_t function, const nb::tuple &inputs, nb::handle out);
  /// An input of a function, as an array that nothing else can change.
  nb::object copyInput(int32_t function, int32_t position, nb::handle value) const;

  /// The same inputs, with zeros of the right shape for each that is None.
  nb::tuple fillInputs(int32_t function, const nb::tuple &inputs);

  void resetStates();
  /// Copies of the states, by name.
  nb::dict getStates();
  void setStates(const nb::dict &values);

  void setSeed(uint64_t value, uint64_t call) { seed = {value, call}; }
  nb::tuple getSeed() const { return nb::make_tuple(seed.seed, seed.call); }

  const char *getVariant() const { return variant.c_str(); }

private:
  /// The use of a context by one call.
  class Lease;

  Context createContext();

  const Library &library;
  ContextOptions options;
  std::string variant;
  /// For each function, the position of each input by its name.
  std::vector<nb::dict> positions;
  /// The contexts that no call is using. The GIL guards them.
  std::vector<Context> idle;
  size_t contextCount = 0;
  /// Of the next call, whichever context it gets. The GIL guards it.
  tenon_seed seed = {};
  /// A model with state has only one context, so its calls take turns.
  std::mutex turn;
};

} // namespace tenon::python
