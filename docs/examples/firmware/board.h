/* The little that these programs need of a board. Text goes to the debugger, or the emulator. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

#define BOARD_STACK_SIZE 4096

/* Prints a line, with the numbers rounded. */
void board_print_numbers(const char *label, const float *values, int count);

/* Between board.c and each core's start.c. */
void board_start(void);
void board_stop(int status);
void board_ask_host(uintptr_t request, const void *argument);

#endif
