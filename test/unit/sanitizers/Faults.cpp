// Misuses the runtime in the way that its argument names. The faults happen inside the runtime, so
// a report shows that the sanitizer works on this machine, and that it is watching that code.
#include "tenon/grad.h"

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

void readFreedMemory() {
  void *volatile block = calloc(1, sizeof(tenon_tensor));
  free(block);
  tenon_tensor_size(static_cast<tenon_tensor *>(block));
}

void readAfterReset() {
  tenon_tape *tape = nullptr;
  double number = 1;
  tenon_tensor value = tenon_tensor_view(&number, TENON_F64, 0, nullptr);
  tenon_variable variable;
  tenon_tape_create(nullptr, &tape);
  tenon_variable_create(tape, &value, 0, &variable);
  tenon_variable_value(tape, variable, &value);
  tenon_tape_reset(tape);
  tenon_parameter_create(tape, "stale", &value, &variable);
  tenon_tape_destroy(tape);
}

void readMisaligned() {
  alignas(tenon_tensor) char bytes[sizeof(tenon_tensor) + 1] = {};
  tenon_tensor_size(reinterpret_cast<tenon_tensor *>(bytes + 1));
}

/// Several times, as a pointer that lingers in a register hides one.
void leak() {
  for (int count = 0; count < 10; ++count) {
    tenon_tape *tape = nullptr;
    tenon_tape_create(nullptr, &tape);
  }
}

void shareTape() {
  tenon_tape *tape = nullptr;
  tenon_tape_create(nullptr, &tape);
  // This keeps the two apart in time, where a race can be missed, but orders no memory.
  std::atomic<bool> isDone = false;
  std::thread other([&] {
    tenon_tape_set_recording(tape, 0);
    isDone.store(true, std::memory_order_relaxed);
  });
  while (!isDone.load(std::memory_order_relaxed))
    std::this_thread::yield();
  tenon_tape_set_recording(tape, 1);
  other.join();
  tenon_tape_destroy(tape);
}

constexpr struct {
  std::string_view name;
  void (*commit)();
} faults[] = {{"freed", readFreedMemory},
              {"reset", readAfterReset},
              {"misaligned", readMisaligned},
              {"leak", leak},
              {"race", shareTape}};

} // namespace

int main(int count, char **arguments) {
  for (auto [name, commit] : faults)
    if (count > 1 && name == arguments[1])
      commit();
}
