/* Where each part of a program goes. The stack comes first in RAM, so that it cannot overflow into
 * data unnoticed. There is no heap. */
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.srodata*) } > flash
  .ARM.exidx : { *(.ARM.exidx*) } > flash
  .stack (NOLOAD) : { KEEP(*(.stack)) stack_top = .; } > ram
  .data : { data_start = .; *(.data*) *(.sdata*) data_end = .; } > ram AT > flash
  data_image = LOADADDR(.data);
  .bss : { bss_start = .; *(.sbss*) *(.bss*) *(COMMON) bss_end = .; } > ram
  /DISCARD/ : { *(.eh_frame) }
}
