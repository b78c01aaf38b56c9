// Every command of the tool, and the values that its flags take; docs/cli.md is their manual.
#include "compiler/tools/Flags.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/emit/Identifiers.h"
#include "compiler/import/Suggest.h"
#include "compiler/tools/Terminal.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Option/Option.h"

namespace tenon {
namespace {

using llvm::Error;

constexpr CommandInfo commands[] = {
    {Command::Compile, "compile", "MODEL -o NAME.o|.a|.so",
     "Compile a model to native code and a C header",
     "Writes the code, and NAME.h beside it. Link it with libtenon_runtime.a.\n"
     "With --target wasm32-wasip1, -o NAME.mjs writes an ES module instead.\n"
     "No file is replaced unless all can be."},
    {Command::Run, "run", "MODEL|NAME.so --input [NAME=]FILE ... --output-dir DIR",
     "Run a model on tensor files",
     "Writes output_0, output_1, ... in the model's order, and with --grad also\n"
     "grad_0, grad_1, ... in the order named. Tensor files are .npy or ONNX .pb."},
    {Command::Check, "check", "MODEL [--data DIR]",
     "Compare compiled code with the reference evaluator or test data",
     "Without --data, inputs that are not given are made up, the same on every run.\n"
     "With --grad, gradients are compared with finite differences.\n"
     "The exit status is 1 if an output or a gradient differs."},
    {Command::Bench, "bench", "MODEL|NAME.so", "Time a model",
     "Inputs that are not given are made up. Very short calls are timed in batches.\n"
     "With --grad, a call is one forward and one backward pass."},
    {Command::Inspect, "inspect", "MODEL|NAME.so", "Show a model's interface, kernels and memory",
     "A step is one launch of a kernel. The arena holds the values between steps."},
    {Command::Convert, "convert", "[MODEL] -o NAME.tenon|.json|.safetensors|.checkpoint",
     "Save a model in Tenon's own graph format, or its weights",
     "A .tenon is the binary form of a graph. A .safetensors is the state dict, for PyTorch, and "
     "a\n"
     ".checkpoint has parameters for a tape. Those two need only a model, or only --checkpoint."},
    {Command::Devices, "devices", "", "List the GPUs that OpenCL and WebGPU find",
     "A model that is compiled with --device runs on the first GPU, unless --gpu or TENON_GPU\n"
     "names another."},
};

constexpr unsigned bit(Command command) { return 1U << unsigned(command); }
constexpr unsigned executing = bit(Command::Run) | bit(Command::Check) | bit(Command::Bench);
constexpr unsigned compiling = executing | bit(Command::Compile) | bit(Command::Inspect);
constexpr unsigned importing = compiling | bit(Command::Convert);

template <typename T>
Error parseNumber(StringRef text, T &number, int64_t lowest, int64_t highest) {
  if (text.getAsInteger(10, number) || number < lowest || number > highest)
    return makeError("expected a whole number from {0} to {1}", lowest, highest);
  return Error::success();
}

/// Sets `field` by which of two words `text` is.
template <typename T>
Error choose(StringRef text, T &field, std::pair<StringRef, T> first,
             std::pair<StringRef, T> second) {
  if (text != first.first && text != second.first)
    return makeError("expected {0} or {1}", first.first, second.first);
  field = (text == first.first ? first : second).second;
  return Error::success();
}

template <typename Map>
Error insertOnce(Map &map, StringRef name, typename Map::mapped_type value) {
  if (name.contains('=') && name.contains(','))
    return makeError("expected one name; repeat the flag for each");
  if (!map.emplace(name, std::move(value)).second)
    return makeError("\"{0}\" is given twice", name);
  return Error::success();
}

Error applyPrecision(Options &options, StringRef value) {
  if (!llvm::is_contained({"f32", "bf16", "int8"}, value))
    return makeError("expected f32, bf16 or int8");
  options.pipeline.target.usesBf16 = value == "bf16";
  options.quantizesActivations = value == "int8";
  return Error::success();
}

Error applyDim(std::map<std::string, int64_t> &dims, StringRef value, int64_t most) {
  auto [name, text] = value.rsplit('=');
  int64_t extent = 0;
  if (name.empty() || text.getAsInteger(10, extent) || extent < 0 || extent > most)
    return makeError("expected a name and an extent, such as batch=1");
  return insertOnce(dims, name, extent);
}

Error applyLimit(std::map<std::string, int64_t> &limits, StringRef value) {
  auto [name, text] = value.rsplit('=');
  int32_t extent = 0;
  if (name.empty() || text.getAsInteger(10, extent) || extent < 1)
    return makeError("expected a name and an extent from 1 to 2^31 - 1, such as past=1024");
  return insertOnce(limits, name, extent);
}

Error applyLength(Options &options, StringRef value) {
  auto [name, text] = value.rsplit('=');
  int32_t length = 0;
  if (name.empty() || (text != "none" && (text.getAsInteger(10, length) || length < 0)))
    return makeError("expected an input and a number of tensors or none, such as images=3");
  return insertOnce(options.import.lengths, name,
                    text == "none" ? std::nullopt : std::optional<int64_t>(length));
}

Error applyState(Options &options, StringRef value) {
  auto [input, output] = value.split('=');
  if (input.empty() || output.empty() || input.count('*') != output.count('*'))
    return makeError("expected an input and an output, such as h=next_h, or two names with as many "
                     "* in each, such as 'past.*=present.*'");
  options.import.states.emplace_back(input, output);
  return Error::success();
}

Error applyShape(Options &options, StringRef value) {
  auto [name, text] = value.rsplit('=');
  SmallVector<StringRef> extents;
  if (!text.empty())
    text.split(extents, 'x');
  SmallVector<int64_t> shape;
  bool isValid = !name.empty() && value.contains('=');
  for (StringRef extent : extents)
    isValid &= !extent.getAsInteger(10, shape.emplace_back()) && shape.back() >= 0;
  if (!isValid)
    return makeError("expected an input and its extents, such as image=1x3x224x224");
  return insertOnce(options.import.shapes, name, shape);
}

Error applyConst(Options &options, StringRef value) {
  auto [name, path] = value.split('=');
  if (name.empty() || path.empty())
    return makeError("expected an input and a tensor file, such as axes=axes.npy");
  return insertOnce(options.constantFiles, name, path.str());
}

Error applyCpu(Options &options, StringRef value) {
  options.pipeline.target.cpus.clear();
  for (StringRef cpu : llvm::split(value, ','))
    if (options.pipeline.target.cpus.emplace_back(cpu.trim()).empty())
      return makeError("expected portable, native or CPU names with commas between them");
  return Error::success();
}

Error applyDevice(Options &options, StringRef value) {
  std::optional<Device> device = symbolizeDevice(value);
  if (!device)
    return makeError("expected cpu, or opencl or webgpu for a GPU of any make");
  options.pipeline.target.device = *device;
  return Error::success();
}

Error applySeed(Options &options, StringRef value) {
  if (value.getAsInteger(10, options.run.seed))
    return makeError("expected a whole number from 0 to 2^64 - 1");
  return Error::success();
}

Error applyName(Options &options, StringRef value) {
  if (!isValidModelName(value))
    return makeError("expected a C identifier other than \"tenon\", such as {0}",
                     makeModelName(value));
  options.name = value;
  return Error::success();
}

Error applyEmit(Options &options, StringRef value) {
  if (!llvm::is_contained(getStageNames(), value))
    return makeError("the stages are {0}{1}", llvm::join(getStageNames(), ", "),
                     suggest(value, getStageNames()));
  options.stage = value;
  return Error::success();
}

Error applyTargets(std::vector<std::string> &targets, StringRef value) {
  for (StringRef pattern : llvm::split(value, ','))
    if (targets.emplace_back(pattern.trim()).empty())
      return makeError("expected names, globs or @weights, with commas between them");
  return Error::success();
}

Error applyMemoryBudget(Options &options, StringRef value) {
  StringRef suffix = value.ltrim("0123456789.");
  double unit = llvm::StringSwitch<double>(suffix.trim())
                    .CasesLower({"", "B"}, 1)
                    .CasesLower({"K", "KiB"}, 0x1p10)
                    .CasesLower({"M", "MiB"}, 0x1p20)
                    .CasesLower({"G", "GiB"}, 0x1p30)
                    .CaseLower("kB", 1e3)
                    .CaseLower("MB", 1e6)
                    .CaseLower("GB", 1e9)
                    .Default(0);
  StringRef digits = value.drop_back(suffix.size());
  double number = 0;
  if (unit == 0 || digits.empty() || !llvm::to_float(digits, number) || number * unit > 0x1p50)
    return makeError("expected a number of bytes up to 2^50, such as 65536, 512K, 300MiB or 1.5G");
  options.pipeline.memoryBudget = int64_t(number * unit);
  return Error::success();
}

Error applyVectorBytes(Options &options, StringRef value) {
  unsigned &bytes = options.pipeline.target.vectorBytes;
  if (value.getAsInteger(10, bytes) || !llvm::is_contained({16U, 32U, 64U}, bytes))
    return makeError("expected 16, 32 or 64");
  return Error::success();
}

template <typename T, typename Given>
Error set(T &field, const Given &value) {
  field = T(value);
  return Error::success();
}

Error append(std::vector<std::string> &list, StringRef value) {
  return set(list.emplace_back(), value);
}

struct Advice {
  StringRef names; ///< with spaces between them
  unsigned commands;
  StringRef text;
};

constexpr Advice advice[] = {
    {"-O -O1 -O2 -O3 -Os -Ofast", compiling, "optimization is on unless -O0 is given"},
    {"-o --output --out", bit(Command::Run), "name a folder with --output-dir"},
    {"-o --output --out", bit(Command::Inspect) | bit(Command::Bench),
     "redirect the output, or name a page with --html"},
    {"--output --out --output-dir", bit(Command::Compile) | bit(Command::Convert),
     "name the file with -o"},
    {"-j -t", executing, "use --threads"},
    {"--threads", bit(Command::Compile), "a program chooses its threads when it makes a context"},
    {"--seed", bit(Command::Compile), "a program chooses it with tenon_context_set_seed"},
    {"--gpu", bit(Command::Compile), "use --device opencl or --device webgpu"},
    {"-march -mcpu", compiling, "use --cpu"},
    {"--model -m", importing, "give the model without a flag"},
};

} // namespace

ArrayRef<CommandInfo> getCommands() { return commands; }

namespace flag {

using namespace llvm::opt;

enum : uint8_t {
  InCompile = getVisibility(Command::Compile),
  InRun = getVisibility(Command::Run),
  InCheck = getVisibility(Command::Check),
  InBench = getVisibility(Command::Bench),
  InInspect = getVisibility(Command::Inspect),
  InConvert = getVisibility(Command::Convert),
  InDevices = getVisibility(Command::Devices),
};

#define OPTTABLE_STR_TABLE_CODE
#include "compiler/tools/Flags.inc"
#undef OPTTABLE_STR_TABLE_CODE
#define OPTTABLE_PREFIXES_TABLE_CODE
#include "compiler/tools/Flags.inc"
#undef OPTTABLE_PREFIXES_TABLE_CODE

const OptTable &getTable() {
  static constexpr OptTable::Info rows[] = {
#define OPTION(...) LLVM_CONSTRUCT_OPT_INFO(__VA_ARGS__),
#include "compiler/tools/Flags.inc"
#undef OPTION
  };
  static const struct Table : GenericOptTable {
    Table() : GenericOptTable(OptionStrTable, OptionPrefixesTable, rows) {
      setDashDashParsing(true);
    }
  } table;
  return table;
}

Error apply(Id id, StringRef value, Options &options) {
  PipelineOptions &pipeline = options.pipeline;
  // clang-format off
  switch (id) {
  case OPT_Output:         return set(options.output, value);
  case OPT_Input:          return append(options.inputs, value);
  case OPT_Grad:           return applyTargets(pipeline.gradient.targets, value);
  case OPT_Derivative:     return applyTargets(options.derivatives, value);
  case OPT_Order:          return parseNumber(value, options.order, 1, 8);
  case OPT_Cotangent:      return append(options.cotangents, value);
  case OPT_OutputDir:      return set(options.outputFolder, value);
  case OPT_OutputFormat:   return choose(value, options.outputFormat, {"npy", TensorFormat::Npy},
                                         {"pb", TensorFormat::Onnx});
  case OPT_Data:           return set(options.dataFolder, value);
  case OPT_Iterations:     return parseNumber(value, options.iterations, 1, 100'000'000);
  case OPT_Profile:        return set(options.profile, true);
  case OPT_Trace:          return set(options.trace, value);
  case OPT_Html:           return set(options.page, value);
  case OPT_Json:           return set(options.json, true);
  case OPT_Threads:        return parseNumber(value, options.run.threads, 0, 1024);
  case OPT_Seed:           return applySeed(options, value);
  case OPT_Variant:        return set(options.run.variant, value);
  case OPT_Gpu:            return set(options.run.gpu, value);
  case OPT_Name:           return applyName(options, value);
  case OPT_Link:           return append(pipeline.libraries, value);
  case OPT_Emit:           return applyEmit(options, value);
  case OPT_Depfile:        return set(options.depfile, value);
  case OPT_TypicalDim:     return applyDim(pipeline.typicalDims, value, INT32_MAX);
  case OPT_Target:         return set(pipeline.target.triple, value);
  case OPT_Device:         return applyDevice(options, value);
  case OPT_Cpu:            return applyCpu(options, value);
  case OPT_Weights:        return choose(value, pipeline.hasWeightsFile, {"embed", false},
                                         {"file", true});
  case OPT_Abi:            return set(pipeline.abi, value);
  case OPT_Diagnostics:    return set(pipeline.keepsDiagnostics, true);
  case OPT_Precision:      return applyPrecision(options, value);
  case OPT_Quantize:       return choose(value, options.weightBits, {"int4", 4}, {"int8", 8});
  case OPT_NoOptimization: return set(pipeline.optimize, false);
  case OPT_NoWinograd:     return set(pipeline.allowsWinograd, false);
  case OPT_Remarks:        return set(pipeline.remark, printRemark);
  case OPT_Dim:            return applyDim(options.import.dims, value, INT64_MAX);
  case OPT_Shape:          return applyShape(options, value);
  case OPT_Length:         return applyLength(options, value);
  case OPT_Const:          return applyConst(options, value);
  case OPT_State:          return applyState(options, value);
  case OPT_StateType:      return choose(value, options.import.stateType, {"f32", ElementType::F32},
                                         {"f16", ElementType::F16});
  case OPT_MaxDim:         return applyLimit(options.import.maxDims, value);
  case OPT_MaxSize:        return applyLimit(options.import.maxSizes, value);
  case OPT_OutputTensor:   return append(options.import.outputs, value);
  case OPT_Operators:      return append(options.import.operators, value);
  case OPT_Signature:      return set(options.import.signature, value);
  case OPT_Checkpoint:     return append(options.checkpoints, value);
  case OPT_MemoryBudget:   return applyMemoryBudget(options, value);
  case OPT_Loss:           return choose(value, pipeline.gradient.loss, {"mse", Loss::MeanSquared},
                                         {"cross-entropy", Loss::CrossEntropy});
  case OPT_Eval:           return set(options.evaluation, value);
  case OPT_ComplexGrad:    return choose(value, pipeline.gradient.usesTorchScale,
                                         {"wirtinger", false}, {"torch", true});
  case OPT_Reference:      return set(options.reference, true);
  case OPT_VerifyEach:     return set(pipeline.verify, true);
  case OPT_EmulateDots:    return set(pipeline.target.emulatesDots, true);
  case OPT_VectorBytes:    return applyVectorBytes(options, value);
  case OPT_BandBytes:      return parseNumber(value, pipeline.target.bandBytes, 16, INT32_MAX);
  default:                 llvm_unreachable("a flag of Flags.td has no case");
  }
  // clang-format on
}

} // namespace flag

StringRef getAdvice(Command command, StringRef name) {
  for (const Advice &row : advice)
    if (row.commands & bit(command) && llvm::is_contained(llvm::split(row.names, ' '), name))
      return row.text;
  return "";
}

} // namespace tenon
