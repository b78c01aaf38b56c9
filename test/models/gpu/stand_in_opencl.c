/* Stands before the real OpenCL library. It counts waits, and with FEW_REGISTERS lets every other
 * kernel have only so many invocations, as a phone does to those that need many registers. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int submissions, waits;

cl_int clFinish(cl_command_queue queue) {
  ++submissions;
  ++waits;
  return REAL(clFinish)(queue);
}

#ifdef FEW_REGISTERS
static size_t get_limit(cl_kernel kernel) {
  char name[256];
  clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof(name), name, NULL);
  return name[strlen(name) - 1] % 2 ? 256 : FEW_REGISTERS;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info what, size_t size, void *answer,
                                size_t *written) {
  cl_int code = REAL(clGetKernelWorkGroupInfo)(kernel, device, what, size, answer, written);
  if (what == CL_KERNEL_WORK_GROUP_SIZE)
    *(size_t *)answer = get_limit(kernel);
  return code;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const size_t *offset, const size_t *all, const size_t *group,
                              cl_uint count, const cl_event *before, cl_event *event) {
  if (*group > get_limit(kernel))
    return CL_OUT_OF_RESOURCES;
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, all, group, count, before,
                                      event);
}
#endif
