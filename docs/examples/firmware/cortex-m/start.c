/* The first instructions of a Cortex-M, and its way to call the debugger. */
#include "board.h"

extern char stack_top[];

void board_ask_host(uintptr_t request, const void *argument) {
  register uintptr_t r0 __asm__("r0") = request;
  register const void *r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void fault(void) { board_stop(99); }

void reset(void) {
#ifdef __ARM_FP
  /* The floating-point and vector units start off, and a model uses them. */
  *(volatile uint32_t *)0xE000ED88 |= 0xFU << 20;
  __asm__ volatile("dsb; isb" ::: "memory");
#endif
  board_start();
}

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
