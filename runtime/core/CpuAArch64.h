// Asks the operating system which extensions an AArch64 CPU has.
#ifndef TENON_RUNTIME_CORE_CPUAARCH64_H
#define TENON_RUNTIME_CORE_CPUAARCH64_H

#include <cstdint>

namespace tenon::runtime {

/// Gives the bits TENON_AARCH64_*. Where there is no system to ask, it returns false, and gives
/// those that the runtime itself was compiled for.
bool readAArch64Extensions(uint32_t &extensions);

} // namespace tenon::runtime

#endif
