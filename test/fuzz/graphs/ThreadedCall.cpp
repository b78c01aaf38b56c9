// Calls compiled code through the runtime, on real threads.
#include "test/fuzz/graphs/GuardedCall.h"

namespace tenon::fuzz {
namespace {

tenon_tensor getView(const HostTensor &tensor) {
  return tenon_tensor_view(tensor.getData(), tenon_dtype(tensor.getElementType()),
                           int32_t(tensor.getShape().size()), tensor.getShape().data());
}

HostTensor readState(tenon_context *context, int32_t index) {
  tenon_tensor view;
  tenon_context_get_state(context, index, &view);
  HostTensor state(ElementType(view.dtype), ArrayRef(view.shape, view.rank));
  forEachRow(state, ArrayRef(view.strides, view.rank),
             [&](int64_t offset, int64_t denseOffset, int64_t length) {
               std::copy_n(static_cast<const char *>(view.data) + offset, length,
                           state.getMutableData() + denseOffset);
             });
  return state;
}

CallResult callInContext(tenon_context *context, const tenon_function &called, int32_t function,
                         ArrayRef<HostTensor> operands) {
  auto inputs = llvm::map_to_vector<0>(operands, getView);
  for (int32_t index : llvm::seq(called.state_count))
    if (tenon_status status =
            tenon_context_set_state(context, index, &inputs[called.input_count + index]))
      return {status};
  SmallVector<tenon_tensor, 0> outputs(called.output_count);
  if (tenon_status status =
          tenon_infer_function(context, function, inputs.data(), called.input_count, outputs.data(),
                               called.output_count))
    return {status};
  CallResult result;
  for (tenon_tensor &view : outputs)
    view = getView(
        result.outputs.emplace_back(ElementType(view.dtype), ArrayRef(view.shape, view.rank)));
  if (tenon_status status =
          tenon_call_function(context, function, inputs.data(), called.input_count, outputs.data(),
                              called.output_count))
    return {status};

  // After the backward pass, and for the saved values, the queries fail and change nothing.
  for (auto [index, view, output] : llvm::enumerate(outputs, result.outputs)) {
    tenon_context_output_shape(context, int32_t(index), view.shape);
    std::optional<HostTensor> own = readOutputInContext(context, int32_t(index));
    output = own ? *own : output.reshape(ArrayRef(view.shape, view.rank));
  }
  for (int32_t index : llvm::seq(called.state_count))
    result.outputs.push_back(readState(context, index));
  return result;
}

} // namespace

std::optional<HostTensor> readOutputInContext(tenon_context *context, int32_t index) {
  tenon_tensor view;
  if (tenon_context_get_output(context, index, &view))
    return std::nullopt;
  HostTensor output(ElementType(view.dtype), ArrayRef(view.shape, view.rank));
  std::copy_n(static_cast<const char *>(view.data), output.getBytes().size(),
              output.getMutableData());
  return output;
}

CallResult callWithThreads(const tenon_module &module, int32_t function, int32_t variant,
                           ArrayRef<HostTensor> inputs, int32_t threads) {
  tenon_thread_pool *pool = nullptr;
  if (tenon_status status = tenon_thread_pool_create(threads, nullptr, &pool))
    return {status};
  std::shared_ptr<tenon_thread_pool> poolOwner(pool, tenon_thread_pool_destroy);
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.executor = tenon_thread_pool_executor(pool);
  options.cpu_variant = module.variants[variant].name;
  tenon_context *context = nullptr;
  if (tenon_status status = tenon_context_create(&module, &options, &context))
    return {status};
  std::shared_ptr<tenon_context> contextOwner(context, tenon_context_destroy);
  return callInContext(context, module.functions[function], function, inputs);
}

} // namespace tenon::fuzz
