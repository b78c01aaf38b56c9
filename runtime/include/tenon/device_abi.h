/* The contract between objects compiled for a GPU and the device runtimes. Programs use device.h
 * instead: the layouts here change with TENON_ABI_VERSION.
 *
 * Such an object has the same `measure` and `run` functions as one for a CPU, and one variant
 * without features. Its `run` touches no tensor. It computes offsets, walks branches and loops, and
 * hands each kernel to the tenon_dispatcher that tenon_invocation.workspace points to. */
#ifndef TENON_DEVICE_ABI_H
#define TENON_DEVICE_ABI_H

#include "tenon/abi.h"
#include "tenon/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What every WebGPU device offers, and so what its kernels may ask for. */
#define TENON_DEVICE_ALIGNMENT 256
#define TENON_WEBGPU_BINDINGS 8 /* the fault record counts as one */

/* A kernel may read, and overwrite, the bytes from a binding's end up to a multiple of this. */
#define TENON_DEVICE_PADDING 16

/* Regions from 0 up are the positions of tenon_invocation.buffers. Those from TENON_REGION_LATE
 * down are the arenas that wait for sizes without a bound. */
enum {
  TENON_REGION_ARENA = -1,
  TENON_REGION_WEIGHTS = -2,
  TENON_REGION_SEED = -3,
  TENON_REGION_LATE = -4
};

/* One whole tensor, in bytes: an operand, a saved value, a constant or a buffer of the arena.
 * Every use of a tensor has the same three numbers, because they decide which of the device's
 * buffers holds it once a region outgrows one. An offset into the tensor is a parameter.
 *
 * `offset` is a multiple of TENON_DEVICE_ALIGNMENT. For WebGPU, no dispatch has a tensor twice. */
typedef struct tenon_binding {
  int64_t region;
  int64_t offset;
  int64_t size;
} tenon_binding;

typedef struct tenon_dispatch {
  int64_t kernel;      /* a position in tenon_device_program.kernels */
  int64_t group_count; /* of workgroups; nothing runs unless it is positive */
  const tenon_binding *bindings;
  const int64_t *parameters;
  const char *node; /* where the kernel comes from, for faults and timings; may be empty */
} tenon_dispatch;

/* After a status other than TENON_OK, `run` returns it at once and leaves the fault as it is. */
typedef struct tenon_dispatcher tenon_dispatcher;
struct tenon_dispatcher {
  tenon_status (*dispatch)(tenon_dispatcher *dispatcher, const tenon_dispatch *dispatch);
  /* Waits for what has been dispatched, and copies `size` bytes at `offset` of a tensor to `host`.
   */
  tenon_status (*read)(tenon_dispatcher *dispatcher, const tenon_binding *tensor, int64_t offset,
                       int64_t size, void *host);
  /* Stands for tenon_invocation.reserve: gives a late arena `size` bytes, of which its largest
   * tensor takes `largest`. What it held before is lost. `node` gave the size that it waits for. */
  tenon_status (*reserve)(tenon_dispatcher *dispatcher, int64_t region, int64_t size,
                          int64_t largest, const char *node);
  /* The first `size` bytes of a tensor are the unbounded output at `position` of
   * tenon_invocation.buffers. They are in the context when the call ends. */
  tenon_status (*deliver)(tenon_dispatcher *dispatcher, const tenon_binding *tensor, int64_t size,
                          int64_t position);
  /* Fails if a kernel that has been dispatched meets a fault, and waits only if one can. */
  tenon_status (*confirm)(tenon_dispatcher *dispatcher);
};

/* The runtime puts two parameters of its own, `group_count` and `tag`, before the dispatch's.
 * Workgroups and the grid have one dimension, as far as the kernel's work is concerned.
 *
 * OpenCL C, with `index` being int or long according to `parameter_size`:
 *
 *   kernel void NAME(global T *b0, ulong b0_bytes, ...,  // the tensor starts b0_bytes into b0
 *                    global int *fault,                  // only with `can_fault`
 *                    index group_count, index tag, index p0, ...)
 *
 * A kernel with `reqd_work_group_size(N / TURNS, 1, 1)` can do with a smaller workgroup. If that
 * macro is defined before the prelude, and is a divisor of N before the kernel, each invocation
 * does the work of so many. The number of workgroups stays the same.
 *
 * WGSL, where N is `binding_count`:
 *
 *   @group(0) @binding(0) var<storage, read> b0: array<T>;  // or read_write
 *   ...
 *   @group(0) @binding(N) var<uniform> parameters: P;       // i32 group_count, tag, p0, ...
 *   @group(0) @binding(N+1) var<storage, read_write> fault: array<atomic<i32>>;
 *
 * WebGPU forbids both kinds of access to one buffer in a dispatch, so inputs and weights are always
 * `read`, and outputs, states and the arena always `read_write`. The runtime folds a long grid: a
 * workgroup's number is id.y * num_workgroups.x + id.x, and those from `group_count` up must do
 * nothing.
 *
 * An index out of range is not used, and is reported so:
 *
 *   if (atomic_max(&fault[0], tag) == 0) { fault[1] = low half of the index;
 *                                          fault[2] = its high half; fault[3] = the extent; } */
typedef struct tenon_device_kernel {
  const char *name; /* of the entry point */
  const char *source;
  int32_t binding_count;
  int32_t parameter_count;  /* without the runtime's two */
  int32_t parameter_size;   /* 4, or for OpenCL also 8; a value that does not fit fails the call */
  int32_t workgroup_size;   /* in invocations */
  int32_t workgroup_memory; /* in bytes */
  int32_t can_fault;
} tenon_device_kernel;

/* What tenon_module.device points to. */
typedef struct tenon_device_program {
  /* A function of the object that calls tenon_opencl_backend or tenon_webgpu_backend. The symbol
   * is then bound lazily, and a shared library loads into a program that has neither. */
  const tenon_device_backend *(*get_backend)(void);
  /* Goes before the sources: for OpenCL once before all of them, for WebGPU before each. */
  const char *prelude;
  const tenon_device_kernel *kernels;
  int32_t kernel_count;
  int32_t uses_doubles; /* whether the kernels need a device that has f64 */
  /* The largest binding among the weights: how a message names it, and its bytes. */
  const char *largest_weight;
  int64_t largest_weight_size;
} tenon_device_program;

#ifdef __cplusplus
}
#endif

#endif
