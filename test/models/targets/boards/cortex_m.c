/* Start-up code for QEMU's MPS2 and MPS3 boards. */
#include "semihosting.h"

extern char stack_top[];

static uintptr_t ask_host(uintptr_t request, uintptr_t a, uintptr_t b, uintptr_t c) {
  uintptr_t arguments[] = {a, b, c};
  register uintptr_t r0 __asm__("r0") = request;
  register uintptr_t *r1 __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

void board_read_clock(uint32_t words[2]) {
  enum { HUNDREDTHS = 5, TICKS = 6 };
  /* The MPS3 is the one with a Cortex-M55. */
  int is_mps3 = (*(const volatile uint32_t *)0xE000ED00 >> 4 & 0xFFF) == 0xD22;
  const volatile uint32_t *counters = is_mps3 ? (uint32_t *)0x49302000 : (uint32_t *)0x40028000;
  words[0] = counters[TICKS];
  words[1] = counters[HUNDREDTHS];
}

static void fault(void) { stop(FAULTED); }

void reset(void) {
#ifdef __ARM_FP
  /* The floating-point and vector units start off. */
  *(volatile uint32_t *)0xE000ED88 |= 0xFU << 20;
  __asm__ volatile("dsb; isb" ::: "memory");
#endif
  start();
}

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
