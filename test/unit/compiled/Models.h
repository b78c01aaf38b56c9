// The models of this folder.
//
// layers  (x: f32[rows, 4]) -> f32[rows, 4], with a weights file, and gradients for x and weights.
// both    The same with embedded weights, which gives its hidden layer too.
// stream  (tokens: i32[batch, 1]) -> f32[batch, 1, 2]. State 0 adds up the tokens' rows of a table
//         of three, state 1 keeps up to 8 of those totals, and the result is their sum.
// pair    The same for a batch of two.
// learner The same as stream, with a gradient for the table, and a mode for evaluation.
// head    (x: f32[rows, 4], count: i64) -> f32[4, count], the first rows transposed.
#ifndef TENON_TEST_UNIT_COMPILED_MODELS_H
#define TENON_TEST_UNIT_COMPILED_MODELS_H

#include "test/unit/tape/Fixture.h"

#include "both.h"
#include "head.h"
#include "layers.h"
#include "learner.h"
#include "pair.h"
#include "repeat.h"
#include "stream.h"

#include <stdexcept>

namespace tenon::test {

struct LayersWeights : Weights {
  LayersWeights() {
    if (open(layers_module, TENON_LAYERS_WEIGHTS))
      throw std::runtime_error(error());
  }
};

/// A tensor that the runtime has exported, which is handed back when this ends.
struct Exported {
  Exported() = default;
  Exported(const Exported &) = delete;
  Exported &operator=(const Exported &) = delete;
  ~Exported() {
    if (managed)
      header()->deleter(header());
  }

  const void *tensor() const { return header() + 1; }

  struct DLManagedTensorVersioned *managed = nullptr;

private:
  struct Header {
    uint32_t major, minor;
    void *owner;
    void (*deleter)(Header *self);
    uint64_t flags;
  };
  Header *header() const { return reinterpret_cast<Header *>(managed); }
};

} // namespace tenon::test

#endif
