"""Writes model.onnx, with two operators that Tenon lacks, and snake.onnx, which defines one."""

import onnx

MODEL = """
<ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
smooth (float[batch, samples] x) => (float[batch, kept] y) {
  filtered = com.example.Median <window = 3> (x)
  y = com.example.Snake <alpha = 2.0> (filtered)
}
"""

SNAKE = """
<domain: "com.example", opset_import: ["" : 21]>
Snake <alpha: float = 1.0> (x) => (y) {
  given = Constant <value_float: float = @alpha> ()
  a = CastLike (given, x)
  ax = Mul (a, x)
  s = Sin (ax)
  square = Mul (s, s)
  ripple = Div (square, a)
  y = Add (x, ripple)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
with open("snake.onnx", "wb") as file:
    file.write(onnx.parser.parse_function(SNAKE).SerializeToString())
