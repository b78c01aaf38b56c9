// Puts each tensor in the middle of a poisoned allocation on the device.
#include "test/fuzz/graphs/DeviceCall.h"

#include "tenon/device_abi.h"

#include <deque>

namespace tenon::fuzz {
namespace {

class DeviceBuffer {
public:
  DeviceBuffer(tenon_device *device, size_t size, ArrayRef<char> content, char poison)
      : device(device), allocator(tenon_device_allocator(device)), size(size),
        // One that ends in a part of a word must end its allocation.
        image(guard + size + (size % 4 ? 0 : guard), poison) {
    llvm::copy(content, image.begin() + guard);
    start = static_cast<char *>(allocator.call(device, nullptr, image.size()));
    if (!start || tenon_device_copy(device, start, image.data(), image.size()))
      llvm::reportFatalInternalError(tenon_device_error());
  }
  DeviceBuffer(const DeviceBuffer &) = delete;
  ~DeviceBuffer() { allocator.call(device, start, 0); }

  char *getData() const { return start + guard; }

  /// Copies the tensor to `output` unless that is null, and says whether any other byte changed.
  bool readBack(HostTensor *output) {
    std::vector<char> now(image.size());
    if (tenon_device_copy(device, now.data(), start, now.size()))
      llvm::reportFatalInternalError(tenon_device_error());
    if (output) {
      std::copy_n(now.begin() + guard, output->getBytes().size(), output->getMutableData());
      std::copy_n(now.begin() + guard, size, image.begin() + guard);
    }
    return now != image;
  }

private:
  static constexpr size_t guard = 4 * TENON_DEVICE_ALIGNMENT;

  tenon_device *device;
  tenon_allocator allocator;
  size_t size;
  std::vector<char> image;
  char *start;
};

} // namespace

CallResult callOnDevice(tenon_context *context, const tenon_module &module, int32_t function,
                        ArrayRef<HostTensor> inputs, char poison) {
  tenon_device *device = tenon_context_device(context);
  std::deque<DeviceBuffer> buffers;
  SmallVector<tenon_tensor, 0> inputViews, outputViews(module.functions[function].output_count);
  for (const HostTensor &input : inputs)
    inputViews.push_back(tenon_tensor_view(
        buffers.emplace_back(device, input.getBytes().size(), input.getBytes(), poison).getData(),
        tenon_dtype(input.getElementType()), int32_t(input.getShape().size()),
        input.getShape().data()));
  auto inputCount = int32_t(inputViews.size()), outputCount = int32_t(outputViews.size());
  CallResult result;
  result.status = tenon_infer_function(context, function, inputViews.data(), inputCount,
                                       outputViews.data(), outputCount);
  if (result.status != TENON_OK)
    return result;

  for (tenon_tensor &view : outputViews)
    view.data =
        buffers.emplace_back(device, tenon_tensor_size(&view), ArrayRef<char>(), poison).getData();
  result.status = tenon_call_function(context, function, inputViews.data(), inputCount,
                                      outputViews.data(), outputCount);
  for (size_t position : llvm::seq(inputs.size()))
    result.hasStrayWrite |= buffers[position].readBack(nullptr);
  for (auto [position, view] : llvm::enumerate(outputViews)) {
    if (function != TENON_FUNCTION_BACKWARD && result.status == TENON_OK) {
      if (std::optional<HostTensor> own = readOutputInContext(context, int32_t(position))) {
        result.outputs.push_back(*own);
        continue;
      }
      tenon_context_output_shape(context, int32_t(position), view.shape);
    }
    HostTensor &output =
        result.outputs.emplace_back(ElementType(view.dtype), ArrayRef(view.shape, view.rank));
    result.hasStrayWrite |= buffers[inputs.size() + position].readBack(&output);
  }
  return result;
}

} // namespace tenon::fuzz
