// The target for weight files, which the runtime either maps or is given in memory.
#include "tenon/abi.h"
#include "test/fuzz/readers/Harness.h"

#include <cstring>

using namespace tenon;

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // A file must agree with the header in its module, which mutation would never get past. So the
  // module expects what the input says, or for odd sizes something else.
  tenon_weights_header expected = {};
  std::memcpy(&expected, data, std::min(size, sizeof(expected)));
  if (size % 2)
    reinterpret_cast<char *>(&expected)[size / 2 % sizeof(expected)] ^= 1;
  tenon_module module = {.abi_version = TENON_ABI_VERSION};
  module.weights_header = &expected;

  // Unlike a mapping, this has its end watched by the sanitizer.
  void *copy = ::operator new(size, std::align_val_t(TENON_ALIGNMENT));
  std::memcpy(copy, data, size);
  tenon_weights attached, opened;
  tenon_status status = tenon_weights_attach(&attached, &module, copy, size);
  fuzz::expect(status ==
                   tenon_weights_open(&opened, &module, fuzz::putInFile({data, size}).c_str()),
               "a file and its copy in memory are judged alike");
  fuzz::expect((status == TENON_OK) == (*attached.error == '\0'), "a failure has a message");
  fuzz::expect(tenon_weights_verify(&attached) == tenon_weights_verify(&opened),
               "a file and its copy in memory have one checksum");
  tenon_weights_close(&attached);
  tenon_weights_close(&opened);
  ::operator delete(copy, std::align_val_t(TENON_ALIGNMENT));
  return 0;
}
