// RUN: tenon-opt %s --tenon-attach-target=cpu=x86-64-v3 --tenon-pipeline --tenon-emit-loops \
// RUN:   | FileCheck %s
// A long sum keeps vectors of partial sums, and combines their lanes only at the end.

!f32_1 = !tenon.tensor<f32[1]>
!f32_4096 = !tenon.tensor<f32[4096]>

func.func @main(%arg0: !f32_4096) -> !f32_1 {
  %0 = tenon.reduce add %arg0 axes [0] : (!f32_4096) -> !f32_1
  return %0 : !f32_1
}

// CHECK: scf.for {{.*}} iter_args({{.*}} -> (vector<[[#LANES:]]xf32>)
// CHECK-NOT: {{vector.shuffle|vector.reduction}}
// CHECK: arith.addf {{.*}} : vector<[[#LANES]]xf32>
// CHECK-NEXT: scf.yield
