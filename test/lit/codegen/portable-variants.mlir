// RUN: tenon compile %s --target x86_64-linux-gnu --cpu portable --name m --emit llvm \
// RUN:   | FileCheck %s
// A portable object has each kernel once for each variant, with the features of that one.

!f32_4096 = !tenon.tensor<f32[4096]>

func.func @main(%arg0: !f32_4096, %arg1: !f32_4096) -> !f32_4096 {
  %0 = tenon.map add(%arg0, %arg1) : (!f32_4096, !f32_4096) -> !f32_4096
  return %0 : !f32_4096
}

// CHECK-DAG: define {{.*}} @m.kernel0.avx512({{.*}}#[[AVX512:[0-9]+]]
// CHECK-DAG: define {{.*}} @m.kernel0.avx2({{.*}}#[[AVX2:[0-9]+]]
// CHECK-DAG: define {{.*}} @m.kernel0.baseline({{.*}}#[[BASELINE:[0-9]+]]
// CHECK-DAG: attributes #[[AVX512]] = {{.*}}"target-cpu"="x86-64-v4"
// CHECK-DAG: attributes #[[AVX2]] = {{.*}}"target-cpu"="x86-64-v3"
// CHECK-DAG: attributes #[[BASELINE]] = {{.*}}"target-cpu"="x86-64"
