// `differentiate` as a pass.
include "mlir/Pass/PassBase.td"

def Differentiate : Pass<"tenon-differentiate", "::mlir::ModuleOp"> {
  let summary = "Add @forward and @backward, which give gradients of @main";
  let options = [
    ListOption<"targets", "grad", "std::string", "Inputs and weights, by name or glob">,
    Option<"loss", "loss", "::tenon::Loss", "::tenon::Loss::None", "The loss to attach", [{
      ::llvm::cl::values(clEnumValN(::tenon::Loss::MeanSquared, "mse", "mean squared error"),
                         clEnumValN(::tenon::Loss::CrossEntropy, "cross-entropy", "of logits"))
    }]>,
    Option<"usesTorchScale", "torch-scale", "bool", "false", "Give complex gradients PyTorch's scale">,
    Option<"optimize", "optimize", "bool", "true", "Simplify before and after deriving">,
    Option<"allowance", "allowance", "int64_t", "-1", "Repeat work until a step seems to fit these bytes">
  ];
}
