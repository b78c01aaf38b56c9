// Handlers for signals and fatal errors. They do nothing that a signal handler may not.
#include "compiler/tools/Signals.h"

#include "llvm/Support/Signals.h"

#include <array>
#include <csignal>
#include <exception>
#include <system_error>
#include <unistd.h>

namespace tenon {
namespace {

constexpr std::array stopSignals = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

pthread_t mainThread;

[[noreturn]] void giveUp(std::initializer_list<llvm::StringRef> message) {
  llvm::sys::RunInterruptHandlers();
  for (llvm::StringRef part : message)
    std::ignore = write(STDERR_FILENO, part.data(), part.size());
  _exit(Failed);
}

/// Ends by the signal and not with a status, since a shell stops its loop only for the former.
void stop(int signal) {
  // That thread holds signals back while its files are in no state to be removed.
  if (!pthread_equal(pthread_self(), mainThread)) {
    pthread_kill(mainThread, signal);
    return;
  }
  llvm::sys::RunInterruptHandlers();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// Only the standard library throws, as when a cap on memory leaves no room for a thread's stack.
[[noreturn]] void reportException() {
  try {
    if (std::exception_ptr thrown = std::current_exception())
      std::rethrow_exception(thrown);
  } catch (const std::system_error &error) {
    if (error.code() == std::errc::resource_unavailable_try_again)
      giveUp({"error: out of memory, or of threads: another one cannot be started\n"});
  } catch (...) { // NOLINT(bugprone-empty-catch): the abort reports any other as a crash
  }
  std::abort();
}

void setHandler(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  // A second signal must not end the process while the first removes files.
  sigfillset(&action.sa_mask);
  sigaction(signal, &action, nullptr);
}

} // namespace

void installHandlers() {
  mainThread = pthread_self();
  // Under nohup, or in the background of a script, some are ignored and must stay so.
  auto wasIgnored = llvm::map_to_vector(stopSignals, [](int signal) {
    struct sigaction inherited = {};
    sigaction(signal, nullptr, &inherited);
    return inherited.sa_handler == SIG_IGN;
  });
  // This takes over nearly every signal, so it comes before our own choices.
  llvm::sys::AddSignalHandler(
      [](void *) {
        llvm::sys::PrintStackTrace(llvm::errs());
        giveUp({"error: Tenon crashed; please report this, with the model and the command\n"});
      },
      nullptr);
  for (auto [signal, isIgnored] : llvm::zip_equal(stopSignals, wasIgnored))
    setHandler(signal, isIgnored ? SIG_IGN : stop);
  // A closed pipe or a limit on file size then fails the write, like a full disk.
  setHandler(SIGPIPE, SIG_IGN);
  setHandler(SIGXFSZ, SIG_IGN);
  setHandler(SIGXCPU, [](int) { giveUp({"error: the limit on CPU time is reached\n"}); });

  llvm::install_fatal_error_handler(
      [](void *, const char *reason, bool) { giveUp({"error: LLVM failed: ", reason, "\n"}); });
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { giveUp({"error: out of memory\n"}); });
  llvm::install_out_of_memory_new_handler();
  std::set_terminate(reportException);
}

} // namespace tenon
