// Takes a model from its file to its memory plan, which is all that comes before code is generated.
#include "compiler/import/Import.h"
#include "compiler/transforms/Passes.h"
#include "test/fuzz/readers/Harness.h"

#include "mlir/IR/Verifier.h"

namespace tenon::fuzz {

/// A context is slow to make, and keeps every type and attribute that it has seen.
static mlir::MLIRContext &getContext() {
  static std::optional<mlir::MLIRContext> context;
  static unsigned uses = 0;
  if (uses++ % 256 == 0)
    context.emplace(mlir::MLIRContext::Threading::DISABLED).loadDialect<TenonDialect>();
  return *context;
}

/// Those of driver/Stages.cpp for AVX2. Linking that would double the sanitized build.
static void addPasses(mlir::PassManager &passes) {
  passes.addPass(createAttachTarget({.cpus = {"avx2"}}));
  passes.addPass(createRecoverIntegerOps());
  passes.addPass(createSimplify());
  passes.addPass(createRecoverAttention());
  passes.addPass(createPropagateTransposes());
  passes.addPass(createSimplify());
  passes.addPass(createExpandAttention());
  passes.addPass(createNarrowContractions());
  passes.addPass(createApplyWinograd());
  passes.addPass(createLayOutForCpu());
  passes.addPass(createSplitIntoBands());
  passes.addPass(createFuse());
  passes.addPass(createSchedule());
  passes.addPass(createPlanMemory());
  passes.addPass(createCheckMemoryPlan());
}

/// Gives the inputs that are sequences or optionals lengths that follow from `seed`.
static ImportResult importWithLengths(StringRef path, mlir::MLIRContext &context,
                                      ImportOptions options, size_t seed) {
  options.asksForLengths = true;
  auto retry = [&](const LengthsNeededError &needed) {
    options.asksForLengths = false;
    for (const LengthsNeededError::Input &input : needed.getInputs())
      options.lengths[input.name] = int64_t(seed++ % (input.isSequence ? 4 : 2));
  };
  return llvm::handleExpected(
      importModel(path, context, options), [&] { return importModel(path, context, options); },
      retry);
}

void compileModel(StringRef contents, std::optional<StringRef> operators) {
  std::string path = putInFile(contents);
  ImportOptions options;
  if (operators)
    options.operators = {putInFile(*operators, 1)};
  mlir::MLIRContext &context = getContext();
  ImportResult module = importWithLengths(path, context, options, contents.size());
  if (!module) {
    std::string message = llvm::toString(module.takeError());
    bool blamesOperators = operators && message.starts_with(options.operators[0] + ":");
    return expectExplained(llvm::createStringError(message),
                           blamesOperators ? options.operators[0] : path);
  }
  // A complex tensor gains an axis here, for which it may have no room.
  mlir::PassManager expansion(&context), passes(&context);
  expansion.addPass(createExpandComplex());
  if (failed(expansion.run(**module)))
    return;
  addPasses(passes);
  passes.enableVerifier(false);
  expect(succeeded(passes.run(**module)) && succeeded(mlir::verify(**module)),
         "a model that was imported can be compiled");
}

} // namespace tenon::fuzz
