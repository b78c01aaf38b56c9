// A compiled model in a shared library, with its weights.
#pragma once

#include "runtime/python/Arrays.h"

#include "tenon/abi.h"

#include <memory>

namespace tenon::python {

class Library {
public:
  /// `weightsPath` is read only if the module keeps its weights in a file.
  Library(const nb::bytes &path, const char *symbol, const nb::bytes &weightsPath);
  Library(const Library &) = delete;
  ~Library() { tenon_weights_close(&weights); }

  const tenon_module &getModule() const { return *module; }
  const tenon_function &getFunction(int32_t index) const;

  /// A function's inputs and its outputs, each as a list of (name, dtype, shape, text).
  nb::tuple describeFunction(int32_t index) const;
  nb::list describeStates() const;
  /// For each output of the model, the list of its labels.
  nb::list describeLabels() const;
  /// The parameters' values, the positions of the gradients' targets and the cotangents' sources,
  /// whether the scale is PyTorch's, each state's first value or None, and whether there is a
  /// function evaluate. None without gradients.
  nb::object describeGradient() const;

private:
  std::shared_ptr<void> handle;
  tenon_weights weights = {};
  const tenon_module *module = nullptr;
};

} // namespace tenon::python
