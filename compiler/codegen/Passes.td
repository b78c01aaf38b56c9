// The steps of code generation, as passes.

include "mlir/Pass/PassBase.td"

def PlanShaders : Pass<"tenon-plan-shaders", "::mlir::ModuleOp"> {
  let summary = "Lower each kernel to shaders for a GPU, and each launch to dispatches of those";
  let dependentDialects = ["::tenon::gpu::ShaderDialect", "::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect"];
}

def PrintPrograms : Pass<"tenon-print-programs", "::mlir::ModuleOp"> {
  let summary = "Print the scalar program of each kernel";
}

def PrintSources : Pass<"tenon-print-sources", "::mlir::ModuleOp"> {
  let summary = "Print the shaders as OpenCL C or WGSL";
}

def EmitLoops : Pass<"tenon-emit-loops", "::mlir::ModuleOp"> {
  let summary = "Replace a scheduled model by the loops of each kernel, for each CPU variant";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}

def ConvertToLlvm : Pass<"tenon-convert-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Convert such loops to the LLVM dialect";
  let dependentDialects = ["::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect"];
}
