// Every flag of the tool; docs/cli.md is their manual, and Flags.cpp says what each does. One without help
// is for tests.

include "llvm/Option/OptParser.td"

// The commands that take a flag.
def InCompile : OptionVisibility;
def InRun : OptionVisibility;
def InCheck : OptionVisibility;
def InBench : OptionVisibility;
def InInspect : OptionVisibility;
def InConvert : OptionVisibility;
def InDevices : OptionVisibility;
defvar executing = [InRun, InCheck, InBench];
defvar compiling = !listconcat(executing, [InCompile, InInspect]);
defvar importing = !listconcat(compiling, [InConvert]);

// When it is too late for one: in a NAME.so, in a module that has been laid out, or in one that has been
// simplified.
def BeforeCode : OptionFlag;
def BeforeLayout : OptionFlag;
def BeforeSimplify : OptionFlag;
defvar late = [BeforeCode];
defvar target = [BeforeCode, BeforeLayout];
defvar source = [BeforeCode, BeforeLayout, BeforeSimplify];

def GeneralGroup : OptionGroup<"general">, HelpText<"Flags">;
def ModelGroup : OptionGroup<"model">, HelpText<"Flags for the model">;

class Switch<string name, list<OptionVisibility> commands, list<OptionFlag> limits = [], string dashes = "--">
    : Flag<[dashes], name>, Visibility<commands>, Flags<limits>,
      Group<!if(!empty(limits), GeneralGroup, ModelGroup)>;

multiclass Valued<string name, string value, list<OptionVisibility> commands, string help,
                  list<OptionFlag> limits = [], string dashes = "--"> {
  def NAME : Separate<[dashes], name>, Visibility<commands>, Flags<limits>,
      Group<!if(!empty(limits), GeneralGroup, ModelGroup)>, MetaVarName<value> {
    let HelpText = !if(!empty(help), ?, help);
  }
  def NAME#Joined : Joined<[dashes], name # "=">, Visibility<commands>, Flags<limits>,
      Group<!if(!empty(limits), GeneralGroup, ModelGroup)>, Alias<!cast<Option>(NAME)>;
}

defm Output : Valued<"o", "FILE", [InCompile, InConvert], "The file to write", [], "-">;
defm Input : Valued<"input", "[NAME=]FILE ...", executing, "An input; unnamed ones go in the model's order">;
defm Grad : Valued<"grad", "NAME,...", compiling,
  "Also give the gradients of these inputs or weights\n(names, globs, or @weights for every float weight)">;
defm Derivative : Valued<"derivative", "NAME,...", importing,
  "Make the gradient of the first output's sum with respect\nto these inputs or weights a further output", source>;
defm Order : Valued<"order", "N", compiling,
  "With --grad, 2 compiles the backward pass as the model, so\nthat its gradients are second derivatives (default: 1)", source>;
defm Cotangent : Valued<"cotangent", "FILE ...", executing,
  "With --grad, the gradient of an output (default: ones)">;
defm OutputDir : Valued<"output-dir", "DIR", [InRun], "Where the outputs go; it is created">;
defm OutputFormat : Valued<"output-format", "npy|pb", [InRun], "The outputs' format (default: npy)">;
defm Data : Valued<"data", "DIR", [InCheck], "An ONNX test_data_set folder, or a folder of them">;
defm Iterations : Valued<"iterations", "N", [InBench], "Samples to take (default: a second's worth)">;
def Profile : Switch<"profile", [InBench]>, HelpText<"Also give each step's time, GFLOP/s and GB/s">;
defm Trace : Valued<"trace", "FILE", [InBench], "Write the steps of one call as a Chrome trace">;
defm Html : Valued<"html", "FILE", [InBench, InInspect], "Write a page: the graph, its memory and any profile">;
def Json : Switch<"json", [InBench, InInspect, InDevices]>, HelpText<"Print JSON">;
defm Threads : Valued<"threads", "N", executing, "Threads to use (default, or 0: one for each core)">;
defm Seed : Valued<"seed", "N", executing, "The seed of the random numbers that the model draws (default: 0)">;
defm Variant : Valued<"variant", "NAME", executing, "Run this CPU variant instead of the best one">;
defm Gpu : Valued<"gpu", "NAME", executing, "With --device, a position in `tenon devices` or a part of a name">;
defm Name : Valued<"name", "NAME", importing,
  "The prefix of the symbols, and the scope in a checkpoint\n(default: from the file's name)">;
defm Link : Valued<"link", "FILE", compiling,
  "A shared library with the C functions of your own operators">;
defm Emit : Valued<"emit", "STAGE", [InCompile],
  "Print the model after a stage, and stop\n(-o NAME.mlir saves one up to plan, to go on from)">;
defm Depfile : Valued<"depfile", "FILE", [InCompile], "List the files that were read, as a Make rule">;
defm TypicalDim : Valued<"typical-dim", "NAME=N", compiling,
  "What a dynamic dimension usually is: for tuning, for\nreports, and for inputs that are made up">;

defm Target : Valued<"target", "TRIPLE", compiling, "Compile for another system, such as aarch64-linux-gnu", target>;
defm Device : Valued<"device", "KIND", compiling, "cpu (default), or a GPU through opencl or webgpu", target>;
defm Cpu : Valued<"cpu", "CPU,...", compiling,
  "portable, native or LLVM's names; one variant each\n(default: native to execute, and otherwise portable)", target>;
defm Weights : Valued<"weights", "embed|file", compiling, "In the code (default), or beside it in NAME.weights", late>;
defm Abi : Valued<"abi", "NAME", compiling,
  "On RISC-V, the calling convention, as for -mabi\n(default: the one that uses all that the CPU has)", late>;
def Diagnostics : Switch<"diagnostics", compiling, late>,
  HelpText<"In firmware too: metadata, messages and profiling">;
defm Precision : Valued<"precision", "TYPE", compiling,
  "f32 (default); bf16 rounds the factors of products with weights,\nand int8 what multiplies weights in blocks", target>;
defm Quantize : Valued<"quantize", "int4|int8", importing, "Round the weights of matmuls and embeddings, in blocks", source>;
def NoOptimization : Switch<"O0", compiling, late, "-">, HelpText<"No fusion or rewrites">;
def NoWinograd : Switch<"no-winograd", compiling, target>,
  HelpText<"Compute convolutions directly: smaller weights, but slower">;
def Remarks : Switch<"remarks", compiling, late>, HelpText<"Say why something was not fused, narrowed or recovered">;
defm Dim : Valued<"dim", "NAME=N", importing, "Fix a dynamic dimension", source>;
defm Shape : Valued<"shape", "NAME=AxBxC", importing, "Fix the shape of an input", source>;
defm Length : Valued<"length", "NAME=N", importing,
  "Fix the length of an input that is a sequence;\nNAME=none leaves an optional one out", source>;
defm Const : Valued<"const", "NAME=FILE", importing, "Make an input a constant", source>;
defm State : Valued<"state", "IN=OUT", compiling,
  "Keep this input in the context, with this output as its\nnext value; both names may have one *", source>;
defm StateType : Valued<"state-type", "f32|f16", compiling, "What states of f32 are stored as (default: f32)", source>;
defm MaxSize : Valued<"max-size", "TENSOR=N", importing,
  "Bound the extents of a tensor that depend on data,\nso that a call allocates nothing", source>;
defm MaxDim : Valued<"max-dim", "NAME=N", compiling, "The most that a dimension of a state may grow to", source>;
defm OutputTensor : Valued<"output-tensor", "NAME", importing,
  "Compute this tensor instead of the model's outputs; the\nname may have *, and a slice such as 'logits[:,-1:]'", source>;
defm Operators : Valued<"operators", "FILE", importing,
  "Your own operators: ONNX functions, or JSON with graphs\nand declarations of C functions", source>;
defm Signature : Valued<"signature", "NAME", importing, "Import this signature of a TFLite model", source>;
defm Checkpoint : Valued<"checkpoint", "FILE", importing,
  "Take the weights from a training checkpoint, or from\nsafetensors; a later file overrides an earlier one", source>;
defm MemoryBudget : Valued<"memory-budget", "BYTES", compiling,
  "The most memory besides weights, such as 300M; with --grad,\nwhat does not fit is computed again", late>;
defm Loss : Valued<"loss", "KIND", compiling, "Attach mse or cross-entropy to the first output", late>;
defm Eval : Valued<"eval", "FILE", compiling,
  "With --grad, the same network in its mode for evaluation", source>;
defm ComplexGrad : Valued<"complex-grad", "SCALE", compiling,
  "wirtinger (default) gives dL/dz-bar, and torch twice that", late>;

def Reference : Switch<"reference", [InRun, InCheck], late>;
def VerifyEach : Switch<"verify-each", compiling, late>;
def EmulateDots : Switch<"emulate-dots", compiling, target>;
defm VectorBytes : Valued<"vector-bytes", "N", compiling, "", target>;
defm BandBytes : Valued<"band-bytes", "N", compiling, "", target>;
