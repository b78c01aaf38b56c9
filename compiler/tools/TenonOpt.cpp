// tenon-opt: runs any pass by name, for lit tests and for looking at the IR.
#include "compiler/autodiff/Passes.h"
#include "compiler/dialect/Ops.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/gpu/Prepare.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

namespace tenon {
#define GEN_PASS_REGISTRATION
#include "compiler/transforms/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "compiler/autodiff/Passes.h.inc"
} // namespace tenon

int main(int argc, char **argv) {
  mlir::registerTransformsPasses();
  tenon::registerTenonPasses();
  tenon::registerAutodiffPasses();
  mlir::registerPass(tenon::createPrepareForGpu);
  mlir::DialectRegistry registry;
  registry.insert<tenon::TenonDialect, mlir::func::FuncDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Tenon's pass driver\n", registry));
}
