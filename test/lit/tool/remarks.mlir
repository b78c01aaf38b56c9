// RUN: tenon compile %s --precision bf16 --remarks -o %t.o 2>&1 | FileCheck %s
// RUN: tenon compile %s --precision bf16 -o %t.o 2>&1 | count 0
// Each remark names the node and the reason, and there are none unless they are asked for.

!x = !tenon.tensor<f32[64, 64]>

func.func @main(%q: !x, %k: !x, %v: !x) -> (!x, !x) {
  %s = tenon.matmul %q, %k : (!x, !x) -> !x loc("scores")
  %p = tenon.softmax %s axis 1 : (!x) -> !x loc("weights")
  %e = tenon.map exp(%v) : (!x) -> !x loc("values")
  %y = tenon.matmul %p, %e : (!x, !x) -> !x loc("mix")
  return %y, %p : !x, !x
}

// CHECK: "weights"{{.*}}attention is not recovered{{.*}}its weights have another use
// CHECK: "scores"{{.*}}not narrowed to bf16
// CHECK: "values"{{.*}}is not fused into its users
