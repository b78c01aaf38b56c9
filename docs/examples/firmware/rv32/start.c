/* The first instructions of a RISC-V core, and its way to call the debugger. */
#include "board.h"

/* The instructions for control registers are an extension, which -march need not name. */
#define WITH_CSRS(code) ".option push\n.option arch, +zicsr\n" code "\n.option pop"

void board_ask_host(uintptr_t request, const void *argument) {
  register uintptr_t a0 __asm__("a0") = request;
  register const void *a1 __asm__("a1") = argument;
  /* The host knows a request by these three, uncompressed and in one page. */
  __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                   "slli zero, zero, 31\nebreak\nsrai zero, zero, 7\n.option pop"
                   : "+r"(a0)
                   : "r"(a1)
                   : "memory");
}

__attribute__((aligned(4))) static void fault(void) { board_stop(99); }

void boot(void) {
  __asm__ volatile(WITH_CSRS("csrw mtvec, %0") : : "r"(fault));
#ifdef __riscv_flen
  /* The floating-point unit starts off, and a model uses it. */
  __asm__ volatile(WITH_CSRS("csrs mstatus, %0") : : "r"(1 << 13));
#endif
  board_start();
}

__attribute__((naked, section(".vectors"))) void reset(void) {
  __asm__("la sp, stack_top\nj boot");
}
