// Has LLVM's option library parse the arguments and print help, and checks them as a whole.
#include "compiler/tools/CommandLine.h"

#include "compiler/autodiff/Derivatives.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Compile.h"
#include "compiler/emit/Identifiers.h"
#include "compiler/import/Suggest.h"
#include "compiler/target/Target.h"
#include "compiler/tools/Flags.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Option/ArgList.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/StringSaver.h"

namespace tenon {
namespace {

std::string getUsage(const CommandInfo &command) {
  return ("tenon " + command.name + (command.operands.empty() ? "" : " ") + command.operands).str();
}

void printOverview(llvm::raw_ostream &stream) {
  stream << "Tenon compiles a machine-learning model, ahead of time, to native code.\n\n"
            "Usage: tenon COMMAND MODEL [FLAGS]\n\nCommands:\n";
  for (const CommandInfo &command : getCommands())
    stream << "  " << llvm::left_justify(command.name, 10) << command.summary << '\n';
  stream << "\nA model is an ONNX file, a TFLite file, a .pt2 of torch.export,\na Tenon graph "
            "(.tenon or .json), or a .mlir "
            "of --emit.\n"
            "`tenon COMMAND --help` lists a command's flags; `tenon --version` has the version.\n";
}

void printHelp(const CommandInfo &command, llvm::raw_ostream &stream) {
  std::string usage = getUsage(command) + " [FLAGS]\n\n" + command.details.str();
  flag::getTable().printHelp(stream, usage.c_str(), command.summary.str().c_str(),
                             /*ShowHidden=*/false, /*ShowAllAliases=*/false,
                             llvm::opt::Visibility(flag::getVisibility(command.command)));
  if (command.command == Command::Compile)
    stream << "\nStages: " << llvm::join(getStageNames(), ", ") << '\n';
}

bool isHelp(StringRef argument) { return argument == "--help" || argument == "-h"; }

llvm::Expected<const CommandInfo &> findCommand(StringRef name) {
  SmallVector<StringRef> names;
  for (const CommandInfo &command : getCommands()) {
    if (command.name == name)
      return command;
    names.push_back(command.name);
  }
  if (name.starts_with("-"))
    return makeError("a command comes before {0}; see `tenon --help`", name);
  return makeError("unknown command \"{0}\"{1}", name,
                   suggest(name, names, "; the commands are " + llvm::join(names, ", ")));
}

llvm::Error explainUnknown(const CommandInfo &command, StringRef argument) {
  StringRef name = argument.split('=').first;
  if (StringRef advice = getAdvice(command.command, name); !advice.empty())
    return makeError("`tenon {0}` does not take {1}; {2}", command.name, name, advice);
  llvm::opt::Visibility own(flag::getVisibility(command.command));
  std::string nearest;
  if (flag::getTable().findExact(name, nearest, own))
    return makeError("{0} takes no value", name);
  if (flag::getTable().findExact(name, nearest, llvm::opt::Visibility()))
    return makeError("`tenon {0}` does not take {1}; see `tenon {0} --help`", command.name, name);
  if (llvm::sys::fs::exists(name))
    return makeError("unknown flag {0}; for the file of that name, write ./{0}", name);
  if (flag::getTable().findNearest(name, nearest, own, /*MinimumLength=*/3) <= 2)
    return makeError("unknown flag {0}; did you mean \"{1}\"?", name, nearest);
  return makeError("unknown flag {0}; see `tenon {1} --help`", name, command.name);
}

llvm::Error askForValue(const llvm::opt::Option &option) {
  return makeError("{0} needs a value: {0} {1}", option.getPrefixedName(), option.getMetaVar());
}

llvm::Error applyFlag(const llvm::opt::Option &option, StringRef value, Options &options) {
  if (option.getKind() != llvm::opt::Option::FlagClass && value.empty())
    return askForValue(option);
  if (llvm::Error error = flag::apply(flag::Id(option.getID()), value, options))
    return makeError("{0} {1}: {2}", option.getPrefixedName(), value,
                     llvm::toString(std::move(error)));
  for (auto [limit, first] : {std::pair(flag::BeforeCode, &options.flagBeforeCode),
                              {flag::BeforeLayout, &options.flagBeforeLayout},
                              {flag::BeforeSimplify, &options.flagBeforeSimplify}})
    if (option.hasFlag(limit) && first->empty())
      *first = option.getPrefixedName();
  return llvm::Error::success();
}

/// `last` is the flag that came before `operand`, if any.
llvm::Error applyOperand(const CommandInfo &command, StringRef operand,
                         const llvm::opt::Option *last, Options &options) {
  if (options.model.empty()) {
    options.model = operand;
    return llvm::Error::success();
  }
  StringRef placeholder = last ? last->getMetaVar() : "";
  if (placeholder.ends_with(" ..."))
    return applyFlag(*last, operand, options);
  if (placeholder.contains('=') && operand.contains('='))
    return makeError("unexpected \"{0}\"; {1} takes one value, so repeat it for each", operand,
                     last->getPrefixedName());
  return makeError("unexpected \"{0}\" after the model \"{1}\"; usage: {2}", operand, options.model,
                   getUsage(command));
}

bool writesWebModule(const Options &options) {
  return options.command == Command::Compile && options.stage.empty() &&
         getOutputKind(options.output) == OutputKind::WebModule;
}

llvm::Error parseArguments(const CommandInfo &command, ArrayRef<StringRef> arguments,
                           Options &options) {
  // They are those of the process, and so end in nulls.
  auto words = llvm::map_to_vector(arguments, [](StringRef argument) { return argument.data(); });
  unsigned missingAt = 0, missing = 0;
  const llvm::opt::OptTable &table = flag::getTable();
  llvm::opt::InputArgList list = table.ParseArgs(
      words, missingAt, missing, llvm::opt::Visibility(flag::getVisibility(command.command)));
  const llvm::opt::Option *last = nullptr;
  for (const llvm::opt::Arg *argument : list) {
    const llvm::opt::Option &option = argument->getOption();
    StringRef value = argument->getNumValues() ? argument->getValue() : "";
    if (option.matches(flag::OPT_UNKNOWN))
      return explainUnknown(command, value);
    bool isOperand = option.matches(flag::OPT_INPUT);
    // A flag that follows another is no value of it.
    if (!isOperand && !argument->getAlias() && value.starts_with("--"))
      return askForValue(option);
    if (llvm::Error error = isOperand ? applyOperand(command, value, last, options)
                                      : applyFlag(*(last = &option), value, options))
      return error;
  }
  if (writesWebModule(options) && list.getLastArgValue(flag::OPT_Weights) == "embed")
    return makeError("a .mjs streams its weights from a file; leave out --weights embed");
  return missing ? makeError("{0} needs a value; see `tenon {1} --help`", arguments[missingAt],
                             command.name)
                 : llvm::Error::success();
}

/// What is wrong with these options as a whole, or nothing.
StringRef findConflict(const Options &options) {
  StringRef extension = llvm::sys::path::extension(options.output);
  if (options.command == Command::Devices)
    return options.model.empty() ? "" : "it takes no model";
  bool convertsWeights = options.convertsWeights();
  if (convertsWeights && options.weightBits)
    return "--quantize makes a graph, so -o must end in .tenon or .json";
  if (convertsWeights && options.model.empty() && options.checkpoints.size() > 1)
    return "it takes the model to put several files of --checkpoint together";
  if (convertsWeights && options.model.empty() && extension == ".checkpoint" &&
      options.name.empty())
    return "without a model, --name must give the scope of the parameters";
  if (options.model.empty() && (!convertsWeights || options.checkpoints.empty()))
    return "no model is given";
  const GradientOptions &gradient = options.pipeline.gradient;
  if (!options.wantsGradients() && (gradient.loss != Loss::None || !options.cotangents.empty() ||
                                    (gradient.usesTorchScale && options.derivatives.empty())))
    return "--loss, --complex-grad and --cotangent need --grad to name inputs or weights";
  if (options.wantsGradients() && options.quantizesActivations)
    return "rounding has no gradient, so --grad does not go with --precision int8";
  if (!options.wantsGradients() && options.order > 1)
    return "--order needs --grad to name inputs or weights";
  if (!options.derivatives.empty() && options.quantizesActivations)
    return "rounding has no gradient, so --derivative does not go with --precision int8";
  if (!options.wantsGradients() && !options.evaluation.empty())
    return "--eval adds a second mode to a model for training, and so needs --grad";
  if (options.wantsGradients() && (options.reference || !options.dataFolder.empty()))
    return "--grad is checked against finite differences, so it goes with neither --data nor "
           "--reference";
  switch (options.command) {
  case Command::Compile:
    if (options.stage.empty() && !getOutputKind(options.output))
      return "-o must name a file that ends in .o, .a or .so, or for the web in .mjs";
    if (writesWebModule(options) && options.wantsGradients())
      return "a .mjs cannot train, so leave out --grad; --derivative makes a gradient an output";
    if (writesWebModule(options) && !options.pipeline.libraries.empty())
      return "a .mjs cannot load the library of --link";
    if (!options.depfile.empty() && (options.output.empty() || options.output == "-"))
      return "--depfile needs -o to name a file";
    break;
  case Command::Convert:
    if (extension != ".tenon" && extension != ".json" && !convertsWeights)
      return "-o must name a file that ends in .tenon or .json, or for weights in .safetensors or "
             ".checkpoint";
    break;
  case Command::Run:
    if (options.outputFolder.empty())
      return "--output-dir is missing";
    break;
  case Command::Check:
    if (!options.dataFolder.empty() && !options.inputs.empty())
      return "--data brings its own inputs, so --input cannot be used with it";
    if (options.dataFolder.empty() && (options.isCompiled || options.reference))
      return "without --data there is nothing to compare with";
    break;
  default:
    break;
  }
  return "";
}

llvm::Expected<Options> parseOptions(const CommandInfo &command, ArrayRef<StringRef> arguments) {
  Options options{.command = command.command};
  bool executes =
      llvm::is_contained({Command::Run, Command::Check, Command::Bench}, command.command);
  options.pipeline.target.cpus = {executes ? "native" : "portable"};
  if (llvm::Error error = parseArguments(command, arguments, options))
    return error;

  options.isCompiled =
      (executes || command.command == Command::Inspect) && isSharedLibrary(options.model);
  if (StringRef conflict = findConflict(options); !conflict.empty())
    return makeError("{0}; usage: {1}", conflict, getUsage(command));
  if (options.isCompiled && !options.flagBeforeCode.empty())
    return makeError("{0} needs the model itself, but {1} is compiled already",
                     options.flagBeforeCode, options.model);
  if (llvm::Error error =
          getTargets(options.pipeline.target.triple, options.pipeline.target.cpus).takeError())
    return error;

  options.firstOrder = options.pipeline.gradient;
  if (options.order > 1)
    options.pipeline.gradient = getNextOrder(options.firstOrder);

  bool isNamedByOutput = command.command == Command::Compile && options.stage.empty();
  options.pipeline.name =
      makeModelName(!options.name.empty()
                        ? StringRef(options.name)
                        : llvm::sys::path::stem(isNamedByOutput ? options.output : options.model));
  return options;
}

} // namespace

llvm::Expected<std::optional<Options>> parseCommandLine(ArrayRef<StringRef> arguments,
                                                        llvm::raw_ostream &stream) {
  if (arguments.empty())
    return makeError("no command is given; see `tenon --help`");
  if (arguments.front() == "--version") {
    stream << "tenon " TENON_VERSION " (LLVM " LLVM_VERSION_STRING ")\n";
    return std::nullopt;
  }
  bool wantsHelp = arguments.front() == "help" || isHelp(arguments.front());
  arguments = arguments.drop_front(wantsHelp ? 1 : 0);
  if (arguments.empty()) {
    printOverview(stream);
    return std::nullopt;
  }
  llvm::Expected<const CommandInfo &> command = findCommand(arguments.consume_front());
  if (!command)
    return command.takeError();
  if (wantsHelp || llvm::any_of(arguments, isHelp)) {
    printHelp(*command, stream);
    return std::nullopt;
  }
  return parseOptions(*command, arguments);
}

} // namespace tenon
