MEMORY {
  flash (rx) : ORIGIN = 0, LENGTH = 128K
  ram (rw) : ORIGIN = 0x20000000, LENGTH = 32K
}
INCLUDE sections.ld
