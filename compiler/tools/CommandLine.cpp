// Parses arguments and prints help. LLVM's own parser would bring its thousands of flags along.
#include "compiler/tools/CommandLine.h"

#include "compiler/codegen/Target.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Compile.h"
#include "compiler/emit/Identifiers.h"
#include "compiler/import/Suggest.h"
#include "compiler/tools/Flags.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tenon {
namespace {

constexpr unsigned helpColumn = 26;

std::string getUsage(const CommandInfo &command) {
  return ("tenon " + command.name + (command.operands.empty() ? "" : " ") + command.operands).str();
}

void printOverview(llvm::raw_ostream &stream) {
  stream << "Tenon compiles a machine-learning model, ahead of time, to native code.\n\n"
            "Usage: tenon COMMAND MODEL [FLAGS]\n\nCommands:\n";
  for (const CommandInfo &command : getCommands())
    stream << "  " << llvm::left_justify(command.name, 10) << command.summary << '\n';
  stream << "\nA model is an ONNX file, a TFLite file or a Tenon graph (.tenon or .json).\n"
            "`tenon COMMAND --help` lists a command's flags; `tenon --version` has the version.\n";
}

void printHelp(const CommandInfo &command, llvm::raw_ostream &stream) {
  stream << command.summary << ".\n\nUsage: " << getUsage(command) << " [FLAGS]\n\n"
         << command.details << '\n';
  for (bool needsSource : {false, true}) {
    StringRef title = needsSource ? "\nFlags for the model:\n" : "\nFlags:\n";
    for (const Flag &flag : getFlags()) {
      if (!flag.isFor(command.command) || flag.help.empty() || flag.needsSource != needsSource)
        continue;
      stream << std::exchange(title, "");
      std::string heading = ("  " + flag.name + " " + flag.value).str();
      for (StringRef line : llvm::split(flag.help, '\n'))
        stream << llvm::left_justify(std::exchange(heading, ""), helpColumn) << line << '\n';
    }
  }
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

llvm::Expected<const Flag &> findFlag(const CommandInfo &command, StringRef name) {
  if (StringRef advice = getAdvice(command.command, name); !advice.empty())
    return makeError("`tenon {0}` does not take {1}; {2}", command.name, name, advice);
  SmallVector<StringRef> names;
  for (const Flag &flag : getFlags()) {
    if (flag.name == name && !flag.isFor(command.command))
      return makeError("`tenon {0}` does not take {1}; see `tenon {0} --help`", command.name, name);
    if (flag.name == name)
      return flag;
    if (flag.isFor(command.command) && !flag.help.empty())
      names.push_back(flag.name);
  }
  if (llvm::sys::fs::exists(name))
    return makeError("unknown flag {0}; for the file of that name, write ./{0}", name);
  return makeError("unknown flag {0}{1}", name,
                   suggest(name, names, ("; see `tenon " + command.name + " --help`").str()));
}

llvm::Error applyFlag(const Flag &flag, StringRef value, Options &options) {
  if (!flag.value.empty() && value.empty())
    return makeError("{0} needs a value: {0} {1}", flag.name, flag.value);
  if (llvm::Error error = flag.apply(options, value))
    return makeError("{0} {1}: {2}", flag.name, value, llvm::toString(std::move(error)));
  return llvm::Error::success();
}

/// Takes a flag from the front of `arguments`, with its value, and applies it.
llvm::Expected<const Flag &> parseFlag(const CommandInfo &command, ArrayRef<StringRef> &arguments,
                                       Options &options) {
  StringRef argument = arguments.consume_front();
  auto [name, value] = argument.split('=');
  llvm::Expected<const Flag &> flag = findFlag(command, name);
  if (!flag)
    return flag;
  bool isJoined = name != argument, takesValue = !flag->value.empty();
  if (isJoined && !takesValue)
    return makeError("{0} takes no value", name);
  if (takesValue && !isJoined && !arguments.empty() && !arguments.front().starts_with("--"))
    value = arguments.consume_front();
  if (llvm::Error error = applyFlag(*flag, value, options))
    return error;
  return flag;
}

/// `lastFlag` is the one that came before `operand`, if any.
llvm::Error parseOperand(const CommandInfo &command, StringRef operand, const Flag *lastFlag,
                         Options &options) {
  if (options.model.empty()) {
    options.model = operand;
    return llvm::Error::success();
  }
  if (lastFlag && lastFlag->takesSeveral())
    return applyFlag(*lastFlag, operand, options);
  if (lastFlag && lastFlag->value.contains('=') && operand.contains('='))
    return makeError("unexpected \"{0}\"; {1} takes one value, so repeat it for each", operand,
                     lastFlag->name);
  return makeError("unexpected \"{0}\" after the model \"{1}\"; usage: {2}", operand, options.model,
                   getUsage(command));
}

/// Applies each flag and operand, and collects the flags that were used.
llvm::Error parseArguments(const CommandInfo &command, ArrayRef<StringRef> arguments,
                           Options &options, SmallVector<const Flag *> &used) {
  for (bool acceptsFlags = true; !arguments.empty();) {
    if (acceptsFlags && arguments.front() == "--") {
      acceptsFlags = false;
      arguments.consume_front();
    } else if (acceptsFlags && arguments.front().starts_with("-")) {
      llvm::Expected<const Flag &> flag = parseFlag(command, arguments, options);
      if (!flag)
        return flag.takeError();
      used.push_back(&*flag);
    } else if (llvm::Error error = parseOperand(command, arguments.consume_front(),
                                                used.empty() ? nullptr : used.back(), options)) {
      return error;
    }
  }
  return llvm::Error::success();
}

/// What is wrong with these options as a whole, or nothing.
StringRef findConflict(const Options &options) {
  StringRef extension = llvm::sys::path::extension(options.output);
  if (options.command == Command::Devices)
    return options.model.empty() ? "" : "it takes no model";
  if (options.model.empty())
    return "no model is given";
  const GradientOptions &gradient = options.pipeline.gradient;
  if (!options.wantsGradients() &&
      (gradient.loss != Loss::None || gradient.usesTorchScale || !options.cotangents.empty()))
    return "--loss, --complex-grad and --cotangent need --grad to name inputs or weights";
  if (options.wantsGradients() && (options.reference || !options.dataFolder.empty()))
    return "--grad is checked against finite differences, so it goes with neither --data nor "
           "--reference";
  switch (options.command) {
  case Command::Compile:
    if (options.stage.empty() && !getOutputKind(options.output))
      return "-o must name a file that ends in .o, .a or .so";
    if (!options.depfile.empty() && (options.output.empty() || options.output == "-"))
      return "--depfile needs -o to name a file";
    break;
  case Command::Convert:
    if (extension != ".tenon" && extension != ".json")
      return "-o must name a file that ends in .tenon or .json";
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
  options.pipeline.cpus = {executes ? "native" : "portable"};
  SmallVector<const Flag *> used;
  if (llvm::Error error = parseArguments(command, arguments, options, used))
    return error;

  options.isCompiled =
      (executes || command.command == Command::Inspect) && isSharedLibrary(options.model);
  if (StringRef conflict = findConflict(options); !conflict.empty())
    return makeError("{0}; usage: {1}", conflict, getUsage(command));
  for (const Flag *flag : used)
    if (options.isCompiled && flag->needsSource)
      return makeError("{0} needs the model itself, but {1} is compiled already", flag->name,
                       options.model);
  if (llvm::Error error = getTargets(options.pipeline.triple, options.pipeline.cpus).takeError())
    return error;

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
