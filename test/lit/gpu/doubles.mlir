// RUN: tenon-opt %s --tenon-attach-target=device=opencl --tenon-pipeline --tenon-print-sources -o /dev/null \
// RUN:   | FileCheck %s
// RUN: not tenon compile %s --device webgpu -o %t.o 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WGSL
// f64 is an extension of OpenCL. For WebGPU, a function of it is refused at its node.

!f64_4 = !tenon.tensor<f64[4]>

func.func @main(%arg0: !f64_4) -> !f64_4 {
  %0 = tenon.map exp(%arg0) : (!f64_4) -> !f64_4 loc("grow"("exp"))
  return %0 : !f64_4
}

// CHECK: #pragma OPENCL EXTENSION cl_khr_fp64 : enable
// WGSL: node "grow" (exp): WebGPU has no f64 beyond plain arithmetic; convert the model to f32, or use --device opencl
