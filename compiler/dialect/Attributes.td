// The attributes that describe a module: its target, its interface, and the layouts and schedules
// that passes choose.
#ifndef TENON_ATTRIBUTES_TD
#define TENON_ATTRIBUTES_TD

include "compiler/dialect/Dialect.td"
include "mlir/IR/EnumAttr.td"

/// `cases` are pairs of a name in C++ and one in the IR.
class Tenon_Enum<string name, list<list<string>> cases>
    : I32Enum<name, "", !foreach(position, !range(cases),
                                 I32EnumCase<cases[position][0], position, cases[position][1]>)> {
  let cppNamespace = "::tenon";
}

class Tenon_EnumAttr<EnumInfo info, string mnemonic> : EnumAttr<Tenon_Dialect, info, mnemonic> {
  let assemblyFormat = "`<` $value `>`";
}

class Tenon_Record<string name, string keyword> : AttrDef<Tenon_Dialect, name> {
  let mnemonic = keyword;
  let assemblyFormat = "`<` struct(params) `>`";
}

class Number<int byDefault> : DefaultValuedParameter<"int64_t", !cast<string>(byDefault)>;
class Flag : DefaultValuedParameter<"bool", "false">;
class Text : StringRefParameter<"", [{""}]>;
defvar Numbers = "::mlir::DenseI64ArrayAttr";

//===--- The module and its interface ---===//

def Tenon_Stage : Tenon_Enum<"Stage", [
  ["Import", "import"], ["Simplify", "simplify"], ["Layout", "layout"], ["Fuse", "fuse"],
  ["Schedule", "schedule"], ["Plan", "plan"]]>;
def Tenon_StageAttr : Tenon_EnumAttr<Tenon_Stage, "stage">;

def Tenon_Role : Tenon_Enum<"Role", [
  ["Model", "model"], ["Forward", "forward"], ["Backward", "backward"], ["Evaluate", "evaluate"]]>;
def Tenon_RoleAttr : Tenon_EnumAttr<Tenon_Role, "role">;

def Tenon_Gradient : Tenon_Record<"Gradient", "gradient"> {
  let summary = "what a forward pass is differentiated for";
  let description = [{
    `targets` has, for each gradient, the position of its argument. `sources` has, for each
    cotangent, the position of its result. With `torch_scale`, complex gradients are twice dL/dz-bar.
  }];
  let parameters = (ins "::mlir::DenseI32ArrayAttr":$targets, "::mlir::DenseI32ArrayAttr":$sources,
                        Flag<>:$has_loss, Flag<>:$torch_scale);
}

def Tenon_Port : Tenon_Record<"Port", "port"> {
  let summary = "an input or output as callers see it, where passes go on to change its type";
  let description = [{
    `largest` is the shape that memory is set aside for, if it has sizes. An output is `unbounded` on
    the axes that have no largest extent. Those are then 0, since it lives in the context.
  }];
  let parameters = (ins "::tenon::TensorType":$type, OptionalParameter<"::tenon::ExprsAttr">:$largest,
                        OptionalParameter<"::mlir::DenseI64ArrayAttr">:$unbounded);
}

def Tenon_NamedExtent : Tenon_Record<"NamedExtent", "extent"> {
  let summary = "a symbol that stands for one expression, or for 0 where that is negative";
  let parameters = (ins Text<>:$name, "::tenon::ExprsAttr":$formula);
  let extraClassDeclaration = [{
    Expr getValue() const { return max(getFormula().getValue()[0], 0); }
  }];
}

def Tenon_Blind : Tenon_Enum<"Blind", [["NaN", "nan"], ["Zero", "zero"], ["NaNZero", "nan_zero"]]>;
def Tenon_BlindAttr : EnumAttr<Tenon_Dialect, Tenon_Blind, "blind">;

//===--- Layouts ---===//

def Tenon_Encoding : Tenon_Record<"Encoding", "encoding"> {
  let summary = "how the right-hand side of a tenon.contract is stored";
  let description = [{
    Without a `panel` it is a matrix. With one it is
    [batch..., groups, panels, depth / lane_depth, panel, lane_depth]: the columns are cut into whole
    panels, and the `lane_depth` steps of depth that one lane multiplies lie side by side.

    With a `block`, the weights are unsigned codes of 2, 4 or 8 `bits`, which stand for
    (code - `zero`) * scale. Each so many steps of depth have a scale for each column. The 4 bytes of
    a lane then hold 32 / `bits` steps, of which step i is at bit `bits` * (i / 4) of byte i mod 4.
    So a shift and a mask give the 4 bytes that a dot product takes.

    A `run` is a promise about i8 weights that lets their products with any u8 be summed in 16 bits.
    Each half of a lane has two weights. In every step those add up to at most 128 in magnitude, and
    over every `run` steps their magnitudes to at most 255, unless `run` is 1.
  }];
  let parameters = (ins Number<0>:$panel, Number<1>:$lane_depth, Number<0>:$block, Number<0>:$run,
                        Number<8>:$bits, Number<0>:$zero);
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr int maxPairWeight = 128, maxRunWeight = 255;
    /// The steps of depth that one lane of the right-hand side holds.
    int64_t getStoredDepth() const { return getLaneDepth() * 8 / getBits(); }
  }];
}

def Tenon_Stream : Tenon_Record<"Stream", "stream"> {
  let summary = "marks a tenon.contract that goes through its rows once, in order; see Streams.h";
  let description = [{
    `padding` has, for each spatial axis, how many elements stand before the left-hand side, and then
    the same for the ends. They are not stored, and each of their bytes is `fill`.
  }];
  let parameters = (ins Numbers:$padding, Number<0>:$fill);
}

def Tenon_Storage : Tenon_Record<"Storage", "storage"> {
  let summary = "how a result lies in a buffer of its own, where that is not row-major";
  let description = [{
    `order` has the axes from the outermost in memory to the innermost. The `skewed_axes` before the
    innermost have strides that are no multiples of 8 cache lines of `line` bytes, which spreads their
    steps over the cache's sets. It names no extents, so it holds for any part of the tensor too.
  }];
  let parameters = (ins Numbers:$order, Number<0>:$skewed_axes, Number<64>:$line);
  let genVerifyDecl = 1;
}

//===--- Targets ---===//

def Tenon_Device : Tenon_Enum<"Device", [["Cpu", "cpu"], ["OpenCl", "opencl"], ["WebGpu", "webgpu"]]>;

// The rows of target/MicroKernels.cpp say what each is.
def Tenon_Instruction : Tenon_Enum<"Instruction", [
  ["MultiplyAdd", "multiply_add"], ["UnsignedDots", "unsigned_dots"], ["SignedDots", "signed_dots"],
  ["Bf16Dots", "bf16_dots"], ["Pairs", "pairs"], ["BytePairs", "byte_pairs"],
  ["SplitBytes", "split_bytes"], ["SplitBf16", "split_bf16"], ["WideningBytes", "widening_bytes"],
  ["MatrixBytes", "matrix_bytes"], ["DualProducts", "dual_products"], ["VectorSums", "vector_sums"]]>;

def Tenon_MicroKernel : Tenon_Record<"MicroKernel", "micro_kernel"> {
  let summary = "one step of a register tile: sums[m, n] += lhs[m, k] * rhs[n, k]";
  let description = [{
    The k elements of a row of the left-hand side lie side by side, and the right-hand side is
    packed as `packing` says. A step takes `spare` registers beside its sums and its right-hand side.
    A `fallback` only lets this CPU run what was laid out for another. One that `streams` serves the
    contractions that have a #tenon.stream, and no others.
  }];
  let parameters = (ins EnumParameter<Tenon_Instruction>:$instruction, "::tenon::TensorType":$lhs,
                        "::tenon::TensorType":$rhs, "::tenon::TensorType":$sums,
                        "::tenon::EncodingAttr":$packing, Number<1>:$spare, Number<8>:$max_rows,
                        Number<12>:$max_vectors, Flag<>:$fallback, Flag<>:$streams);
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t getLanes() const { return getSums().getShape()[1].getConstantTerm(); }
    /// A multiply-add takes any factors, and converts them to the type of its sums.
    bool takes(ElementType lhs, ElementType rhs, ElementType sums, int64_t laneDepth) const;
  }];
}

def Tenon_Cpu : Tenon_Record<"Cpu", "cpu"> {
  let summary = "one variant of an object's kernels";
  let description = [{
    The fields are those of `Target`, in target/Target.h. `kernels` is its table of micro-kernels, the
    better ones first. An `optional` variant is dropped unless a contraction gains from it.
  }];
  let parameters = (ins Text<>:$name, Text<>:$cpu, Text<>:$tune, Text<>:$features,
                        Number<16>:$vector_bytes, Number<16>:$vector_registers,
                        Number<16>:$integer_vector_bytes, Number<2>:$multipliers, Flag<>:$fma,
                        Flag<>:$rounding, Flag<>:$masked_stores, Flag<>:$half_conversion,
                        Flag<>:$emulates_dots, Flag<>:$optional, "::mlir::DenseI32ArrayAttr":$cpuid,
                        "::mlir::ArrayAttr":$kernels);
  let genVerifyDecl = 1;
}

def Tenon_Caches : Tenon_Record<"Caches", "caches"> {
  let summary = "the bytes that code may count on keeping near, which all variants share";
  let description = [{
    A level that does not exist is 0. The intermediates of one band may take up `band`. A result
    larger than `last` is written past the caches.
  }];
  let parameters = (ins Number<64>:$line, Number<0>:$first, Number<0>:$second, Number<0>:$last,
                        "int64_t":$band);
  let genVerifyDecl = 1;
}

def Tenon_Gpu : Tenon_Record<"Gpu", "gpu"> {
  let summary = "the GPU that shaders are tuned for, and the limits of any that must run them";
  let description = [{
    Each of the `processors` has `registers`, `shared_capacity` bytes, and room for `threads`. A shader
    may have `shared_limit` bytes, and `bindings` tensors of `binding_bytes` each.
  }];
  let parameters = (ins "int64_t":$processors, "int64_t":$threads, "int64_t":$warp,
                        "int64_t":$registers, "int64_t":$shared_capacity, "int64_t":$shared_limit,
                        "int64_t":$bindings, "int64_t":$binding_bytes);
  let genVerifyDecl = 1;
}

def Tenon_Target : Tenon_Record<"Target", "target"> {
  let summary = "all that passes know of the machine";
  let description = [{ `variants` are CPUs, the most capable first. With a GPU, the one is its host. }];
  let parameters = (ins EnumParameter<Tenon_Device>:$device, Text<>:$triple,
                        "::tenon::CachesAttr":$caches, "::mlir::ArrayAttr":$variants,
                        OptionalParameter<"::tenon::GpuAttr">:$gpu);
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    auto getCpus() const { return getVariants().getAsRange<CpuAttr>(); }
    /// One core, with no second-level cache and little RAM.
    bool isMicrocontroller() const { return !getGpu() && getCaches().getSecond() == 0; }
  }];
}

//===--- Schedules ---===//

def Tenon_Prefetch : Tenon_Enum<"Prefetch", [
  ["Nothing", "nothing"], ["Ahead", "ahead"], ["NextColumns", "next_columns"]]>;

def Tenon_Tiles : Tenon_Record<"Tiles", "tiles"> {
  let summary = "how one CPU variant computes a contraction";
  let description = [{
    A tile accumulates `rows` by `vectors` registers with the micro-kernel `kernel`. If there are
    tiles with `up_to_rows`, those serve the calls that have so few.

    `block_tiles` tiles down stay in the cache while every column passes by, and threads get blocks of
    their own as long as those have `least_block_tiles`. With a `depth_block`, all tiles of a block
    take so many steps of depth before any takes the next, and a right-hand side without panels is
    packed on the stack, block by block. With `planes`, a block goes through all the batches before the next does.

    With `runs`, sums take 16 bits for the length of the encoding's runs. With `claims`, a tile asks
    for its results' cache lines before it computes. With `looped_epilogue`, it stores its sums, and
    goes through their rows in a loop. A kernel whose lanes are twice as deep as the encoding's
    interleaves the right-hand side on the stack.
  }];
  let parameters = (ins Text<>:$variant, Number<0>:$up_to_rows, "::tenon::MicroKernelAttr":$kernel,
                        "int64_t":$rows, "int64_t":$vectors, "int64_t":$block_tiles,
                        "int64_t":$least_block_tiles, Number<0>:$depth_block,
                        EnumParameter<Tenon_Prefetch>:$prefetch, Flag<>:$planes, Flag<>:$runs,
                        Flag<>:$claims, Flag<>:$looped_epilogue);
  let genVerifyDecl = 1;
}

def Tenon_Overlap : Tenon_Record<"Overlap", "overlap"> {
  let summary = "lets a launch write over what it has finished reading";
  let description = [{
    The buffer of its result may overlap that of its operand `argument`, if it starts at least `lead`
    bytes lower and ends no higher.
  }];
  let parameters = (ins "int64_t":$argument, "int64_t":$lead);
}

def Tenon_Workgroup : Tenon_Record<"Workgroup", "workgroup"> {
  let summary = "how a GPU computes a contraction that has at least `from` results";
  let description = [{
    Each thread has `rows` by `columns` accumulators, and `down` by `across` threads have a tile
    between them. Each of `slices` copies of those takes a share of the depth, and advances `steps`
    while the workgroup holds one stage of the operands. With 2 `buffers`, one stage is written while
    the last is read.
  }];
  let parameters = (ins Number<0>:$from, "int64_t":$rows, "int64_t":$columns, "int64_t":$down,
                        "int64_t":$across, "int64_t":$slices, "int64_t":$steps, "int64_t":$buffers);
  let genVerifyDecl = 1;
}

def Tenon_Shader : Tenon_Record<"Shader", "shader"> {
  let summary = "the signature of a function for a GPU";
  let description = [{
    `writable` tells for each binding whether it is in the arena, an output or a state, which other
    shaders write. Indices and parameters have `index_bits`.
  }];
  let parameters = (ins "::mlir::DenseBoolArrayAttr":$writable, "int64_t":$parameters,
                        "int64_t":$threads, Number<32>:$index_bits, Number<0>:$shared_bytes,
                        Flag<>:$can_fault, Flag<>:$doubles);
}

def Tenon_Dispatch : Tenon_Record<"Dispatch", "dispatch"> {
  let summary = "one run of a shader, by its position in the module @shaders";
  let description = [{ Each of `bindings` is the position of an operand of the launch. }];
  let parameters = (ins "int64_t":$shader, "::tenon::ExprsAttr":$groups, Numbers:$bindings,
                        "::tenon::ExprsAttr":$parameters);
}

#endif
