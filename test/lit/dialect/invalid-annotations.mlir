// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// Every attribute of the dialect is declared, and a module keeps the promises of its stage.

!t = !tenon.tensor<f32[8]>

func.func @main(%x: !t) {
  // expected-error @+1 {{is not declared, or does not fit here}}
  %y = tenon.map neg(%x) {tenon.tiled} : (!t) -> !t
  return
}

// -----

!t = !tenon.tensor<f32[8]>

// expected-error @+1 {{is not declared, or does not fit here}}
func.func @main(%x: !t {tenon.name = 3}) {
  return
}

// -----

!t = !tenon.tensor<f32[8]>

// expected-error @+1 {{is not declared, or does not fit here}}
func.func @main(%x: !t) -> (!t {tenon.state = 1}) {
  return %x : !t
}

// -----

!t = !tenon.tensor<f32[8]>

// expected-error @+1 {{is not declared, or does not fit here}}
func.func @main(%x: !t) attributes {tenon.role = #tenon.role<forward>} {
  return
}

// -----

// expected-error @+1 {{needs its tenon.target}}
module attributes {tenon.stage = #tenon.stage<layout>} {
  func.func @main() {
    return
  }
}

// -----

!t = !tenon.tensor<f32[8]>

module attributes {tenon.stage = #tenon.stage<simplify>} {
  func.func @main() {
    // expected-error @+1 {{comes only with fusion}}
    %y = tenon.buffer : !t
    return
  }
}
