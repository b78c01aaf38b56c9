// tenon-opt: runs any pass by name, for lit tests and for looking at the IR.
#include "compiler/dialect/Ops.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::registerTransformsPasses();
  mlir::registerPass([] { return tenon::createExpandComplex(); });
  mlir::registerPass([] { return tenon::createSimplify(); });
  mlir::registerPass([] { return tenon::createPropagateTransposes(); });
  mlir::DialectRegistry registry;
  registry.insert<tenon::TenonDialect, mlir::func::FuncDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Tenon's pass driver\n", registry));
}
