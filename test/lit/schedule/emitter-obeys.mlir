// RUN: tenon-opt %s --tenon-attach-target=cpu=avx2 --tenon-pipeline \
// RUN:   | sed -E 's/ rows = [0-9]+, vectors = [0-9]+/ rows = 3, vectors = 1/' \
// RUN:   | tenon-opt --tenon-emit-loops | tee %t | FileCheck %s
// RUN: tenon-opt %t --tenon-convert-to-llvm | FileCheck %s --check-prefix=LLVM --implicit-check-not=scf.
// A schedule that has been edited gives other loops.

!x = !tenon.tensor<f32[48, 48]>

func.func @main(%x: !x, %w: !x) -> !x {
  %y = tenon.matmul %x, %w : (!x, !x) -> !x
  return %y : !x
}

// CHECK: scf.for {{.*}} -> (vector<8xf32>, vector<8xf32>, vector<8xf32>)
// LLVM: llvm.intr.fmuladd
