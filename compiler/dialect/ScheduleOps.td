// The ops of a scheduled model: buffers, and launches of kernels that read and write them.
include "compiler/dialect/Dialect.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tenon_BufferOp : Op<Tenon_Dialect, "buffer"> {
  let summary = "Memory for a tensor: an output of the function, or a span of the arena";
  let description = [{
    The planner places a buffer of static size at a byte `offset`. Once sizes are dynamic it orders
    buffers instead: each starts at `offset`, or after the last to end of those it is `above`.
  }];
  let arguments = (ins Variadic<Tenon_Tensor>:$above, OptionalAttr<I64Attr>:$offset);
  let results = (outs Tenon_Tensor:$result);
  let assemblyFormat = [{
    (`offset` $offset^)? (`above` `(` $above^ `:` qualified(type($above)) `)`)? attr-dict `:`
    qualified(type($result))
  }];
}

def Tenon_LaunchOp : Op<Tenon_Dialect, "launch"> {
  let summary = "Runs a kernel over parts of buffers";
  let description = [{
    A kernel is a private function of graph ops. Each argument and then each result has one of
    `buffers`, where it starts at its entry of `offsets`. It is laid out by its `tenon.strides`
    attribute, or else in row-major order. Offsets and strides count elements. The kernel sees the
    model's symbols, and the entries of `parameters` as further ones.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Tenon_Tensor>:$buffers,
                       Tenon_Exprs:$offsets, OptionalAttr<DictionaryAttr>:$parameters);
  let assemblyFormat =
      "$kernel `(` $buffers `)` `offsets` $offsets attr-dict `:` qualified(type($buffers))";
  let hasVerifier = 1;
}

def Tenon_AppendOp : Op<Tenon_Dialect, "append", [Pure]> {
  let summary = "A concat whose result is the next value of a state, and so extends it in place";
  let description = [{
    `state` is an argument of the function, and has room along `axis`. Only `items` are written.
  }];
  let arguments = (ins Tenon_Tensor:$state, Tenon_Tensor:$items, I64Attr:$axis);
  let results = (outs Tenon_Tensor:$result);
  let assemblyFormat =
      "$state `,` $items `axis` $axis attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Tenon_HoleOp : Op<Tenon_Dialect, "hole", [Pure]> {
  let summary = "In a kernel, the part of a concat or pad that its producer writes in place";
  let results = (outs Tenon_Tensor:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tenon_CopyOp : Op<Tenon_Dialect, "copy", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The input, stored in row-major order: layout asks for it where a view will not do";
  let arguments = (ins Tenon_Tensor:$input);
  let results = (outs Tenon_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` qualified(type($result))";
}

// A convolution by Winograd's method is these two with a matmul between them; see
// WinogradMatrices.h. Both lists have an entry for each spatial axis, and there is a plane for each
// element of a patch.
def Tenon_WinogradInputOp : Op<Tenon_Dialect, "winograd_input", [Pure]> {
  let summary = "Transforms the patch of each tile: [N, spatial..., C] to [planes, N, tiles..., C]";
  let arguments = (ins Tenon_Tensor:$input, DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$tile);
  let results = (outs Tenon_Tensor:$result);
  let assemblyFormat =
      "$input `window` $window `tile` $tile attr-dict `:` functional-type(operands, results)";
}

def Tenon_WinogradOutputOp : Op<Tenon_Dialect, "winograd_output", [Pure]> {
  let summary = "Transforms products back: [planes, N, tiles..., F] to [N, positions..., F]";
  let description = [{
    The last tile on an axis may reach past the result.

    `image` is the input of the first transform, and `energy` a sum of squares for each of its
    pixels. A tile whose patch has far more energy than one of its windows, or none that is finite,
    is summed directly instead: from `image` and the model's own `filter`, whose `strides` have
    become channels of the image.
  }];
  let arguments = (ins Tenon_Tensor:$input, Tenon_Tensor:$image, Tenon_Tensor:$energy,
                       Tenon_Tensor:$filter, DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$tile,
                       DenseI64ArrayAttr:$strides);
  let results = (outs Tenon_Tensor:$result);
  let assemblyFormat = [{
    $input `or` $image `,` $energy `,` $filter `window` $window `tile` $tile `strides` $strides
    attr-dict `:` functional-type(operands, results)
  }];
}
