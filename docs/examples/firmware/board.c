/* What runs before and after main() on any core, and printing without printf. */
#include "board.h"

#include <string.h>

/* Requests of semihosting. */
enum { WRITE_TEXT = 0x04, EXIT = 0x20 };

extern char data_image[], data_start[], data_end[], bss_start[], bss_end[];
int main(void);

__attribute__((section(".stack"), aligned(16), used)) static char stack[BOARD_STACK_SIZE];

void board_start(void) {
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  board_stop(main());
}

void board_stop(int status) {
  const uintptr_t application_exit = 0x20026, arguments[] = {application_exit, (uintptr_t)status};
  board_ask_host(EXIT, arguments);
}

void board_print_numbers(const char *label, const float *values, int count) {
  board_ask_host(WRITE_TEXT, label);
  for (int i = 0; i < count; ++i) {
    char text[16] = "", *first = text + sizeof(text) - 1;
    uint32_t magnitude = (uint32_t)((values[i] < 0 ? -values[i] : values[i]) + 0.5F);
    do
      *--first = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (values[i] <= -0.5F)
      *--first = '-';
    *--first = ' ';
    board_ask_host(WRITE_TEXT, first);
  }
  board_ask_host(WRITE_TEXT, "\n");
}
