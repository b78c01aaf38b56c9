// The passes over the tenon dialect, in the order that the pipeline runs them.
include "mlir/Pass/PassBase.td"

def AttachTarget : Pass<"tenon-attach-target", "::mlir::ModuleOp"> {
  let summary = "Describe the machine, as the flags of the same names do";
  let options = [
    Option<"triple", "target", "std::string", [{"x86_64-linux-gnu"}], "The triple">,
    ListOption<"cpus", "cpu", "std::string", "A variant for each">,
    Option<"device", "device", "std::string", [{"cpu"}], "cpu, opencl or webgpu">,
    Option<"bandBytes", "band-bytes", "int64_t", "0", "What the intermediates of a band may take up">];
}

def MarkStage : Pass<"tenon-mark-stage", "::mlir::ModuleOp"> {
  let summary = "Record the stage that the module has been through, whose promises are then verified";
  let options = [Option<"stage", "stage", "std::string", "", "None while a stage is under way">];
}

def DropSurrogates : Pass<"tenon-drop-surrogates", "::mlir::ModuleOp"> {
  let summary = "Remove what only steers gradients, once those have been derived";
}

def DeclareInterface : Pass<"tenon-declare-interface", "::mlir::ModuleOp"> {
  let summary = "Record what callers see of each function, before passes change its ports";
}

def ExpandComplex : Pass<"tenon-expand-complex", "::mlir::ModuleOp"> {
  let summary = "Replace complex tensors by their real and imaginary parts";
  let description = [{
    A complex argument or result of shape S becomes a real one of shape [S..., 2]: the same bytes.
  }];
}

def RecoverIntegerOps : Pass<"tenon-recover-integer-ops", "::mlir::ModuleOp"> {
  let summary = "Compute in integers what a model does between dequantizing and quantizing";
}

def Simplify : Pass<"tenon-simplify", "::mlir::ModuleOp"> {
  let summary = "Fold constants and shape arithmetic, and recover compound ops";
}

def RecoverAttention : Pass<"tenon-recover-attention", "::mlir::ModuleOp"> {
  let summary = "Make a tenon.attention of each product, softmax and product in the model that spell one";
}

def PropagateTransposes : Pass<"tenon-propagate-transposes", "::mlir::ModuleOp"> {
  let summary = "Keep activations in the layout that convolutions produce, so transposes cancel";
}

def ExpandAttention : Pass<"tenon-expand-attention", "::mlir::ModuleOp"> {
  let summary = "Compute attention band by band, over just the keys that each band sees";
}

def SplitLongReductions : Pass<"tenon-split-long-reductions", "::mlir::ModuleOp"> {
  let summary = "Reduce in fixed chunks first, where that lets threads share the work or reads memory in order";
}

def SplitWindows : Pass<"tenon-split-windows", "::mlir::ModuleOp"> {
  let summary = "Separate large pools, leave out products with padding, and make columns of taps";
}

def PruneChannels : Pass<"tenon-prune-channels", "::mlir::ModuleOp"> {
  let summary = "Drop the channels of integer networks that are constant, or that nothing reads";
}

def NarrowContractions : Pass<"tenon-narrow-contractions", "::mlir::ModuleOp"> {
  let summary = "Give matmuls and convolutions the 8 or 16 bits that the target's micro-kernels take";
  let options = [
    Option<"integers", "integers", "bool", "true", "Multiply bytes that a model converts first">,
    Option<"bf16", "bf16", "bool", "false", "Round f32 weights and what they multiply to bf16">];
}

def TightenRescaling : Pass<"tenon-tighten-rescaling", "::mlir::ModuleOp"> {
  let summary = "On a microcontroller, rescale sums with the fewest instructions and the smallest tables";
}

def SplitIntoPatches : Pass<"tenon-split-into-patches", "::mlir::ModuleOp"> {
  let summary = "Run the layers with the largest maps on a few rows at a time, to lower the peak of memory";
  let options = [Option<"allowance", "allowance", "int64_t", "-1",
                        "The bytes to fit, at any cost in time. Without, only what costs little is done.">];
}

def BandFilterGradients : Pass<"tenon-band-filter-gradients", "::mlir::ModuleOp"> {
  let summary = "Sum the gradients of filters over bands of the batch that fit the cache";
  let options = [Option<"winograd", "winograd", "bool", "true", "Use Winograd's method where it pays">];
}

def ApplyWinograd : Pass<"tenon-apply-winograd", "::mlir::ModuleOp"> {
  let summary = "Compute f32 convolutions by Winograd's method where that pays";
}

def SplitDepth : Pass<"tenon-split-depth", "::mlir::ModuleOp"> {
  let summary = "Make a batch of fixed chunks of a deep matmul that has few results";
}

def LayOutForCpu : Pass<"tenon-lay-out-for-cpu", "::mlir::ModuleOp"> {
  let summary = "Make contractions of the products that suit register tiles, and encode their operands";
  let description = [{
    Constant right-hand sides are packed into panels. Other operands are copied only where their
    views are not plain strides.
  }];
}

def LayOutForGpu : Pass<"tenon-lay-out-for-gpu", "::mlir::ModuleOp"> {
  let summary = "Refuse what a GPU lacks, split large weights, and make contractions";
  let options = [Option<"bindingBytes", "binding-bytes", "int64_t", "0",
                        "In place of the largest tensor that the target binds">];
}

def SplitIntoBands : Pass<"tenon-split-into-bands", "::mlir::ModuleOp"> {
  let summary = "Run chains of contractions band by band, so that intermediates stay in the cache";
}

def Fuse : Pass<"tenon-fuse", "::mlir::ModuleOp"> {
  let summary = "Group ops into kernels, and give their results places in buffers";
  let options = [Option<"enabled", "enabled", "bool", "true",
                        "Without it, every op but a view or a scalar is a kernel of its own">];
}

def Schedule : Pass<"tenon-schedule", "::mlir::ModuleOp"> {
  let summary = "Write each contraction's tiles and blocks, and drop the variants that none gains from";
}

def PlanMemory : Pass<"tenon-plan-memory", "::mlir::ModuleOp"> {
  let summary = "Place every intermediate buffer in one arena";
}

def CheckMemoryPlan : Pass<"tenon-check-memory-plan", "::mlir::ModuleOp"> {
  let summary = "Prove that buffers that are live at once never overlap, for any dimensions";
}
