// Every command and flag of the tool; docs/cli.md is their manual.
#include "compiler/tools/Flags.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/emit/Identifiers.h"
#include "compiler/import/Suggest.h"

namespace tenon {
namespace {

using llvm::Error;

constexpr CommandInfo commands[] = {
    {Command::Compile, "compile", "MODEL -o NAME.o|.a|.so",
     "Compile a model to native code and a C header",
     "Writes the code, and NAME.h beside it. Link it with libtenon_runtime.a.\n"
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
    {Command::Convert, "convert", "MODEL -o GRAPH.tenon|.json",
     "Save a model in Tenon's own graph format",
     "The extension chooses between the binary form and JSON."},
    {Command::Devices, "devices", "", "List the GPUs that OpenCL and WebGPU find",
     "A model that is compiled with --device runs on the first GPU, unless --gpu or TENON_GPU\n"
     "names another."},
};

constexpr unsigned bit(Command command) { return 1U << unsigned(command); }
constexpr unsigned executing = bit(Command::Run) | bit(Command::Check) | bit(Command::Bench);
constexpr unsigned compiling = executing | bit(Command::Compile) | bit(Command::Inspect);
constexpr unsigned importing = compiling | bit(Command::Convert);

template <auto Member>
Error store(Options &options, StringRef value) {
  options.*Member = value;
  return Error::success();
}

template <auto Member>
Error enable(Options &options, StringRef) {
  options.*Member = true;
  return Error::success();
}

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

Error applyDim(Options &options, StringRef value) {
  auto [name, text] = value.rsplit('=');
  int64_t extent = 0;
  if (name.empty() || text.getAsInteger(10, extent) || extent < 0)
    return makeError("expected a name and an extent, such as batch=1");
  return insertOnce(options.import.dims, name, extent);
}

Error applyMaxDim(Options &options, StringRef value) {
  auto [name, text] = value.rsplit('=');
  int32_t extent = 0;
  if (name.empty() || text.getAsInteger(10, extent) || extent < 1)
    return makeError("expected a name and an extent from 1 to 2^31 - 1, such as past=1024");
  return insertOnce(options.import.maxDims, name, extent);
}

Error applyState(Options &options, StringRef value) {
  auto [input, output] = value.split('=');
  if (input.empty() || output.empty() || input.count('*') > 1 ||
      input.count('*') != output.count('*'))
    return makeError("expected an input and an output, such as h=next_h, or two names with one * "
                     "each, such as 'past.*=present.*'");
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
  options.pipeline.cpus.clear();
  for (StringRef cpu : llvm::split(value, ','))
    if (options.pipeline.cpus.emplace_back(cpu.trim()).empty())
      return makeError("expected portable, native or CPU names with commas between them");
  return Error::success();
}

Error applyDevice(Options &options, StringRef value) {
  const auto *found = llvm::find(deviceNames, value);
  if (found == std::end(deviceNames))
    return makeError("expected cpu, or opencl or webgpu for a GPU of any make");
  options.pipeline.device = Device(found - deviceNames);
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

Error applyGrad(Options &options, StringRef value) {
  for (StringRef pattern : llvm::split(value, ','))
    if (options.pipeline.gradient.targets.emplace_back(pattern.trim()).empty())
      return makeError("expected names, globs or @weights, with commas between them");
  return Error::success();
}

Error applyVectorBytes(Options &options, StringRef value) {
  unsigned &bytes = options.pipeline.vectorBytes;
  if (value.getAsInteger(10, bytes) || !llvm::is_contained({16U, 32U, 64U}, bytes))
    return makeError("expected 16, 32 or 64");
  return Error::success();
}

/// Makes a flag's action of one that cannot fail.
template <auto Action>
Error always(Options &options, StringRef value) {
  Action(options, value);
  return Error::success();
}

constexpr Flag flags[] = {
    {"-o", "FILE", bit(Command::Compile) | bit(Command::Convert), "The file to write",
     store<&Options::output>},
    {"--input", "[NAME=]FILE ...", executing, "An input; unnamed ones go in the model's order",
     always<[](Options &o, StringRef value) { o.inputs.emplace_back(value); }>},
    {"--grad", "NAME,...", compiling,
     "Also give the gradients of these inputs or weights\n"
     "(names, globs, or @weights for every float weight)",
     applyGrad},
    {"--cotangent", "FILE ...", executing, "With --grad, the gradient of an output (default: ones)",
     always<[](Options &o, StringRef value) { o.cotangents.emplace_back(value); }>},
    {"--output-dir", "DIR", bit(Command::Run), "Where the outputs go; it is created",
     store<&Options::outputFolder>},
    {"--output-format", "npy|pb", bit(Command::Run), "The outputs' format (default: npy)",
     [](Options &o, StringRef value) {
       return choose(value, o.outputFormat, {"npy", TensorFormat::Npy}, {"pb", TensorFormat::Onnx});
     }},
    {"--data", "DIR", bit(Command::Check), "An ONNX test_data_set folder, or a folder of them",
     store<&Options::dataFolder>},
    {"--iterations", "N", bit(Command::Bench), "Samples to take (default: a second's worth)",
     [](Options &o, StringRef value) { return parseNumber(value, o.iterations, 1, 100'000'000); }},
    {"--profile", "", bit(Command::Bench), "Also give each step's time, GFLOP/s and GB/s",
     enable<&Options::profile>},
    {"--trace", "FILE", bit(Command::Bench), "Write the steps of one call as a Chrome trace",
     store<&Options::trace>},
    {"--html", "FILE", bit(Command::Bench) | bit(Command::Inspect),
     "Write a page: the graph, its memory and any profile", store<&Options::page>},
    {"--json", "", bit(Command::Bench) | bit(Command::Inspect) | bit(Command::Devices),
     "Print JSON", enable<&Options::json>},
    {"--threads", "N", executing, "Threads to use (default, or 0: one for each CPU)",
     [](Options &o, StringRef value) { return parseNumber(value, o.run.threads, 0, 1024); }},
    {"--variant", "NAME", executing, "Run this CPU variant instead of the best one",
     always<[](Options &o, StringRef value) { o.run.variant = value; }>},
    {"--gpu", "NAME", executing, "With --device, a position in `tenon devices` or a part of a name",
     always<[](Options &o, StringRef value) { o.run.gpu = value; }>},
    {"--name", "NAME", compiling, "The prefix of the symbols (default: from the file's name)",
     applyName},
    {"--emit", "STAGE", bit(Command::Compile), "Print the model after a stage, and stop",
     applyEmit},
    {"--depfile", "FILE", bit(Command::Compile), "List the files that were read, as a Make rule",
     store<&Options::depfile>},
    {"--reference", "", bit(Command::Run) | bit(Command::Check), "", enable<&Options::reference>,
     true},

    {"--target", "TRIPLE", compiling, "Compile for another system, such as aarch64-linux-gnu",
     always<[](Options &o, StringRef value) { o.pipeline.triple = value; }>, true},
    {"--device", "KIND", compiling, "cpu (default), or a GPU through opencl or webgpu", applyDevice,
     true},
    {"--cpu", "CPU,...", compiling,
     "portable, native or LLVM's names; one variant each\n"
     "(default: native to execute, and otherwise portable)",
     applyCpu, true},
    {"--weights", "embed|file", compiling, "In the code (default), or beside it in NAME.weights",
     [](Options &o, StringRef value) {
       return choose(value, o.pipeline.hasWeightsFile, {"embed", false}, {"file", true});
     },
     true},
    {"--precision", "TYPE", compiling,
     "f32 (default), or bf16 to round the factors of products with weights",
     [](Options &o, StringRef value) {
       return choose(value, o.pipeline.usesBf16, {"f32", false}, {"bf16", true});
     },
     true},
    {"-O0", "", compiling, "No fusion or rewrites",
     always<[](Options &o, StringRef) { o.pipeline.optimize = false; }>, true},
    {"--no-winograd", "", compiling, "Compute convolutions directly: smaller weights, but slower",
     always<[](Options &o, StringRef) { o.pipeline.allowsWinograd = false; }>, true},
    {"--dim", "NAME=N", importing, "Fix a dynamic dimension", applyDim, true},
    {"--shape", "NAME=AxBxC", importing, "Fix the shape of an input", applyShape, true},
    {"--const", "NAME=FILE", importing, "Make an input a constant", applyConst, true},
    {"--state", "IN=OUT", compiling,
     "Keep this input in the context, with this output as its\n"
     "next value; both names may have one *",
     applyState, true},
    {"--max-dim", "NAME=N", compiling, "The most that a dimension of a state may grow to",
     applyMaxDim, true},
    {"--output-tensor", "NAME", importing, "Compute this tensor instead of the model's outputs",
     always<[](Options &o, StringRef value) { o.import.outputs.emplace_back(value); }>, true},
    {"--signature", "NAME", importing, "Import this signature of a TFLite model",
     always<[](Options &o, StringRef value) { o.import.signature = value; }>, true},
    {"--checkpoint", "FILE", importing, "Take the weights from a training checkpoint",
     store<&Options::checkpoint>, true},
    {"--loss", "KIND", compiling, "Attach mse or cross-entropy to the first output",
     [](Options &o, StringRef value) {
       return choose(value, o.pipeline.gradient.loss, {"mse", Loss::MeanSquared},
                     {"cross-entropy", Loss::CrossEntropy});
     },
     true},
    {"--complex-grad", "SCALE", compiling,
     "wirtinger (default) gives dL/dz-bar, and torch twice that",
     [](Options &o, StringRef value) {
       return choose(value, o.pipeline.gradient.usesTorchScale, {"wirtinger", false},
                     {"torch", true});
     },
     true},
    {"--verify-each", "", compiling, "",
     always<[](Options &o, StringRef) { o.pipeline.verify = true; }>, true},
    {"--emulate-dots", "", compiling, "",
     always<[](Options &o, StringRef) { o.pipeline.emulatesDots = true; }>, true},
    {"--vector-bytes", "N", compiling, "", applyVectorBytes, true},
};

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
    {"--gpu", bit(Command::Compile), "use --device opencl or --device webgpu"},
    {"-march -mcpu", compiling, "use --cpu"},
    {"--model -m", importing, "give the model without a flag"},
};

} // namespace

ArrayRef<CommandInfo> getCommands() { return commands; }
ArrayRef<Flag> getFlags() { return flags; }

StringRef getAdvice(Command command, StringRef name) {
  for (const Advice &row : advice)
    if (row.commands & bit(command) && llvm::is_contained(llvm::split(row.names, ' '), name))
      return row.text;
  return "";
}

} // namespace tenon
