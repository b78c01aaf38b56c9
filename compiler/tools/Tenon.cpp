// The `tenon` tool: runs a command, and turns every way of failing into an exit status.
#include "compiler/tools/Commands.h"
#include "compiler/tools/Terminal.h"

#include "llvm/Support/Signals.h"

#include <csignal>
#include <unistd.h>

namespace tenon {
namespace {

enum ExitStatus : uint8_t { Done = 0, Failed = 1, BadUsage = 2 };

/// Removes temporary files and exits, with nothing that a signal handler may not do.
[[noreturn]] void giveUp(std::initializer_list<StringRef> message) {
  llvm::sys::RunInterruptHandlers();
  for (StringRef part : message)
    std::ignore = write(STDERR_FILENO, part.data(), part.size());
  _exit(Failed);
}

void installHandlers() {
  llvm::sys::AddSignalHandler(
      [](void *) {
        llvm::sys::PrintStackTrace(llvm::errs());
        giveUp({"error: Tenon crashed; please report this, with the model and the command\n"});
      },
      nullptr);
  llvm::install_fatal_error_handler(
      [](void *, const char *reason, bool) { giveUp({"error: LLVM failed: ", reason, "\n"}); });
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { giveUp({"error: out of memory\n"}); });
  llvm::install_out_of_memory_new_handler();
  // A closed pipe or a limit on file size then fails the write, like a full disk.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

llvm::Error dispatch(const Options &options) {
  switch (options.command) {
  case Command::Compile:
    return compileCommand(options);
  case Command::Run:
    return runCommand(options);
  case Command::Check:
    return checkCommand(options);
  case Command::Bench:
    return benchCommand(options);
  case Command::Inspect:
    return inspectCommand(options);
  case Command::Convert:
    return convertCommand(options);
  case Command::Devices:
    return devicesCommand(options);
  }
  llvm_unreachable("every command is handled");
}

ExitStatus runTool(ArrayRef<StringRef> arguments) {
  std::optional<Options> options;
  if (llvm::Error error = parseCommandLine(arguments, llvm::outs()).moveInto(options)) {
    printError(llvm::toString(std::move(error)));
    return BadUsage;
  }
  if (options) {
    options->pipeline.progress = showProgress;
    if (llvm::Error error = dispatch(*options)) {
      printError(llvm::toString(std::move(error)));
      return Failed;
    }
    clearProgress();
  }
  llvm::outs().flush();
  std::error_code code = llvm::outs().error();
  if (code && code != std::errc::broken_pipe)
    printError("cannot write to standard output: " + code.message());
  return code ? Failed : Done;
}

} // namespace
} // namespace tenon

int main(int count, char **arguments) {
  tenon::installHandlers();
  // Running LLVM's static destructors would only take time.
  _exit(tenon::runTool(llvm::SmallVector<llvm::StringRef>(arguments + 1, arguments + count)));
}
