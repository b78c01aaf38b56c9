// Optimizes LLVM IR and turns it into machine code.
#include "compiler/codegen/llvm/Backend.h"

#include "compiler/codegen/llvm/MachineCode.h"
#include "compiler/target/Backends.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"

namespace tenon {
namespace {

/// Loops arrive vectorized and unrolled, so what is left is to share and hoist address arithmetic
/// and constants. Instruction selection does the rest.
constexpr llvm::StringLiteral pipeline = "always-inline,"
                                         "function(lower-expect,sroa,early-cse,simplifycfg,"
                                         "instcombine<no-verify-fixpoint>,"
                                         "loop-mssa(loop-rotate,licm),"
                                         "early-cse,simplifycfg),"
                                         "globaldce";

/// Keeps errors, at which LLVM's default handler would exit.
struct ErrorCollector : llvm::DiagnosticHandler {
  explicit ErrorCollector(std::string &errors) : errors(errors) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo &diagnostic) override {
    if (diagnostic.getSeverity() == llvm::DS_Error) {
      llvm::raw_string_ostream stream(errors);
      llvm::DiagnosticPrinterRawOStream printer(stream);
      diagnostic.print(printer);
    }
    return true;
  }

  std::string &errors;
};

llvm::Expected<std::unique_ptr<llvm::TargetMachine>>
createMachine(const llvm::Triple &triple, llvm::ArrayRef<Target> variants,
              const llvm::TargetOptions &options) {
  llvm::Expected<const llvm::Target *> backend = findBackend(triple);
  if (!backend)
    return backend.takeError();
  // On Arm and RISC-V a named CPU may lack some of the baseline, and decides the calling convention
  // and the attributes that the linker checks.
  bool followsCpu =
      variants.size() == 1 && (triple.isARM() || triple.isThumb() || triple.isRISCV());
  // There a program is linked for one address, and constants that need relocating would take RAM.
  bool isStatic = triple.isOSUnknown() || triple.isWasm();
  Target whole = followsCpu ? variants[0] : getBaselineTarget(triple);
  return std::unique_ptr<llvm::TargetMachine>((*backend)->createTargetMachine(
      triple, whole.cpu, whole.features, options,
      isStatic ? llvm::Reloc::Static : llvm::Reloc::PIC_,
      // Its default reaches only the lowest 2 GB, and boards have their memory above that.
      triple.isRISCV64() && isStatic ? std::optional(llvm::CodeModel::Medium) : std::nullopt));
}

/// LLVM 22 selects WebAssembly's relaxed minimum or maximum for a choice between two floats that
/// have been compared, though each machine gives those its own result for a NaN or for two zeros.
/// A fence, which is no instruction, hides that the same floats are compared and chosen.
void preventRelaxedExtrema(llvm::Function &function) {
  if (!function.getFnAttribute("target-features").getValueAsString().contains("+relaxed-simd"))
    return;
  for (llvm::Instruction &instruction : llvm::instructions(function))
    if (llvm::isa<llvm::FCmpInst>(instruction))
      for (llvm::Use &operand : instruction.operands())
        if (operand->getType()->isVectorTy() && !llvm::isa<llvm::Constant>(operand))
          operand.set(
              llvm::IRBuilder<>(&instruction).CreateArithmeticFence(operand, operand->getType()));
}

/// The module flag that LLVM checks against its options.
constexpr llvm::StringLiteral abiFlag = "target-abi";

/// TargetMachine::addPassesToEmitFile(), with a look at each function before it is freed.
bool addMachinePasses(llvm::legacy::PassManager &passes, llvm::TargetMachine &machine,
                      llvm::raw_pwrite_stream &stream, bool asText, StackFrames *frames) {
  auto *functions = new llvm::MachineModuleInfoWrapperPass(&machine);
  llvm::TargetPassConfig *configuration = machine.createPassConfig(passes);
  configuration->setDisableVerify(true);
  passes.add(configuration);
  passes.add(functions);
  if (configuration->addISelPasses())
    return false;
  configuration->addMachinePasses();
  configuration->setInitialized();
  if (frames)
    passes.add(createFrameReader(*frames));
  auto kind = asText ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  if (machine.addAsmPrinter(passes, stream, nullptr, kind, functions->getMMI().getContext()))
    return false;
  passes.add(llvm::createFreeMachineFunctionPass());
  return true;
}

} // namespace

llvm::Error checkAbi(llvm::StringRef abi, const Target &target) {
  if (abi.empty())
    return llvm::Error::success();
  const llvm::Triple &triple = target.triple;
  if (!triple.isRISCV())
    return llvm::createStringError("--abi is for RISC-V; the calling convention of " +
                                   triple.str() + " follows from the triple");
  auto machine = llvm::cantFail(createMachine(triple, target, {}));
  auto has = [&](llvm::StringRef feature) {
    return machine->getMCSubtargetInfo()->checkFeatures(feature);
  };
  std::string plain = triple.isRISCV64() ? "lp64" : "ilp32";
  llvm::SmallVector<std::string> possible;
  for (auto [suffix, isPossible] : {std::pair("", !has("+e")),
                                    {"f", has("+f") && !has("+e")},
                                    {"d", has("+d") && !has("+e")},
                                    {"e", !has("+d")}})
    if (isPossible)
      possible.push_back(plain + suffix);
  if (llvm::is_contained(possible, abi))
    return llvm::Error::success();
  return llvm::createStringError("the CPU " + target.name + " cannot have the ABI \"" + abi +
                                 "\"; use " + llvm::join(possible, " or ") + ", or another --cpu");
}

void setAbi(llvm::Module &module, llvm::StringRef abi) {
  if (!abi.empty())
    module.addModuleFlag(llvm::Module::Error, abiFlag,
                         llvm::MDString::get(module.getContext(), abi));
}

llvm::Expected<std::unique_ptr<llvm::TargetMachine>>
createTargetMachine(const llvm::Triple &triple) {
  return createMachine(triple, {}, {});
}

void setTarget(llvm::Function &function, const Target &target) {
  function.addFnAttr("target-cpu", target.cpu);
  function.addFnAttr("tune-cpu", target.tuneCpu);
  function.addFnAttr("target-features", target.features);
  if (target.triple.isX86())
    function.addFnAttr("prefer-vector-width", std::to_string(target.vectorBytes * 8));
  function.setDoesNotThrow();
}

void optimizeModule(llvm::Module &module) {
  auto machine = llvm::cantFail(createTargetMachine(module.getTargetTriple()));
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine.get());
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);

  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

llvm::Error emitMachineCode(llvm::Module &module, llvm::raw_pwrite_stream &stream, bool asText,
                            llvm::ArrayRef<Target> variants, StackFrames *frames) {
  std::string errors;
  if (llvm::raw_string_ostream errorStream(errors); llvm::verifyModule(module, &errorStream))
    return llvm::createStringError("internal error: invalid LLVM IR: " + errors);

  llvm::TargetOptions options;
  // Text then keeps an .incbin directive, instead of spelling out the bytes that it names.
  options.DisableIntegratedAS = asText;
  options.MCOptions.AsmVerbose = asText;
  if (auto *abi = llvm::cast_or_null<llvm::MDString>(module.getModuleFlag(abiFlag)))
    options.MCOptions.ABIName = abi->getString();
  auto machine = createMachine(module.getTargetTriple(), variants, options);
  if (!machine)
    return machine.takeError();
  // Calls of outlined code push onto the stack outside any frame.
  (*machine)->setMachineOutliner(false);
  module.setDataLayout((*machine)->createDataLayout());
  if ((*machine)->isPositionIndependent())
    module.setPICLevel(llvm::PICLevel::BigPIC);
  for (llvm::Function &function : module) {
    function.setDoesNotThrow();
    preventRelaxedExtrema(function);
    // Profilers and crash reporters walk the stack by these tables. Firmware has neither, nor the
    // room.
    if (const llvm::Triple &triple = module.getTargetTriple();
        !triple.isOSUnknown() && !triple.isWasm())
      function.setUWTableKind(llvm::UWTableKind::Async);
  }

  llvm::legacy::PassManager passes;
  passes.add(new llvm::TargetLibraryInfoWrapperPass(module.getTargetTriple()));
  if (!addMachinePasses(passes, **machine, stream, asText, frames))
    return llvm::createStringError("LLVM cannot write object files for the target \"" +
                                   module.getTargetTriple().str() + "\"");

  llvm::LLVMContext &context = module.getContext();
  std::unique_ptr<llvm::DiagnosticHandler> previous = context.getDiagnosticHandler();
  context.setDiagnosticHandler(std::make_unique<ErrorCollector>(errors));
  passes.run(module);
  context.setDiagnosticHandler(std::move(previous));
  if (!errors.empty())
    return llvm::createStringError("cannot write machine code: " + llvm::StringRef(errors).trim());
  return llvm::Error::success();
}

} // namespace tenon
