/* What the programs here need of the machine that they run on. */
#ifndef TENON_TEST_MODELS_BOARDS_BOARD_H
#define TENON_TEST_MODELS_BOARDS_BOARD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __wasm__
#define BOARD_FUNCTION(name) __attribute__((import_module("board"), import_name(name)))
#else
#define BOARD_FUNCTION(name)
#endif

/* These go on through input.bin and output.bin. */
BOARD_FUNCTION("read") void board_read(void *data, size_t size);
BOARD_FUNCTION("write") void board_write(const void *data, size_t size);

/* Two words that count emulated time; machines.py knows what each board's mean. */
void board_read_clock(uint32_t words[2]);

/* Returns a tenon_status. After a failure, the output is the message. */
int run_model(void);

#endif
