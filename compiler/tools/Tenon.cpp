// The `tenon` tool: runs a command, and replaces its files if all went well.
#include "compiler/tools/Commands.h"
#include "compiler/tools/Signals.h"
#include "compiler/tools/Terminal.h"

#include "llvm/Support/Process.h"

#include <unistd.h>

namespace tenon {
namespace {

llvm::Error dispatch(const Options &options, OutputFiles &files) {
  switch (options.command) {
  case Command::Compile:
    return compileCommand(options, files);
  case Command::Run:
    return runCommand(options, files);
  case Command::Check:
    return checkCommand(options);
  case Command::Bench:
    return benchCommand(options, files);
  case Command::Inspect:
    return inspectCommand(options, files);
  case Command::Convert:
    return convertCommand(options, files);
  case Command::Devices:
    return devicesCommand(options);
  }
  llvm_unreachable("every command is handled");
}

ExitStatus report(llvm::Error error, ExitStatus status = Failed) {
  if (!error)
    return Done;
  printError(llvm::toString(std::move(error)));
  return status;
}

ExitStatus runTool(ArrayRef<StringRef> arguments) {
  std::optional<Options> options;
  if (llvm::Error error = parseCommandLine(arguments, llvm::outs()).moveInto(options))
    return report(std::move(error), BadUsage);
  OutputFiles files;
  if (options) {
    options->pipeline.progress = showProgress;
    if (llvm::Error error = dispatch(*options, files))
      return report(std::move(error));
    clearProgress();
  }
  llvm::outs().flush();
  std::error_code code = llvm::outs().error();
  // A reader such as `head` has left on purpose, and needs no message.
  if (code && code != std::errc::broken_pipe)
    printError("cannot write to standard output: " + code.message());
  // This comes last, so that files are replaced exactly when the status says so.
  return code ? Failed : report(files.commit());
}

} // namespace
} // namespace tenon

int main(int count, char **arguments) {
  // If standard output were closed, the next file to be opened would take its place.
  std::ignore = llvm::sys::Process::FixupStandardFileDescriptors();
  tenon::installHandlers();
  // Running LLVM's static destructors would only take time.
  _exit(tenon::runTool(llvm::SmallVector<llvm::StringRef>(arguments + 1, arguments + count)));
}
