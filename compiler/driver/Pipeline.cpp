// Takes a module through the stages, from its own to any other.
#include "compiler/driver/Pipeline.h"

#include "compiler/codegen/Passes.h"
#include "compiler/codegen/gpu/ShaderOps.h"
#include "compiler/codegen/llvm/Backend.h"
#include "compiler/codegen/model/Metadata.h"
#include "compiler/codegen/program/Printing.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/CodeGeneration.h"
#include "compiler/driver/MemoryBudget.h"
#include "compiler/import/Suggest.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace tenon {
namespace {

/// Those of `Stage`, and then the forms of code.
constexpr StringRef stageNames[] = {"import",  "simplify", "layout", "fuse", "schedule", "plan",
                                    "program", "loops",    "source", "llvm", "asm"};

llvm::Error refuseExterns(ModuleOp module) {
  ExternOp last;
  module.walk([&](ExternOp call) { last = call; });
  if (!last)
    return llvm::Error::success();
  return llvm::createStringError(
      blameNode(last.getLoc(), "a GPU cannot call the C function " + last.getFunction() +
                                   "; define the operator by a graph, or leave out --device"));
}

llvm::Error attachTarget(ModuleOp module, const PipelineOptions &options) {
  if (getStage(module) >= Stage::Layout)
    return llvm::Error::success();
  llvm::Expected<TargetAttr> target = describeTarget(module.getContext(), options.target);
  if (!target)
    return target.takeError();
  if (target->getGpu())
    if (llvm::Error error = refuseExterns(module))
      return error;
  module->setAttr(targetAttribute, *target);
  return chooseTypicalDims(module, options);
}

/// The passes free the weights that they have packed, so the copy has bytes of its own.
mlir::OwningOpRef<ModuleOp> copySource(ModuleOp module, SmallVector<HostTensor> &weights) {
  ModuleOp source = findSource(module);
  if (!source)
    return {};
  mlir::OwningOpRef<ModuleOp> copy = source.clone();
  copy->setName(sourceModuleName);
  copy->walk([&](ConstantOp constant) {
    HostTensor tensor = getTensor(constant);
    weights.push_back(
        HostTensor::from(tensor.getElementType(), tensor.getShape(), tensor.getBytes()));
  });
  return copy;
}

llvm::Error runStages(ModuleOp module, const PipelineOptions &options, Stage last) {
  mlir::MLIRContext *context = module.getContext();
  context->getLoadedDialect<TenonDialect>()->givesRemarks = bool(options.remark);
  std::string problems;
  llvm::StringSet<> remarks;
  mlir::ScopedDiagnosticHandler handler(context, [&](mlir::Diagnostic &diagnostic) {
    std::string text = blameNode(diagnostic.getLocation(), diagnostic.str());
    if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Remark)
      problems += (problems.empty() ? "" : "\n") + text;
    else if (remarks.insert(text).second)
      options.remark(text);
  });
  auto run = [&](auto addSome) {
    mlir::PassManager passes(context);
    passes.enableVerifier(options.verify);
    addSome(passes);
    return succeeded(passes.run(module));
  };

  // A plan that comes from a file is proved again.
  if (getStage(module) == Stage::Plan &&
      !run([](auto &passes) { passes.addPass(createCheckMemoryPlan()); }))
    return llvm::createStringError(problems);
  while (getStage(module) < last) {
    auto stage = Stage(unsigned(getStage(module)) + 1);
    if (options.progress)
      options.progress(stringifyStage(stage), unsigned(stage) - 1, unsigned(Stage::Plan));
    if (!run([&](auto &passes) { addStage(passes, stage, options); }))
      return llvm::createStringError(problems);
  }
  return llvm::Error::success();
}

} // namespace

ModuleOp findSource(ModuleOp module) {
  return getStage(module) == Stage::Import ? module
                                           : module.lookupSymbol<ModuleOp>(sourceModuleName);
}

llvm::Error chooseTypicalDims(ModuleOp module, const PipelineOptions &options) {
  if (getStage(module) >= Stage::Layout)
    return llvm::Error::success();
  FuncOp model = findFunction(module);
  llvm::SetVector<StringRef> dims;
  for (Value input : model.getArguments())
    for (const Expr &extent : shapeOf(input))
      if (!extent.getSymbol().empty())
        dims.insert(extent.getSymbol());
  for (const auto &[name, value] : options.typicalDims) {
    if (!dims.contains(name))
      return makeError(
          "--typical-dim names \"{0}\", which is not a dynamic dimension of the model{1}", name,
          suggest(name, dims.getArrayRef(),
                  dims.empty() ? "" : "; it has " + llvm::join(dims, ", ")));
    setTypical(module, name, value);
  }
  guessTypicalDims(model);
  return llvm::Error::success();
}

llvm::Error transform(ModuleOp module, const PipelineOptions &options, Stage last) {
  if (auto source = module.lookupSymbol<ModuleOp>(sourceModuleName))
    source.erase();
  if (llvm::Error error = attachTarget(module, options))
    return error;
  return options.memoryBudget ? fitMemoryBudget(module, options, last, runStages)
                              : runStages(module, options, last);
}

llvm::Expected<Model> schedule(ModuleOp module, const PipelineOptions &options) {
  if (llvm::Error error = transform(module, options, Stage::Plan))
    return error;
  Model model(module, options.name, options.hasWeightsFile);
  model.hasDiagnostics |= options.keepsDiagnostics;
  model.abi = options.abi;
  if (llvm::Error error = checkAbi(model.abi, model.targets[0]))
    return error;
  return model;
}

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::func::FuncDialect, TenonDialect, gpu::ShaderDialect>();
  registerBackend(registry);
}

std::unique_ptr<mlir::MLIRContext> createContext() {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  auto context = std::make_unique<mlir::MLIRContext>(registry);
  context->loadAllAvailableDialects();
  return context;
}

llvm::Expected<std::vector<uint8_t>> compileToMetadata(ModuleOp module,
                                                       const PipelineOptions &options) {
  llvm::Expected<Model> model = schedule(module, options);
  if (!model)
    return model.takeError();
  if (!model->isFirmware())
    return buildMetadata(*model);
  llvm::Expected<FirmwareSizes> sizes = measureFirmware(*model, options);
  if (!sizes)
    return sizes.takeError();
  return buildMetadata(*model, &*sizes);
}

ArrayRef<StringRef> getStageNames() { return stageNames; }

llvm::Error printStage(ModuleOp module, const PipelineOptions &options, StringRef name,
                       bool isWhole, llvm::raw_ostream &stream) {
  std::optional<Stage> stage = symbolizeStage(name);
  if (!stage) {
    llvm::Expected<Model> model = schedule(module, options);
    if (!model)
      return model.takeError();
    if (name == "source" && !model->isOnGpu)
      return makeError("only a GPU's kernels have a source; add --device, or use --emit loops");
    if (name != "program")
      return printCode(
          *model, CodeForm(llvm::find(stageNames, name) - llvm::find(stageNames, "loops")), stream);
    for (FuncOp kernel : model->kernels)
      printProgram(kernel, stream);
    return llvm::Error::success();
  }

  if (*stage < getStage(module))
    return makeError("the model is past the stage {0} already: it is at {1}", name,
                     stringifyStage(getStage(module)));
  if (*stage > Stage::Import) {
    SmallVector<HostTensor> weights;
    mlir::OwningOpRef<ModuleOp> source = isWhole ? copySource(module, weights) : nullptr;
    if (llvm::Error error = transform(module, options, *stage))
      return error;
    if (source) {
      const HostTensor *next = weights.begin();
      source->walk([&](ConstantOp constant) {
        constant.setValueAttr(createElements(module.getContext(), *next++));
      });
      module.push_back(source.release());
    }
  }
  if (!isWhole)
    module->removeAttr(stateDictAttribute);
  mlir::OpPrintingFlags flags;
  module->print(stream, isWhole ? flags.enableDebugInfo() : flags.elideLargeResourceString(256));
  stream << '\n';
  return llvm::Error::success();
}

} // namespace tenon
