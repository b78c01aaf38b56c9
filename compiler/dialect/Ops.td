// The ops that graphs are made of. reference/ defines their results.
include "compiler/dialect/Attributes.td"
include "compiler/dialect/Interfaces.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tenon_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tenon_Dialect, mnemonic, !listconcat([Pure], traits)> {
  let results = (outs Tenon_Tensor:$result);
  let hasVerifier = 1;
  string signature = " attr-dict `:` functional-type(operands, results)";
}

class Tenon_ViewOp<string mnemonic>
    : Tenon_Op<mnemonic, [DeclareOpInterfaceMethods<Tenon_View>]> {
  let hasFolder = 1;
}

class Tenon_ReducingOp<string mnemonic, list<Trait> traits = [], list<string> methods = []>
    : Tenon_Op<mnemonic, !listconcat([DeclareOpInterfaceMethods<Tenon_Reducing, methods>], traits)>;

//===--- Sources ---===//

def Tenon_ConstantOp : Tenon_Op<"constant"> {
  let summary = "A tensor known at compile time";
  let description = [{
    The value is a `dense` attribute when small and a `dense_resource` blob otherwise; a bool is
    stored as ui8. `weight` is the name that the model gives it. A `statistic` is not learnt: it
    is measured, as a batch norm's running mean is, or the model has frozen it. See Constants.h.

        %0 = tenon.constant dense<[1.0, 2.0]> : tensor<2xf32> -> !tenon.tensor<f32[2]>
  }];
  let arguments = (ins ElementsAttr:$value, OptionalAttr<StrAttr>:$weight, UnitAttr:$statistic);
  let assemblyFormat = "(`weight` $weight^)? $value attr-dict `->` qualified(type($result))";
}

def Tenon_DimsOp : Tenon_Op<"dims"> {
  let summary = "An i64 tensor of static shape whose elements are expressions, in row-major order";
  let description = [{ `%0 = tenon.dims [batch, seq + 1] : !tenon.tensor<i64[2]>` }];
  let arguments = (ins Tenon_Exprs:$values);
  let assemblyFormat = "$values attr-dict `:` qualified(type($result))";
}

def Tenon_IotaOp : Tenon_Op<"iota"> {
  let summary = "An i64 tensor of each element's coordinate on one axis";
  let description = [{ `%0 = tenon.iota 1 : !tenon.tensor<i64[batch, seq]>` }];
  let arguments = (ins I64Attr:$axis);
  let assemblyFormat = "$axis attr-dict `:` qualified(type($result))";
}

//===--- Elementwise ---===//

def Tenon_MapOp : Tenon_Op<"map"> {
  let summary = "Applies a function of Functions.def to each element";
  let description = [{
    The operands have the result's shape and, but for the condition of select, one element type.
    Where the operands of min or max are equal, each gets half of the gradient. With `bound` they get
    none, as in a relu or a clamp.

        %2 = tenon.map add(%0, %1) : (!f32x4, !f32x4) -> !f32x4
  }];
  let arguments = (ins Tenon_Function:$function, Variadic<Tenon_Tensor>:$inputs, UnitAttr:$bound);
  let assemblyFormat = "`` $function `(` $inputs `)`" # signature;
  let hasFolder = 1;
}

//===--- Views ---===//

def Tenon_ReshapeOp : Tenon_ViewOp<"reshape"> {
  let summary = "The same elements in row-major order, under a shape of the same size";
  let arguments = (ins Tenon_Tensor:$input);
  let assemblyFormat = "$input" # signature;
}

def Tenon_TransposeOp : Tenon_ViewOp<"transpose"> {
  let summary = "Axis i of the result is axis permutation[i] of the input";
  let arguments = (ins Tenon_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$input $permutation" # signature;
}

def Tenon_SliceOp : Tenon_ViewOp<"slice"> {
  let summary = "result[i] = input[starts + i * steps], on every axis";
  let description = [{
    Steps are not zero and may be negative. Every element of the result lies inside the input.

        %1 = tenon.slice %0 starts [0, 3] steps [1, -2] : (!f32_2x4) -> !f32_2x2
  }];
  let arguments = (ins Tenon_Tensor:$input, Tenon_Exprs:$starts, DenseI64ArrayAttr:$steps);
  let assemblyFormat = "$input `starts` $starts `steps` $steps" # signature;
}

def Tenon_BroadcastOp : Tenon_ViewOp<"broadcast"> {
  let summary = "Repeats the axes of extent 1";
  let description = [{
    The ranks are equal. At run time each extent of the input is either the result's or 1; which of
    the two need not be known at compile time.
  }];
  let arguments = (ins Tenon_Tensor:$input);
  let assemblyFormat = "$input" # signature;
}

//===--- Joins ---===//

def Tenon_ConcatOp : Tenon_Op<"concat"> {
  let summary = "Joins tensors that agree on every other axis; a split is one slice for each part";
  let arguments = (ins Variadic<Tenon_Tensor>:$inputs, I64Attr:$axis);
  let assemblyFormat = "$inputs `axis` $axis" # signature;
  let hasFolder = 1;
}

def Tenon_PadOp : Tenon_Op<"pad"> {
  let summary = "Surrounds the input with a scalar: `low` and `high` more elements on each axis";
  let description = [{ The amounts are not negative. }];
  let arguments = (ins Tenon_Tensor:$input, Tenon_Tensor:$fill, Tenon_Exprs:$low,
                       Tenon_Exprs:$high);
  let assemblyFormat = "$input `,` $fill `low` $low `high` $high" # signature;
  let hasFolder = 1;
}

//===--- Indexing ---===//

def Tenon_GatherOp : Tenon_Op<"gather"> {
  let summary = "Reads elements at coordinates that are data";
  let description = [{
    `axes` has an entry for each axis of the input: the axis of the result whose coordinate it
    shares (and which is no longer than it), or -1 to take the coordinate from the next of
    `indices`. Those are integer tensors of the result's shape. A negative index counts from the
    end; one that is out of range is an error. An embedding lookup is

        %2 = tenon.gather %table[%ids] axes [-1, 1] : (!f32_100x8, !i64_5x8) -> !f32_5x8
  }];
  let arguments = (ins Tenon_Tensor:$input, Variadic<Tenon_Tensor>:$indices,
                       DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$input `[` $indices `]` `axes` $axes" # signature;
}

def Tenon_ScatterOp : Tenon_Op<"scatter"> {
  let summary = "Writes `updates` into a copy of the input, where a gather would have read them";
  let description = [{
    `indices` and `axes` are those of a gather whose result has the type of `updates`. Updates apply
    in row-major order. Each replaces its element, or is combined with it by add, mul, min or max.

        %3 = tenon.scatter with add %table[%ids], %rows axes [-1, 1] : (...) -> !f32_100x8
  }];
  let arguments = (ins OptionalAttr<Tenon_Function>:$function, Tenon_Tensor:$input,
                       Tenon_Tensor:$updates, Variadic<Tenon_Tensor>:$indices,
                       DenseI64ArrayAttr:$axes);
  let assemblyFormat =
      "(`with` `` $function^)? $input `[` $indices `]` `,` $updates `axes` $axes" # signature;
}

//===--- Reductions ---===//

def Tenon_ReduceOp : Tenon_ReducingOp<"reduce", [], ["getCombiner"]> {
  let summary = "Combines elements with add, mul, min or max; the ascending `axes` keep extent 1";
  let arguments = (ins Tenon_Function:$function, Tenon_Tensor:$input, DenseI64ArrayAttr:$axes);
  let assemblyFormat = "`` $function $input `axes` $axes" # signature;
  let hasFolder = 1;
}

def Tenon_PoolOp : Tenon_ReducingOp<"pool", [], ["getCombiner"]> {
  let summary = "Combines the elements of a sliding window with add, mul, min or max";
  let description = [{
    result[i] combines input[i * strides + w * dilations] for all w below `window`. Each list covers
    every axis. Windows lie wholly inside the input: padding is a tenon.pad in front.
  }];
  let arguments = (ins Tenon_Function:$function, Tenon_Tensor:$input, DenseI64ArrayAttr:$window,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations);
  let assemblyFormat =
      "`` $function $input `window` $window `strides` $strides `dilations` $dilations" # signature;
}

def Tenon_SoftmaxOp : Tenon_ReducingOp<"softmax", [Tenon_Normalization]> {
  let summary = "exp(x - max) / sum(exp(x - max)) along an axis, or with `log` its logarithm";
  let arguments = (ins Tenon_Tensor:$input, I64Attr:$axis, UnitAttr:$log);
  let assemblyFormat = "(`log` $log^)? $input `axis` $axis" # signature;
}

def Tenon_NormalizeOp : Tenon_ReducingOp<"normalize", [Tenon_Normalization]> {
  let summary = "d / sqrt(mean(d * d) + epsilon) over the ascending `axes`";
  let description = [{
    With `centered`, d is x - mean(x): the core of layer, instance and group normalization.
    Without, d is x: RMS normalization.
  }];
  let arguments = (ins Tenon_Tensor:$input, DenseI64ArrayAttr:$axes, F64Attr:$epsilon,
                       UnitAttr:$centered);
  let assemblyFormat = "(`centered` $centered^)? $input `axes` $axes `epsilon` $epsilon" # signature;
}

//===--- Contractions ---===//

def Tenon_MatMulOp : Tenon_ReducingOp<"matmul", [Tenon_Product]> {
  let summary = "[batch..., M, K] times [batch..., K, N], with equal batch extents";
  let description = [{
    After layout, the operands may have narrower types than the result, to which they are converted
    first.
  }];
  let arguments = (ins Tenon_Tensor:$lhs, Tenon_Tensor:$rhs);
  let assemblyFormat = "$lhs `,` $rhs" # signature;
}

def Tenon_ConvOp : Tenon_ReducingOp<"conv", [DeclareOpInterfaceMethods<Tenon_Product, ["getGroupCount"]>]> {
  let summary = "Cross-correlation, channels last";
  let description = [{
    The input is [N, spatial..., C], the filter [window..., C / groups, F] and the result
    [N, positions..., F]. Group g turns the g-th run of C / groups channels into the g-th run of
    F / groups. Windows lie wholly inside the input: padding is a tenon.pad in front. After layout,
    the operands may have narrower types than the result, as a matmul's may.
  }];
  let arguments = (ins Tenon_Tensor:$input, Tenon_Tensor:$filter, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, I64Attr:$groups);
  let assemblyFormat =
      "$input `,` $filter `strides` $strides `dilations` $dilations `groups` $groups" # signature;
}

def Tenon_AttentionOp : Tenon_Op<"attention", [DeclareOpInterfaceMethods<Tenon_Composite>]> {
  let summary = "softmax(changes(query * keys^T)) * values";
  let description = [{
    The query is [batch..., heads, Q, D], the keys [batch..., groups, K, D] and the values
    [batch..., groups, K, E]. Each run of heads / groups heads shares one group. f16 and bf16 have
    scores of f32.

    The scores, [batch..., heads, Q, K], go through each of `changes` in turn, as the operand that
    `positions` names. The other operands are the next of `extras`, which have the scores' shape. That
    covers scales, biases, masks and caps.

    Query i sees the keys from i + `first` to i + `last`, and what the others hold need not be read.
    A row that sees no key is NaN, unless `blind` is `zero`. With `nan_zero`, any row whose weights are
    NaN is zeros.

        %y = tenon.attention %q, %k, %v with %scale, %bias changes [mul 0, add 0] last [past]
  }];
  let arguments = (ins Tenon_Tensor:$query, Tenon_Tensor:$keys, Tenon_Tensor:$values,
                       Variadic<Tenon_Tensor>:$extras,
                       TypedArrayAttrBase<Tenon_Function, "functions">:$changes,
                       DenseI64ArrayAttr:$positions, OptionalAttr<Tenon_Exprs>:$first,
                       OptionalAttr<Tenon_Exprs>:$last, DefaultValuedAttr<Tenon_BlindAttr, "Blind::NaN">:$blind);
  let assemblyFormat = [{
    $query `,` $keys `,` $values (`with` $extras^)? `changes` custom<Changes>($changes, $positions)
    (`first` $first^)? (`last` $last^)? (`blind` $blind^)?
  }] # signature;
}

//===--- Algorithms ---===//

class Tenon_AlgorithmOp<string mnemonic>
    : Tenon_Op<mnemonic, [DeclareOpInterfaceMethods<Tenon_Composite>,
                          DeclareOpInterfaceMethods<Tenon_Algorithm>]>;

def Tenon_SortOp : Tenon_AlgorithmOp<"sort"> {
  let summary = "The positions of the smallest or `largest` keys along the last axis, best first";
  let description = [{
    The result is i32, and its last extent says how many are wanted: at most all. Of equal keys the
    earlier comes first, and a NaN counts as infinity.

        %1 = tenon.sort largest %logits : (!f32_1x32000) -> !i32_1x50
  }];
  let arguments = (ins Tenon_Tensor:$keys, UnitAttr:$largest);
  let assemblyFormat = "(`largest` $largest^)? $keys" # signature;
}

def Tenon_ScanOp : Tenon_AlgorithmOp<"scan"> {
  let summary = "Combines each element with those before it on an axis, by add, mul, min or max";
  let description = [{
    With `exclusive`, an element's own value is left out. With `reversed`, the scan starts at the
    end of the axis.

        %1 = tenon.scan add %0 axis 1 : (!f32_2x8) -> !f32_2x8
  }];
  let arguments = (ins Tenon_Function:$function, Tenon_Tensor:$input, I64Attr:$axis,
                       UnitAttr:$exclusive, UnitAttr:$reversed);
  let assemblyFormat = [{
    `` $function $input `axis` $axis (`exclusive` $exclusive^)? (`reversed` $reversed^)?
  }] # signature;
}

def Tenon_SuppressOp : Tenon_AlgorithmOp<"suppress"> {
  let summary = "Non-maximum suppression: the boxes that each class keeps, best first";
  let description = [{
    `boxes` are f32[batch, count, 4], two opposite corners each, and `scores` are
    f32[batch, classes, count]. The other operands are scalars. A box is kept if it scores above any
    `threshold`, and its intersection over union with each better box that is kept is at most
    `overlap`. Of equal scores the earlier is the better.

    The result is i32[batch, classes, most]: the positions of the first `limit` of those, and then -1.
  }];
  let arguments = (ins Tenon_Tensor:$boxes, Tenon_Tensor:$scores, Tenon_Tensor:$overlap,
                       Tenon_Tensor:$limit, Optional<Tenon_Tensor>:$threshold);
  let assemblyFormat =
      "$boxes `,` $scores `overlap` $overlap `limit` $limit (`above` $threshold^)?" # signature;
}

//===--- The user's own functions ---===//

def Tenon_ExternOp : Op<Tenon_Dialect, "extern", [Pure]> {
  let summary = "The results of a C function that the product links; see tenon/operator.h";
  let description = [{
    The last operands are the attributes of the model's node, one for each of `keys`, and the others
    are its inputs. No tensor is complex, or has more than 8 axes. The results depend on the operands
    alone, but the function may fail, and it is not there while the model is compiled.

    `gradient` is a second function. Its inputs are this one's inputs, results and the results'
    cotangents, and its results are the inputs' gradients. Where a tensor is not of floats, its
    cotangent or gradient is an empty vector.

        %y = tenon.extern "median"(%x, %window) keys ["window"] gradient "median_gradient" : (...) -> !f32_n
  }];
  let arguments = (ins StrAttr:$function, Variadic<Tenon_Tensor>:$arguments, StrArrayAttr:$keys,
                       OptionalAttr<StrAttr>:$gradient);
  let results = (outs Variadic<Tenon_Tensor>:$results);
  let assemblyFormat = [{
    $function `(` $arguments `)` `keys` $keys (`gradient` $gradient^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ValueRange getInputs() { return getArguments().drop_back(getKeys().size()); }
    ValueRange getAttributeValues() { return getArguments().take_back(getKeys().size()); }
  }];
}

//===--- Control flow ---===//

// Regions use the values around them directly. A scheduled function keeps these ops around its
// launches, with no carried values and no results; a condition is then the buffer that holds it.

def Tenon_IfOp : Op<Tenon_Dialect, "if", [RecursiveMemoryEffects, NoRegionArguments, SingleBlock]> {
  let summary = "The values that one of two regions yields, by a scalar bool";
  let description = [{
        %1 = tenon.if %flag : (!bool) -> !f32x4 { tenon.yield %a : !f32x4 }
             else { tenon.yield %b : !f32x4 }
  }];
  let arguments = (ins Tenon_Tensor:$condition);
  let results = (outs Variadic<Tenon_Tensor>:$results);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat =
      "$condition attr-dict `:` functional-type(operands, results) $thenRegion `else` $elseRegion";
  let hasRegionVerifier = 1;
}

def Tenon_LoopOp : Op<Tenon_Dialect, "loop", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Runs its body `count` times, carrying some values along and stacking others";
  let description = [{
    The body's arguments start as `initial`. It yields their next values, and then any number of
    items. The results are the last carried values, and then each item stacked along a new first
    axis of extent `count`, which is one expression and not negative.

    Inside, the symbol `counter` is the number of the iteration. No dimension, size or enclosing
    loop has that name. It may appear in the starts of a slice and in tenon.dims, but not in a shape.

        %h, %all = tenon.loop "t" count [seq] (%h0) : (!f32_8) -> (!f32_8, !f32_seqx8) {
        ^bb0(%state: !f32_8):
          ...
          tenon.yield %next, %next : !f32_8, !f32_8
        }

    With `while`, the first carried value is a scalar bool, and the loop also ends before an
    iteration for which that is false. The rows of the iterations that did not run are unspecified.
    Such a loop may have no count, and then has no items.

    After fusion, `parallel` says that threads may run the iterations side by side. Each thread then
    has its own copy of the buffers that only this loop uses.
  }];
  let arguments = (ins StrAttr:$counter, Tenon_Exprs:$count, Variadic<Tenon_Tensor>:$initial,
                       UnitAttr:$conditional, UnitAttr:$parallel);
  let results = (outs Variadic<Tenon_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $counter `count` $count (`while` $conditional^)? `(` $initial `)` attr-dict `:`
    functional-type(operands, results) $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    bool hasCount() { return !getCount().empty(); }
    /// Of a loop that has a count.
    Expr getTripCount() { return getCount()[0]; }
    Expr getIteration() { return Expr::symbol(getCounter()); }
  }];
}

def Tenon_YieldOp : Op<Tenon_Dialect, "yield", [Pure, Terminator, ParentOneOf<["IfOp", "LoopOp"]>]> {
  let summary = "Ends a region of an if or a loop";
  let arguments = (ins Variadic<Tenon_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` qualified(type($values)))?";
}

//===--- Sizes and checks ---===//

def Tenon_SizeOp : Op<Tenon_Dialect, "size", [MemoryEffects<[MemWrite]>]> {
  let summary = "Gives a symbol the value of an i64 scalar: a size that depends on data";
  let description = [{
    The ops after it in its block, and in their regions, may use `symbol` like a dimension, but a
    region may not yield a value whose shape has it. Nothing else that it can see has that name, and
    sizes of one name have one limit. It is an error for the value to be negative or above `limit`,
    which is one expression without counters. Memory is set aside for the limit; see Sizes.h. With no
    limit, the buffers that depend on the size get their memory once it has its value. After fusion,
    a value that needs no kernel is a `formula` instead.

        tenon.size "found" = %count limit [100*batch] : !tenon.tensor<i64[]>
  }];
  let arguments = (ins StrAttr:$symbol, Optional<Tenon_Tensor>:$value,
                       OptionalAttr<Tenon_Exprs>:$formula, Tenon_Exprs:$limit);
  let assemblyFormat = [{
    $symbol `=` ($value^)? (`formula` $formula^)? `limit` $limit attr-dict
    (`:` qualified(type($value))^)?
  }];
  let extraClassDeclaration = [{
    /// What a size without a limit may be, which leaves room to compute with it.
    static constexpr int64_t maxUnbounded = int64_t(1) << 40;

    bool isBounded() { return !getLimit().empty(); }
    Expr getMost() { return isBounded() ? getLimit()[0] : maxUnbounded; }
  }];
  let hasVerifier = 1;
}

def Tenon_RequireOp : Op<Tenon_Dialect, "require", [MemoryEffects<[MemWrite]>]> {
  let summary = "A condition on the dimensions, checked before a call starts or a region runs";
  let description = [{
    No expression of `conditions` may be negative. In the message, "{0}" to "{3}" stand for `values`.
    One that mentions sizes of its own block is checked as soon as the last of those has its value.
    With `full`, it is that the states do not outgrow their limits. With `rank`, it is that a tensor has
    the rank that it was imported with; other dimensions would give another model.

        tenon.require [512 - seq] "the sequence has {0} tokens, but at most 512 fit" [seq]
  }];
  let arguments = (ins Tenon_Exprs:$conditions, StrAttr:$message, Tenon_Exprs:$values,
                       UnitAttr:$full, UnitAttr:$rank);
  let assemblyFormat = "$conditions $message $values attr-dict";
  let hasVerifier = 1;
}
