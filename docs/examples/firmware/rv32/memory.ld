MEMORY {
  flash (rx) : ORIGIN = 0x80000000, LENGTH = 128K
  ram (rw) : ORIGIN = 0x80100000, LENGTH = 32K
}
INCLUDE sections.ld
