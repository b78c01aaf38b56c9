// RUN: tenon-opt --tenon-fuse=enabled=false %s | FileCheck %s
// A buffer has the order of axes that layout asks for. A skewed stride gains a cache line where it
// would be a multiple of eight.

!t = !tenon.tensor<f32[4, 5, 128]>

func.func @main(%x: !t) -> !t {
  %a = tenon.map exp(%x) {tenon.storage = {order = array<i64: 1, 0, 2>, skewed_axes = 2}} : (!t) -> !t
  %b = tenon.map neg(%a) : (!t) -> !t
  return %b : !t
}

// CHECK: tenon.buffer : !tenon.tensor<f32[5, 576]>
// CHECK: tenon.strides = {{.*}}[144, 576, 1]
