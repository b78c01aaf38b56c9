// The passes over the tenon dialect, in the order that the pipeline runs them.
include "mlir/Pass/PassBase.td"

def ExpandComplex : Pass<"tenon-expand-complex", "::mlir::ModuleOp"> {
  let summary = "Replace complex tensors by their real and imaginary parts";
  let description = [{
    A complex argument or result of shape S becomes a real one of shape [S..., 2]: the same bytes.
  }];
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
