// The target for safetensors files.
#include "compiler/driver/Safetensors.h"
#include "test/fuzz/readers/Harness.h"

#include "llvm/Support/Endian.h"

namespace tenon::fuzz {
namespace {

void readAndWrite(llvm::StringRef contents) {
  std::optional<Safetensors> file = llvm::expectedToOptional(Safetensors::read(contents, nullptr));
  std::string written;
  llvm::raw_string_ostream stream(written);
  if (!file)
    return;
  expect(!llvm::errorToBool(file->write(stream)), "what was read can be written");
  std::optional<Safetensors> again = llvm::expectedToOptional(Safetensors::read(written, nullptr));
  auto isSame = [](const auto &a, const auto &b) {
    return a.first == b.first && a.second.getElementType() == b.second.getElementType() &&
           a.second.getShape() == b.second.getShape() && a.second.getBytes() == b.second.getBytes();
  };
  expect(again && again->metadata == file->metadata &&
             std::ranges::equal(again->tensors, file->tensors, isSame),
         "the tensors are the same after being written and read again");
}

} // namespace
} // namespace tenon::fuzz

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  llvm::StringRef contents(data, size);
  tenon::fuzz::readAndWrite(contents);
  // A mutation that changes the header's length seldom mends the number before it.
  if (size_t end = contents.rfind('}'); end != llvm::StringRef::npos && end >= 8) {
    std::string mended = contents.str();
    llvm::support::endian::write64le(mended.data(),
                                     size - contents.substr(end + 1).ltrim(' ').size() - 8);
    tenon::fuzz::readAndWrite(mended);
  }
  return 0;
}
