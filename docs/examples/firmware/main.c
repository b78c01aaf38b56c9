/* Calls sensor.json on a microcontroller with no system or heap. The model turns the readings of an
 * accelerometer into thousandths of a g.
 *
 *   cmake -B build --toolchain cortex-m4.cmake -DCMAKE_BUILD_TYPE=MinSizeRel && cmake --build build
 *   qemu-system-arm -M mps2-an386 -nographic -semihosting -kernel build/correct
 *
 * Or with rv32.cmake:
 *
 *   qemu-system-riscv32 -M virt -bios none -nographic -semihosting -kernel build/correct */
#include "board.h"
#include "sensor.h"

/* The rest is for main(), and for interrupts. */
_Static_assert(SENSOR_STACK_SIZE + 512 <= BOARD_STACK_SIZE, "the stack is too small");

static char memory[SENSOR_CONTEXT_SIZE + SENSOR_WORKSPACE_SIZE];

int main(void) {
  static const float readings[][SENSOR_READING_COUNT] = {{-16, 8, 240}, {248, -12, -4}};
  float force[SENSOR_FORCE_COUNT];

  tenon_context *context;
  tenon_status status =
      tenon_context_create_in(&sensor_module, NULL, memory, sizeof(memory), &context);
  for (size_t i = 0; status == TENON_OK && i < sizeof(readings) / sizeof(*readings); ++i) {
    status = sensor_run(context, readings[i], force);
    if (status == TENON_OK)
      board_print_numbers("force", force, SENSOR_FORCE_COUNT);
  }
  return status;
}
