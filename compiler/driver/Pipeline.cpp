// The order of the passes, and the stages that one can stop after.
#include "compiler/driver/Pipeline.h"

#include "compiler/codegen/gpu/Shaders.h"
#include "compiler/driver/CodeGeneration.h"
#include "compiler/driver/Variants.h"
#include "compiler/emit/Backend.h"
#include "compiler/emit/InPlace.h"
#include "compiler/emit/Metadata.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/gpu/Prepare.h"

#include "mlir/Pass/PassManager.h"

namespace tenon {
namespace {

enum Stage : uint8_t { Import, Simplify, Layout, Fuse, Plan, Loops, Source, LlvmIr, Assembly };
constexpr StringRef stageNames[] = {"import", "simplify", "layout", "fuse", "plan",
                                    "loops",  "source",   "llvm",   "asm"};

/// Winograd's method multiplies the size of weights, for which a microcontroller has no room.
bool isFirmware(const PipelineOptions &options) {
  llvm::Triple triple(llvm::Triple::normalize(options.triple));
  return triple.isArch32Bit() && triple.isOSUnknown() && !triple.isWasm();
}

void addPasses(mlir::PassManager &passes, Stage stage, const PipelineOptions &options) {
  bool optimize = options.optimize;
  switch (stage) {
  case Simplify:
    passes.addPass(createExpandComplex());
    if (optimize) {
      passes.addPass(createRecoverIntegerOps());
      passes.addPass(createSimplify());
    }
    break;
  case Layout:
    if (optimize) {
      passes.addPass(createPropagateTransposes());
      passes.addPass(createSimplify());
    }
    if (options.device != Device::Cpu) {
      passes.addPass(createPrepareForGpu());
      break;
    }
    passes.addPass(createNarrowContractions(chooseNarrowing(options)));
    if (optimize && options.allowsWinograd && !isFirmware(options))
      passes.addPass(createApplyWinograd());
    passes.addPass(createPrepareContractions());
    passes.addPass(createPackLanes());
    if (optimize)
      passes.addPass(options.bandBytes ? createSplitIntoBands({options.bandBytes})
                                       : createSplitIntoBands());
    break;
  case Fuse:
    passes.addPass(createFuse({.enabled = optimize}));
    break;
  case Plan:
    passes.addPass(createPlanMemory());
    passes.addPass(createCheckMemoryPlan());
    break;
  default:
    break;
  }
}

/// Runs the passes of every stage up to `last`.
llvm::Error transform(ModuleOp module, const PipelineOptions &options, Stage last) {
  std::string problems;
  mlir::ScopedDiagnosticHandler handler(module.getContext(), [&](mlir::Diagnostic &diagnostic) {
    problems +=
        (problems.empty() ? "" : "\n") + blameNode(diagnostic.getLocation(), diagnostic.str());
  });
  for (unsigned stage = Simplify; stage <= last; ++stage) {
    if (options.progress)
      options.progress(stageNames[stage], stage - 1, Plan);
    mlir::PassManager passes(module.getContext());
    passes.enableVerifier(options.verify);
    addPasses(passes, Stage(stage), options);
    if (failed(passes.run(module)))
      return llvm::createStringError(problems);
  }
  return llvm::Error::success();
}

/// Adds @forward and @backward, if the options ask for them.
llvm::Expected<std::optional<GradientInterface>> addGradient(ModuleOp module,
                                                             const PipelineOptions &options) {
  if (options.gradient.targets.empty())
    return std::nullopt;
  if (options.progress)
    options.progress("autodiff", 0, 0);
  GradientOptions gradient = options.gradient;
  gradient.optimize = options.optimize;
  llvm::Expected<Gradient> layout = differentiate(module, gradient);
  if (!layout)
    return layout.takeError();
  return GradientInterface{getSignature(module.lookupSymbol<FuncOp>("forward")),
                           getSignature(module.lookupSymbol<FuncOp>("backward")),
                           std::move(*layout)};
}

} // namespace

llvm::Expected<Model> schedule(ModuleOp module, const PipelineOptions &options) {
  llvm::Expected<std::vector<Target>> targets = getTargets(options.triple, options.cpus);
  if (!targets)
    return targets.takeError();
  bool isGpu = options.device != Device::Cpu;
  if (isGpu && options.usesBf16)
    return llvm::createStringError("--precision bf16 is for CPUs; leave it out, or --device");
  if (isGpu) {
    *targets = {getBaselineTarget(targets->front().triple)};
    targets->front().name = getName(options.device);
    targets->front().requiredFeatures = {};
  }
  setDevice(module, options.device);

  auto imported = module.lookupSymbol<FuncOp>("main");
  Interface interface = getInterface(imported, options.name);
  interface.hasWeightsFile = options.hasWeightsFile;
  bool allowsInPlace = isElementwise(imported);
  if (llvm::Error error = addGradient(module, options).moveInto(interface.gradient))
    return error;
  if (llvm::Error error = transform(module, options, Plan))
    return error;
  if (!isGpu)
    *targets = llvm::cantFail(chooseVariants(module, options));
  // Shaders may add to the arena, so they come first.
  auto shaders = isGpu ? std::make_shared<gpu::ShaderPlan>(gpu::planShaders(module)) : nullptr;
  Model model(module, std::move(interface), std::move(*targets), allowsInPlace);
  model.shaders = std::move(shaders);
  return model;
}

std::unique_ptr<mlir::MLIRContext> createContext() {
  mlir::DialectRegistry registry;
  registry.insert<TenonDialect>();
  registerBackend(registry);
  auto context = std::make_unique<mlir::MLIRContext>(registry);
  context->loadAllAvailableDialects();
  return context;
}

llvm::Expected<std::vector<uint8_t>> compileToMetadata(ModuleOp module,
                                                       const PipelineOptions &options) {
  llvm::Expected<Model> model = schedule(module, options);
  if (!model)
    return model.takeError();
  return buildMetadata(*model);
}

ArrayRef<StringRef> getStageNames() { return stageNames; }

llvm::Error printStage(ModuleOp module, const PipelineOptions &options, StringRef name,
                       llvm::raw_ostream &stream) {
  auto stage = Stage(llvm::find(stageNames, name) - stageNames);
  if (stage == Source && options.device == Device::Cpu)
    return llvm::createStringError("only a GPU's kernels have a source; add --device, or use "
                                   "--emit loops");
  if (stage > Plan) {
    llvm::Expected<Model> model = schedule(module, options);
    return model ? printCode(*model, CodeForm(stage - Loops), stream) : model.takeError();
  }
  setDevice(module, options.device);
  if (stage > Import)
    if (llvm::Error error = addGradient(module, options).takeError())
      return error;
  if (llvm::Error error = transform(module, options, stage))
    return error;
  module->print(stream, mlir::OpPrintingFlags().elideLargeResourceString(256));
  stream << '\n';
  return llvm::Error::success();
}

} // namespace tenon
