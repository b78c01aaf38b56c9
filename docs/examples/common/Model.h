// Calls a compiled model with inputs by name, since exporters differ in which they want and in what
// order. Failures become exceptions.
#pragma once

#include "tenon/tenon.hpp"

#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

/// The call would have taken a cache past its --max-dim, and has changed nothing.
struct CacheFull : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Threads {
public:
  /// Zero means one for each CPU.
  explicit Threads(int count) {
    if (tenon_status status = pool.create(count))
      throw std::runtime_error(tenon_status_message(status));
  }
  tenon_executor getExecutor() const { return pool.executor(); }

private:
  tenon::ThreadPool pool;
};

class Model {
public:
  Model(const tenon_module &module, const Threads &threads)
      : module(module), buffers(tenon_module_output_count(&module)) {
    if (tenon_module_output(&module, 0)->dtype != TENON_F32)
      throw std::runtime_error("the model's first output must be f32");
    tenon::ContextOptions options;
    options.executor = threads.getExecutor();
    if (tenon_status status = context.create(module, options))
      throw std::runtime_error(tenon_status_message(status));
  }

  /// Gives the first output in its real shape, to read until the next call. The model takes what
  /// it needs of `offered`.
  tenon_tensor call(const std::map<std::string, tenon_tensor> &offered) {
    std::vector<tenon_tensor> inputs, outputs(buffers.size());
    for (int32_t index = 0; index < tenon_module_input_count(&module); ++index) {
      std::string name = tenon_module_input(&module, index)->name;
      if (!offered.contains(name))
        throw std::runtime_error("this program has no value for the model's input " + name);
      inputs.push_back(offered.at(name));
    }
    check(context.inferOutputs(inputs, outputs));
    for (size_t index = 0; index < outputs.size(); ++index) {
      size_t size = tenon_tensor_size(&outputs[index]);
      if (buffers[index].size() < size)
        buffers[index].resize(size);
      outputs[index].data = buffers[index].data();
    }
    check(context.call(inputs, outputs));
    int64_t shape[TENON_MAX_RANK];
    check(context.outputShape(0, shape));
    return tenon_tensor_view(outputs[0].data, TENON_F32, outputs[0].rank, shape);
  }

  /// Gives the scores of the next token: the last row of the logits, whether the model computes
  /// one for each position or, with --output-tensor 'logits[:,-1:]', only that.
  std::span<float> predict(const std::map<std::string, tenon_tensor> &offered) {
    tenon_tensor logits = call(offered);
    std::span all(static_cast<float *>(logits.data), tenon_tensor_size(&logits) / sizeof(float));
    return all.last(logits.shape[logits.rank - 1]);
  }

  void forget() { check(context.resetStates()); }

private:
  void check(tenon_status status) const {
    if (status == TENON_STATE_FULL)
      throw CacheFull(context.error());
    if (status)
      throw std::runtime_error(context.error());
  }

  const tenon_module &module;
  tenon::Context context;
  std::vector<std::vector<std::byte>> buffers;
};
