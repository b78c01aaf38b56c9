// RUN: tenon-opt --canonicalize %s | FileCheck %s --implicit-check-not="= tenon."
// A cast to f16 rounds what may have been computed in f32.

!f16_2 = !tenon.tensor<f16[2]>

func.func @main(%x: !f16_2) -> !f16_2 {
  %a = tenon.map cast(%x) : (!f16_2) -> !f16_2
  return %a : !f16_2
}

// CHECK: = tenon.map cast
