// RUN: tenon-opt %s | tenon-opt | FileCheck %s
// Extents are printed in their normal form, which parses back.

func.func private @polynomial(!tenon.tensor<f32[(n + 1) * (n - 1), 2 + n - 2]>)
// CHECK: f32[n*n - 1, n]

func.func private @functions(!tenon.tensor<bool[floordiv(2*n + 3, 2), min(512, n), max(n, 0)]>)
// CHECK: bool[n + 1, min(n, 512), n]

func.func private @quoted(!tenon.tensor<complex64["batch size", "min"]>)
// CHECK: complex64["batch size", "min"]
