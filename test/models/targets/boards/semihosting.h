/* The start-up that all boards share, and files on the host through semihosting. A board's source
 * includes this once, and defines ask_host(). */
#ifndef TENON_TEST_MODELS_BOARDS_SEMIHOSTING_H
#define TENON_TEST_MODELS_BOARDS_SEMIHOSTING_H

#include "board.h"

#include <string.h>

enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, EXIT = 0x20, FAULTED = 99 };

extern char data_image[], data_start[], data_end[], bss_start[], bss_end[];

static uintptr_t input, output;

static uintptr_t ask_host(uintptr_t request, uintptr_t a, uintptr_t b, uintptr_t c);

static void stop(int status) {
  const uintptr_t application_exit = 0x20026;
  ask_host(EXIT, application_exit, (uintptr_t)status, 0);
}

void board_read(void *data, size_t size) { ask_host(READ, input, (uintptr_t)data, size); }
void board_write(const void *data, size_t size) { ask_host(WRITE, output, (uintptr_t)data, size); }

static void start(void) {
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  const uintptr_t read_binary = 1, write_binary = 5;
  input = ask_host(OPEN, (uintptr_t)"input.bin", read_binary, strlen("input.bin"));
  output = ask_host(OPEN, (uintptr_t)"output.bin", write_binary, strlen("output.bin"));
  stop(run_model());
}

#endif
