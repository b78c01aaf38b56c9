// Takes a model through everything that looks at its contents before code is generated.
#include "compiler/import/Import.h"
#include "compiler/transforms/Passes.h"
#include "test/fuzz/readers/Harness.h"

namespace tenon::fuzz {

/// A context is slow to make, and keeps every type and attribute that it has seen.
static mlir::MLIRContext &getContext() {
  static std::optional<mlir::MLIRContext> context;
  static unsigned uses = 0;
  if (uses++ % 256 == 0)
    context.emplace(mlir::MLIRContext::Threading::DISABLED).loadDialect<TenonDialect>();
  return *context;
}

void compileModel(StringRef contents) {
  const std::string &path = putInFile(contents);
  mlir::MLIRContext &context = getContext();
  ImportResult module = importModel(path, context, {});
  if (!module)
    return expectExplained(module.takeError(), path);
  mlir::PassManager passes(&context);
  passes.addPass(createExpandComplex());
  passes.addPass(createRecoverIntegerOps());
  passes.addPass(createSimplify());
  expect(succeeded(passes.run(**module)), "a model that was imported can be simplified");
}

} // namespace tenon::fuzz
