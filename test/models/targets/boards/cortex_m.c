/* Start-up code for QEMU's MPS2 and MPS3 boards, and files on the host through semihosting. */
#include "board.h"

#include <stdint.h>
#include <string.h>

enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, EXIT = 0x20, FAULTED = 99 };

extern char data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

static uintptr_t input, output;

static uintptr_t ask_host(uintptr_t request, uintptr_t a, uintptr_t b, uintptr_t c) {
  uintptr_t arguments[] = {a, b, c};
  register uintptr_t r0 __asm__("r0") = request;
  register uintptr_t *r1 __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

static void stop(int status) {
  const uintptr_t application_exit = 0x20026;
  ask_host(EXIT, application_exit, (uintptr_t)status, 0);
}

void board_read(void *data, size_t size) { ask_host(READ, input, (uintptr_t)data, size); }
void board_write(const void *data, size_t size) { ask_host(WRITE, output, (uintptr_t)data, size); }

static void fault(void) { stop(FAULTED); }

void reset(void) {
#ifdef __ARM_FP
  /* The floating-point and vector units start off. */
  *(volatile uint32_t *)0xE000ED88 |= 0xFU << 20;
  __asm__ volatile("dsb; isb" ::: "memory");
#endif
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  const uintptr_t read_binary = 1, write_binary = 5;
  input = ask_host(OPEN, (uintptr_t)"input.bin", read_binary, strlen("input.bin"));
  output = ask_host(OPEN, (uintptr_t)"output.bin", write_binary, strlen("output.bin"));
  stop(run_model());
}

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
