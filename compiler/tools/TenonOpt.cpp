// tenon-opt: runs any pass, any stages of the pipeline or any step of code generation by name, for
// lit tests and for looking at the IR.
#include "compiler/autodiff/Passes.h"
#include "compiler/codegen/Passes.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

namespace tenon {
#define GEN_PASS_REGISTRATION
#include "compiler/transforms/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "compiler/autodiff/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "compiler/codegen/Passes.h.inc"

namespace {

struct StageOptions : mlir::PassPipelineOptions<StageOptions> {
  Option<std::string> from{*this, "from", llvm::cl::desc("The first stage"),
                           llvm::cl::init("simplify")};
  Option<std::string> to{*this, "to", llvm::cl::desc("The last stage"), llvm::cl::init("plan")};
};

void addStages(mlir::OpPassManager &passes, const StageOptions &options) {
  std::optional<Stage> first = symbolizeStage(options.from), last = symbolizeStage(options.to);
  if (!first || !last)
    llvm::reportFatalUsageError("the stages are simplify, layout, fuse, schedule and plan");
  for (unsigned stage : llvm::seq_inclusive(unsigned(*first), unsigned(*last)))
    addStage(passes, Stage(stage), {});
}

} // namespace
} // namespace tenon

int main(int argc, char **argv) {
  mlir::registerTransformsPasses();
  tenon::registerTenonPasses();
  tenon::registerAutodiffPasses();
  tenon::registerCodegenPasses();
  mlir::PassPipelineRegistration<tenon::StageOptions>(
      "tenon-pipeline", "Run stages of the compiler", tenon::addStages);
  mlir::DialectRegistry registry;
  tenon::registerDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Tenon's pass driver\n", registry));
}
