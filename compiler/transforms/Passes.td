// The passes over the tenon dialect, in the order that the pipeline runs them.
include "mlir/Pass/PassBase.td"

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

def PropagateTransposes : Pass<"tenon-propagate-transposes", "::mlir::ModuleOp"> {
  let summary = "Keep activations in the layout that convolutions produce, so transposes cancel";
}

def ApplyWinograd : Pass<"tenon-apply-winograd", "::mlir::ModuleOp"> {
  let summary = "Compute f32 convolutions with constant filters by Winograd's method where that pays";
}

def SplitIntoBands : Pass<"tenon-split-into-bands", "::mlir::ModuleOp"> {
  let summary = "Run attention and Winograd's method band by band, so intermediates stay in the cache";
  let options = [Option<"bandBytes", "band-bytes", "int64_t", "1 << 20",
                        "What the intermediates of one band may take up">];
}

def NarrowContractions : Pass<"tenon-narrow-contractions", "::mlir::ModuleOp"> {
  let summary = "Give matmuls and convolutions operands of 8 or 16 bits";
  let options = [
    Option<"integers", "integers", "bool", "true", "Multiply bytes that a model converts first">,
    Option<"unsignedDots", "unsigned-dots", "bool", "false", "A CPU has dot products of u8 and i8">,
    Option<"signedDots", "signed-dots", "bool", "false", "A CPU has dot products of i8">,
    Option<"pairs", "pairs", "bool", "false", "A CPU has dot products of i16">,
    Option<"shortSums", "short-sums", "bool", "false", "A CPU gains from sums in 16 bits">,
    Option<"bf16", "bf16", "bool", "false", "Round f32 weights and what they multiply to bf16">,
    Option<"bf16Dots", "bf16-dots", "bool", "false", "A CPU has dot products of bf16">];
}

def PackLanes : Pass<"tenon-pack-lanes", "::mlir::ModuleOp"> {
  let summary = "Interleave the right-hand sides of contractions that use dot products";
}

def PrepareContractions : Pass<"tenon-prepare-contractions", "::mlir::ModuleOp"> {
  let summary = "Give each matmul and convolution operands that its register tiles can stream";
  let description = [{
    Constant right-hand sides are packed into panels. Other operands are copied only where their
    views are not plain strides.
  }];
}

def Fuse : Pass<"tenon-fuse", "::mlir::ModuleOp"> {
  let summary = "Group ops into kernels, and give their results places in buffers";
  let options = [Option<"enabled", "enabled", "bool", "true",
                        "Without it, every op but a view or a scalar is a kernel of its own">];
}

def PlanMemory : Pass<"tenon-plan-memory", "::mlir::ModuleOp"> {
  let summary = "Place every intermediate buffer in one arena";
}

def CheckMemoryPlan : Pass<"tenon-check-memory-plan", "::mlir::ModuleOp"> {
  let summary = "Prove that buffers that are live at once never overlap, for any dimensions";
}
