/* A checkpoint in memory. */
#include "tenon/grad.h"

int main(void) {
  static char sector[1024];
  const float value = 2.5f;
  tenon_tensor view = tenon_tensor_view(&value, TENON_F32, 0, NULL);
  tenon_tape *tape;
  tenon_variable scale;
  size_t size;
  int64_t position;
  if (tenon_tape_create(NULL, &tape))
    return 1;
  int works = !tenon_parameter_create(tape, "scale", &view, &scale) &&
              !tenon_checkpoint_size(tape, &size) && size <= sizeof(sector) &&
              !tenon_checkpoint_save_memory(tape, sector, size, 7) &&
              !tenon_checkpoint_load_memory(tape, sector, sizeof(sector), &position) &&
              position == 7;
  tenon_tape_destroy(tape);
  return !works;
}
