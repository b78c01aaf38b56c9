// Owns a context and its threads, and views host tensors as the runtime's.
#include "compiler/harness/Runner.h"

#include "compiler/dialect/ShapeRules.h"

#include "tenon/device.h"

namespace tenon {
namespace {

tenon_tensor getView(const HostTensor &tensor) {
  return tenon_tensor_view(tensor.getData(), tenon_dtype(tensor.getElementType()),
                           int32_t(tensor.getShape().size()), tensor.getShape().data());
}

/// The rows of a state are dense, but may have gaps between them.
HostTensor copyView(const tenon_tensor &view) {
  HostTensor tensor(ElementType(view.dtype), ArrayRef(view.shape, view.rank));
  int64_t size = getByteSize(tensor.getElementType());
  int64_t length = view.rank ? view.shape[view.rank - 1] : 1;
  for (int64_t first = 0; first < tensor.getElementCount(); first += length) {
    int64_t offset = 0, rest = first;
    for (int32_t axis : llvm::reverse(llvm::seq(view.rank))) {
      offset += rest % view.shape[axis] * view.strides[axis];
      rest /= view.shape[axis];
    }
    std::copy_n(static_cast<const char *>(view.data) + offset * size, length * size,
                tensor.getMutableData() + first * size);
  }
  return tensor;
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
  runner.seed = options.seed;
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
  size_t stateCount = tenon_module_state_count(library.getModule());
  inputViews.clear();
  llvm::append_range(inputViews, llvm::map_range(inputs.drop_back(stateCount), getView));
  stateViews.clear();
  llvm::append_range(stateViews, llvm::map_range(inputs.take_back(stateCount), getView));
  for (auto [index, view] : llvm::enumerate(stateViews))
    if (llvm::Error error = check(tenon_context_set_state(context.get(), int32_t(index), &view)))
      return error;
  outputViews.resize(tenon_module_output_count(library.getModule()));
  if (llvm::Error error =
          check(tenon_infer_outputs(context.get(), inputViews.data(), int32_t(inputViews.size()),
                                    outputViews.data(), int32_t(outputViews.size()))))
    return error;
  for (tenon_tensor &view : outputViews)
    view = getView(tensors.emplace_back(ElementType(view.dtype), ArrayRef(view.shape, view.rank)));
  rewindSeed();
  if (llvm::Error error = repeat(1))
    return error;

  Tensors results;
  for (auto [index, room] : llvm::enumerate(ArrayRef(tensors).drop_front(inputs.size()))) {
    const tenon_tensor_info *info = tenon_module_output(library.getModule(), int32_t(index));
    if (llvm::is_contained(ArrayRef(info->shape, info->rank), TENON_UNBOUNDED)) {
      tenon_tensor view;
      if (llvm::Error error = check(tenon_context_get_output(context.get(), int32_t(index), &view)))
        return error;
      results.push_back(copyView(view));
      continue;
    }
    std::array<int64_t, TENON_MAX_RANK> extents{};
    if (llvm::Error error =
            check(tenon_context_output_shape(context.get(), int32_t(index), extents.data())))
      return error;
    ArrayRef shape(extents.data(), room.getShape().size());
    HostTensor real(room.getElementType(), shape, room.getData(), nullptr);
    results.push_back(shape == room.getShape()
                          ? room
                          : HostTensor::from(room.getElementType(), shape, real.getBytes()));
  }
  for (size_t index : llvm::seq(stateCount)) {
    tenon_tensor view;
    if (llvm::Error error = check(tenon_context_get_state(context.get(), int32_t(index), &view)))
      return error;
    results.push_back(copyView(view));
  }
  return results;
}

tenon_status Runner::rewindStates() {
  for (auto [index, given] : llvm::enumerate(stateViews)) {
    tenon_tensor view;
    if (tenon_status status = tenon_context_get_state(context.get(), int32_t(index), &view))
      return status;
    ArrayRef have(view.shape, view.rank), want(given.shape, given.rank);
    if (have == want)
      continue;
    // Dropping what a state has grown by takes no copy.
    bool hasGrown = llvm::all_of_zip(have, want, std::greater_equal());
    llvm::copy(want, view.shape);
    if (tenon_status status =
            tenon_context_set_state(context.get(), int32_t(index), hasGrown ? &view : &given))
      return status;
  }
  return TENON_OK;
}

llvm::Error Runner::repeat(int64_t count) {
  tenon_status status = TENON_OK;
  for (int64_t call = 0; call < count && !status; ++call) {
    if (!stateViews.empty())
      status = rewindStates();
    if (!status)
      status = tenon_call(context.get(), inputViews.data(), int32_t(inputViews.size()),
                          outputViews.data(), int32_t(outputViews.size()));
  }
  return check(status);
}

} // namespace tenon
