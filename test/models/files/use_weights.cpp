// Runs x -> y = x * w + b, both f32[3], with weights from a file, and prints what happened.
//
//   program open|attach|verify FILE
#include "model.h"
#include "tenon/tenon.hpp"

#include <cstdio>
#include <string_view>

int main(int, char **arguments) {
  std::string_view mode = arguments[1];
  tenon::Context first, second;
  if (first.create(model_module) != TENON_NO_WEIGHTS)
    return 100;

  tenon::Weights weights;
  tenon_status status = TENON_OK;
  if (mode == "attach") {
    alignas(TENON_ALIGNMENT) static char bytes[4096];
    size_t size = fread(bytes, 1, sizeof(bytes), fopen(arguments[2], "rb"));
    if (weights.attach(model_module, bytes + 8, size) != TENON_INVALID_ARGUMENT)
      return 100;
    status = weights.attach(model_module, bytes, size);
  } else {
    status = weights.open(model_module, arguments[2]);
  }
  if (!status && mode == "verify")
    status = weights.verify();
  if (status) {
    puts(weights.error());
    return status;
  }

  float x[] = {1, 2, 3}, y[3], z[3];
  if (first.create(weights.module()) || second.create(weights.module()) ||
      model_run(first.get(), x, y) || second.call({tenon::view(y, {3})}, {tenon::view(z, {3})}))
    return 100;
  printf("%g %g %g\n", z[0], z[1], z[2]);
}
