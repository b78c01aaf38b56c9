// RUN: tenon-opt --tenon-fuse=enabled=false %s | FileCheck %s
// A buffer has the order of axes that layout asks for. A skewed stride gains a cache line where it
// would be a multiple of eight.

!t = !tenon.tensor<f32[4, 5, 128]>
!w = !tenon.tensor<f32[4, 128, 128]>

func.func @main(%x: !t, %w: !w) -> !t {
  %a = tenon.contract %x, %w depth [128] encoding <>
      {storage = #tenon.storage<order = [1, 0, 2], skewed_axes = 2>} : (!t, !w) -> !t
  %b = tenon.map neg(%a) : (!t) -> !t
  return %b : !t
}

// CHECK: tenon.buffer : !tenon.tensor<f32[5, 576]>
// CHECK: tenon.strides = {{.*}}[144, 576, 1]
