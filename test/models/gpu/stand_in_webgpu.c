/* Stands before the real wgpu-native, and counts submissions and waits. Macros make it differ:
 *
 *   VERSION        what it reports
 *   LONGER_LIMITS  it has one more limit, as a later version might
 *   FINITE         its floats have no infinities or NaN: a shader gets that number in their place
 */
#define _GNU_SOURCE
#include "wgpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int submissions, waits;

void wgpuQueueSubmit(WGPUQueue queue, size_t count, const WGPUCommandBuffer *commands) {
  ++submissions;
  REAL(wgpuQueueSubmit)(queue, count, commands);
}

WGPUBool wgpuDevicePoll(WGPUDevice device, WGPUBool wait, const WGPUSubmissionIndex *index) {
  waits += wait != 0;
  return REAL(wgpuDevicePoll)(device, wait, index);
}

#ifdef VERSION
uint32_t wgpuGetVersion(void) { return VERSION; }
#endif

#ifdef LONGER_LIMITS
WGPUStatus wgpuAdapterGetLimits(WGPUAdapter adapter, WGPULimits *limits) {
  memset(limits + 1, 0, sizeof(uint32_t));
  return REAL(wgpuAdapterGetLimits)(adapter, limits);
}
#endif

#ifdef FINITE
/* Floats come from bits and end as bits, and the long functions are chains of fma. */
static const char *const replacements[][2] = {{"bitcast<f32>(", "finite_from_bits("},
                                              {"bitcast<u32>(", "finite_to_bits("},
                                              {"fma(", "finite_fma("}};
static const char definitions[] =
    "fn finite_from_bits(x: u32) -> f32 {"
    "  return select(bitcast<f32>(x), %ff, (x & 0x7f800000u) == 0x7f800000u); }"
    "fn finite_to_bits(x: f32) -> u32 { return bitcast<u32>(finite_from_bits(bitcast<u32>(x))); }"
    "fn finite_fma(a: f32, b: f32, c: f32) -> f32 {"
    "  return finite_from_bits(bitcast<u32>(fma(a, b, c))); }";

WGPUShaderModule wgpuDeviceCreateShaderModuleTrusted(WGPUDevice device,
                                                     const WGPUShaderModuleDescriptor *given,
                                                     WGPUShaderRuntimeChecks checks) {
  WGPUShaderSourceWGSL source = *(const WGPUShaderSourceWGSL *)given->nextInChain;
  char *text = NULL;
  FILE *stream = open_memstream(&text, &source.code.length);
  for (const char *next = source.code.data; *next;) {
    int row = 0;
    while (row < 3 && strncmp(next, replacements[row][0], strlen(replacements[row][0])) != 0)
      ++row;
    if (row == 3) {
      fputc(*next++, stream);
    } else {
      fputs(replacements[row][1], stream);
      next += strlen(replacements[row][0]);
    }
  }
  fprintf(stream, definitions, FINITE);
  fclose(stream);
  source.code.data = text;
  WGPUShaderModuleDescriptor descriptor = *given;
  descriptor.nextInChain = &source.chain;
  WGPUShaderModule module = REAL(wgpuDeviceCreateShaderModuleTrusted)(device, &descriptor, checks);
  free(text);
  return module;
}
#endif
