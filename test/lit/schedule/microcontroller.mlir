// RUN: tenon-opt %s --tenon-attach-target='target=thumbv6m-none-eabi cpu=cortex-m0' \
// RUN:   --tenon-pipeline=to=schedule | FileCheck %s --implicit-check-not=tenon.copy
// Without caches there is nothing to pack for, to prefetch or to claim.

!x = !tenon.tensor<f32[256, 256]>

func.func @main(%x: !x, %w: !x) -> !x {
  %y = tenon.matmul %x, %w : (!x, !x) -> !x
  return %y : !x
}

// CHECK: caches = <line = 32, band = 32768>
// CHECK: tenon.contract {{.*}} prefetch = nothing>
