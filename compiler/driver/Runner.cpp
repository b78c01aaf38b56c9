// Owns a context and its threads, and views host tensors as the runtime's.
#include "compiler/driver/Runner.h"

#include "compiler/dialect/ShapeRules.h"

#include "tenon/device.h"

namespace tenon {
namespace {

tenon_tensor getView(const HostTensor &tensor) {
  return tenon_tensor_view(tensor.getData(), tenon_dtype(tensor.getElementType()),
                           int32_t(tensor.getShape().size()), tensor.getShape().data());
}

std::string listVariants(const tenon_module *module) {
  SmallVector<StringRef> names;
  for (int32_t position : llvm::seq(tenon_module_variant_count(module)))
    names.push_back(tenon_module_variant_name(module, position));
  return llvm::join(names, ", ");
}

} // namespace

llvm::Expected<Runner> Runner::create(Library library, const RunOptions &options) {
  Runner runner(std::move(library));
  tenon_thread_pool *pool = nullptr;
  if (tenon_status status = tenon_thread_pool_create(options.threads, nullptr, &pool))
    return makeError("cannot start the threads: {0}; ask for fewer with --threads",
                     tenon_status_message(status));
  runner.pool.reset(pool, tenon_thread_pool_destroy);

  tenon_context_options contextOptions = TENON_CONTEXT_OPTIONS_INIT;
  contextOptions.executor = tenon_thread_pool_executor(pool);
  contextOptions.cpu_variant = options.variant.empty() ? nullptr : options.variant.c_str();
  const tenon_module *module = runner.library.getModule();
  if (const tenon_device_backend *backend = tenon_module_backend(module)) {
    tenon_device_options deviceOptions = TENON_DEVICE_OPTIONS_INIT;
    deviceOptions.device = options.gpu.empty() ? nullptr : options.gpu.c_str();
    if (tenon_device_open(backend, &deviceOptions, &contextOptions.device))
      return llvm::createStringError(Twine(tenon_device_error()));
  } else if (!options.gpu.empty()) {
    return makeError("--gpu needs a model for a GPU; compile it with --device");
  }
  tenon_context *context = nullptr;
  tenon_status status = tenon_context_create(module, &contextOptions, &context);
  tenon_device_close(contextOptions.device);
  if (status == TENON_INVALID_ARGUMENT && contextOptions.cpu_variant)
    return makeError("there is no variant \"{0}\"; the model is compiled for {1}", options.variant,
                     listVariants(module));
  if (status == TENON_UNSUPPORTED_CPU)
    return makeError("this CPU cannot run code for {0}; use --cpu portable or --cpu native",
                     contextOptions.cpu_variant ? options.variant : listVariants(module));
  if (status)
    return llvm::createStringError(
        Twine(*tenon_device_error() ? tenon_device_error() : tenon_status_message(status)));
  runner.context.reset(context, tenon_context_destroy);
  return runner;
}

llvm::Error Runner::check(tenon_status status) const {
  if (status)
    return llvm::createStringError(Twine(tenon_context_error(context.get())));
  return llvm::Error::success();
}

llvm::Expected<Tensors> Runner::run(ArrayRef<HostTensor> inputs) {
  tensors.assign(inputs.begin(), inputs.end());
  inputViews.clear();
  llvm::append_range(inputViews, llvm::map_range(inputs, getView));
  outputViews.resize(tenon_module_output_count(library.getModule()));
  if (llvm::Error error =
          check(tenon_infer_outputs(context.get(), inputViews.data(), int32_t(inputViews.size()),
                                    outputViews.data(), int32_t(outputViews.size()))))
    return error;
  for (tenon_tensor &view : outputViews)
    view = getView(tensors.emplace_back(ElementType(view.dtype), ArrayRef(view.shape, view.rank)));
  if (llvm::Error error = repeat(1))
    return error;
  return Tensors(ArrayRef(tensors).drop_front(inputs.size()));
}

llvm::Error Runner::repeat(int64_t count) {
  tenon_status status = TENON_OK;
  for (int64_t call = 0; call < count && !status; ++call)
    status = tenon_call(context.get(), inputViews.data(), int32_t(inputViews.size()),
                        outputViews.data(), int32_t(outputViews.size()));
  return check(status);
}

} // namespace tenon
