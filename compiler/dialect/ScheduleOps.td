// The ops that layout and fusion make: contractions in tiles, buffers, and launches of kernels.
include "compiler/dialect/Attributes.td"
include "compiler/dialect/Interfaces.td"
include "mlir/IR/SymbolInterfaces.td"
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

def Tenon_LaunchOp : Op<Tenon_Dialect, "launch",
    [AttrSizedOperandSegments, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel over parts of buffers";
  let description = [{
    A kernel is a private function of graph ops. Each argument and then each result has one of
    `buffers`, where it starts at its entry of `offsets`. It is laid out by its `tenon.strides`
    attribute, or else in row-major order. Offsets and strides count elements. The kernel sees the
    model's symbols, and the entries of `parameters` as further ones.

    On a GPU, `dispatches` do the kernel's work, and may need `scratch` between them. On a CPU,
    algorithms and streamed contractions work in it.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Tenon_Tensor>:$buffers,
                       Optional<Tenon_Tensor>:$scratch, Tenon_Exprs:$offsets,
                       OptionalAttr<DictionaryAttr>:$parameters,
                       OptionalAttr<TypedArrayAttrBase<Tenon_Dispatch, "dispatches">>:$dispatches,
                       OptionalAttr<Tenon_Overlap>:$overlap);
  let assemblyFormat = [{
    $kernel `(` $buffers `)` (`scratch` `(` $scratch^ `:` qualified(type($scratch)) `)`)?
    `offsets` $offsets attr-dict `:` qualified(type($buffers))
  }];
  let hasVerifier = 1;
}

def Tenon_AppendOp : Op<Tenon_Dialect, "append", [Pure]> {
  let summary = "The next value of a state, made in its place";
  let description = [{
    `state` is an argument of the function, and has room along `axis`. The result ends with `items`,
    and has the start of `state` before them: all of it for a concat, none where the state starts
    anew. Only `items` are written.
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

def Tenon_ContractOp : Op<Tenon_Dialect, "contract", [
    Pure, AttrSizedOperandSegments, Tenon_Tiled, DeclareOpInterfaceMethods<Tenon_Reducing>,
    DeclareOpInterfaceMethods<Tenon_Product, ["getGroupCount"]>]> {
  let summary = "A matmul or a convolution that is computed in tiles";
  let description = [{
    The left-hand side is [batch..., rows..., spatial..., groups * C], and the result is
    [batch..., rows..., positions..., columns]. `depth` is [window..., C], where the window has
    `strides` and `dilations`. As a matrix, the right-hand side is [batch..., window..., C, columns];
    `encoding` says how it is stored. Both sides are converted to the result's type first.

    An encoding with blocks has no batch or window, and has `scales`, [panels, C / block, panel].
    `zero_points` of that shape stand in for its `zero`, or a `table` gives the value of each code.
    Its left-hand side is f32, or else i8 with two operands `rows`, [rows..., C / block]: the f32 scale
    of each block, and the i32 sum of its bytes.

    What would break the promise of an encoding's runs is taken out of the panels as *spilled steps*,
    whose products belong to the sum too. `spilled` is then their weights, [steps, panel, lane_depth],
    the step of depth that each belongs to, and each panel's first spilled step, and one more.

    `margins` has, for each spatial axis, how many elements at the start of the left-hand side are
    padding whose products are all zero; and then the same for the ends.

    With a `stream`, the right-hand side is in panels and has no batch. Its depth is filled up to whole
    lanes with zeros. If each group has one channel and one column, the panels run across the groups.

    In a kernel, `schedule` has #tenon.tiles for each variant, or #tenon.workgroup for each size.
  }];
  let arguments = (ins Tenon_Tensor:$lhs, Tenon_Tensor:$rhs, Optional<Tenon_Tensor>:$scales,
                       Optional<Tenon_Tensor>:$zero_points, Optional<Tenon_Tensor>:$table,
                       Variadic<Tenon_Tensor>:$rows,
                       Variadic<Tenon_Tensor>:$spilled, Tenon_Exprs:$depth, Tenon_Encoding:$encoding,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$strides,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$dilations,
                       DefaultValuedAttr<I64Attr, "1">:$groups, OptionalAttr<Tenon_Storage>:$storage,
                       OptionalAttr<DenseI64ArrayAttr>:$margins, OptionalAttr<ArrayAttr>:$schedule,
                       OptionalAttr<Tenon_Stream>:$stream);
  let results = (outs Tenon_Tensor:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs (`scales` $scales^)? (`zero_points` $zero_points^)? (`table` $table^)?
    (`rows` `(` $rows^ `)`)? (`spilled` `(` $spilled^ `)`)? `depth` $depth `encoding`
    $encoding attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Stands for a matmul or a convolution, with its right-hand side still a matrix.
    static ContractOp replace(Operation *product);

    bool hasWindow() { return getDepth().size() > 1; }
    size_t getBatchRank();
    /// The position in `depth` of the axis that lanes divide: the last that is not 1.
    size_t getLaneAxis();
    /// `depth` in steps, each of which is as many elements as a lane holds.
    Shape getLaneSteps();
  }];
}

// A convolution by Winograd's method is these two with a contraction between them; see
// WinogradMatrices.h. Both lists have an entry for each spatial axis, and there is a plane for each
// element of a patch.
def Tenon_WinogradInputOp : Op<Tenon_Dialect, "winograd_input", [Pure, Tenon_Tiled]> {
  let summary = "Transforms the patch of each tile: [N, spatial..., C] to [planes, N, tiles..., C]";
  let arguments = (ins Tenon_Tensor:$input, DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$tile,
                       OptionalAttr<Tenon_Storage>:$storage);
  let results = (outs Tenon_Tensor:$result);
  let hasVerifier = 1;
  let assemblyFormat =
      "$input `window` $window `tile` $tile attr-dict `:` functional-type(operands, results)";
}

def Tenon_WinogradOutputOp : Op<Tenon_Dialect, "winograd_output", [Pure, Tenon_Tiled]> {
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
  let hasVerifier = 1;
  let assemblyFormat = [{
    $input `or` $image `,` $energy `,` $filter `window` $window `tile` $tile `strides` $strides
    attr-dict `:` functional-type(operands, results)
  }];
}
