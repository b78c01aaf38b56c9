/* What the MPS2 and MPS3 boards have in common. The stack comes first, so that it cannot overflow
 * into data unnoticed. There is no heap: malloc would not link. */
MEMORY {
  flash (rx) : ORIGIN = 0, LENGTH = 512K
  ram (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
  .ARM.exidx : { *(.ARM.exidx*) } > flash
  .stack (NOLOAD) : { stack_bottom = .; . += 16K; stack_top = .; } > ram
  .data : { data_start = .; *(.data*) data_end = .; } > ram AT > flash
  data_image = LOADADDR(.data);
  .bss : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > ram
}
