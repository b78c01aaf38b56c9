/* The least program that calls a model, with the clock and the stack read around the call.
 *
 * The build defines what it does for static_model.c, and OUTPUT_SIZES. With MISALIGNED, tensors
 * start at odd addresses. The output is a `report`, and then the model's outputs. */
#include "board.h"
#include "model.h"

#ifndef MODEL_WORKSPACE_SIZE
#define MODEL_WORKSPACE_SIZE (128 << 10)
#endif

#ifdef MISALIGNED
enum { SKEW = 1, STAGING = ROOM + 64 * TENON_ALIGNMENT };
#else
enum { SKEW = 0, STAGING = 0 };
#endif

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define PAINT 0xC5A3E1D7U

extern uint32_t stack_bottom[];

static const size_t input_sizes[] = {INPUT_SIZES}, sizes[] = {INPUT_SIZES, OUTPUT_SIZES};
static char memory[MODEL_CONTEXT_SIZE + MODEL_WORKSPACE_SIZE + STAGING];
static int64_t tensors[ROOM / 8 + 2 * COUNT(sizes)];
static void *buffers[COUNT(sizes)];

/* The first two readings of the clock have nothing between them, and the last two the call. */
static struct {
  uint32_t clocks[3][2], stack, ram;
} report;

__attribute__((always_inline)) static inline uint32_t *get_stack_pointer(void) {
  uint32_t *pointer;
#ifdef __riscv
  __asm__ volatile("mv %0, sp" : "=r"(pointer));
#else
  __asm__ volatile("mov %0, sp" : "=r"(pointer));
#endif
  return pointer;
}

int run_model(void) {
  static const int64_t dims[] = {DIMS};
  (void)dims;
  tenon_context *context;
  tenon_status status =
      tenon_context_create_in(&model_module, NULL, memory, sizeof(memory), &context);
  if (status)
    return status;
  int64_t *next = tensors;
  for (size_t i = 0; i < COUNT(sizes); ++i) {
    buffers[i] = (char *)next + SKEW;
    next += (SKEW + sizes[i] + 7) / 8;
    if (i < COUNT(input_sizes))
      board_read(buffers[i], sizes[i]);
  }

  volatile uint32_t *top = get_stack_pointer(), *word;
  for (word = stack_bottom; word < top; ++word)
    *word = PAINT;
  board_read_clock(report.clocks[0]);
  board_read_clock(report.clocks[1]);
  status = model_run(context, ARGUMENTS);
  board_read_clock(report.clocks[2]);
  for (word = stack_bottom; *word == PAINT;)
    ++word;

  report.stack = (uint32_t)(top - word) * sizeof(*word);
  report.ram = sizeof(memory);
  board_write(&report, sizeof(report));
  for (size_t i = COUNT(input_sizes); i < COUNT(sizes); ++i)
    board_write(buffers[i], sizes[i]);
  return status;
}
