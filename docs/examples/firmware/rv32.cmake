# A 32-bit RISC-V core without a floating-point unit, as on QEMU's board virt.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR riscv32)
set(CMAKE_C_COMPILER riscv64-unknown-elf-gcc)
set(CMAKE_C_FLAGS_INIT "-march=rv32imac -mabi=ilp32 --specs=picolibc.specs")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(BOARD rv32)

# Debian's compiler comes without C++ headers. The runtime needs only templates, so those of
# libstdc++-arm-none-eabi-dev will do. With a toolchain that has its own, leave this out.
file(GLOB headers /usr/include/newlib/c++/* /usr/include/newlib/c++/*/arm-none-eabi)
list(TRANSFORM headers PREPEND -I)
list(JOIN headers " " headers)
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} ${headers}")
