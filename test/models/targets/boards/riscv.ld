/* The board has only RAM, whose first part stands for flash. The rest is as in cortex_m.ld. */
MEMORY {
  flash (rx) : ORIGIN = 0x80000000, LENGTH = 512K
  ram (rw) : ORIGIN = 0x80100000, LENGTH = 512K
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.srodata*) } > flash
  .stack (NOLOAD) : { stack_bottom = .; . += 16K; stack_top = .; } > ram
  .data : { data_start = .; *(.data*) *(.sdata*) data_end = .; } > ram AT > flash
  data_image = LOADADDR(.data);
  .bss : { bss_start = .; *(.sbss*) *(.bss*) *(COMMON) bss_end = .; } > ram
  /DISCARD/ : { *(.eh_frame) }
}
