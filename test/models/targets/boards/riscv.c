/* Start-up code for a 32-bit core on QEMU's board "virt". */
#include "semihosting.h"

/* The instructions for control registers are an extension, which -march need not name. */
#define WITH_CSRS(code) ".option push\n.option arch, +zicsr\n" code "\n.option pop"

static uintptr_t ask_host(uintptr_t request, uintptr_t a, uintptr_t b, uintptr_t c) {
  uintptr_t arguments[] = {a, b, c};
  register uintptr_t a0 __asm__("a0") = request;
  register uintptr_t *a1 __asm__("a1") = arguments;
  /* The host knows a request by these three, uncompressed and in one page. */
  __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                   "slli zero, zero, 31\nebreak\nsrai zero, zero, 7\n.option pop"
                   : "+r"(a0)
                   : "r"(a1)
                   : "memory");
  return a0;
}

void board_read_clock(uint32_t words[2]) {
  uint32_t again;
  do
    __asm__ volatile(WITH_CSRS("csrr %0, minstreth\ncsrr %1, minstret\ncsrr %2, minstreth")
                     : "=r"(words[1]), "=r"(words[0]), "=r"(again));
  while (again != words[1]);
}

__attribute__((aligned(4))) static void fault(void) { stop(FAULTED); }

void boot(void) {
  __asm__ volatile(WITH_CSRS("csrw mtvec, %0") : : "r"(fault));
#ifdef __riscv_flen
  /* The floating-point unit starts off. */
  __asm__ volatile(WITH_CSRS("csrs mstatus, %0") : : "r"(1 << 13));
#endif
  start();
}

__attribute__((naked, section(".vectors"))) void reset(void) {
  __asm__("la sp, stack_top\nj boot");
}
