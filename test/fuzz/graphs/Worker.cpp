// Parent and child talk through pipes, in lines of JSON. A request is [configuration, graph]. The
// child answers with a string for each thing that it starts, and then with the verdict.
#include "test/fuzz/graphs/Worker.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Parallel.h"

#include <csignal>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tenon::fuzz {
namespace {

namespace json = llvm::json;

constexpr time_t maxCpuSeconds = 30;
/// An MLIR context never frees its types and attributes.
constexpr int graphsPerChild = 200;

void send(FILE *pipe, const json::Value &message) {
  fputs(llvm::formatv("{0}\n", message).str().c_str(), pipe);
  fflush(pipe);
}

/// Gives nothing once the other side has gone.
std::optional<json::Value> receive(FILE *pipe) {
  char *line = nullptr;
  size_t capacity = 0;
  ssize_t length = getline(&line, &capacity, pipe);
  std::unique_ptr<char, decltype(&free)> owner(line, free);
  return length > 0 ? llvm::expectedToOptional(json::parse(StringRef(line, length))) : std::nullopt;
}

json::Value encode(const Verdict &verdict) {
  json::Object rows;
  for (const auto &[name, row] : verdict.coverage.rows)
    rows[name] = row.types;
  return json::Array{int(verdict.outcome), verdict.message, verdict.elements, verdict.tight,
                     std::move(rows)};
}

Verdict decode(const json::Array &fields) {
  Verdict verdict{Outcome(*fields[0].getAsInteger()), fields[1].getAsString()->str(),
                  *fields[2].getAsInteger(), *fields[3].getAsInteger()};
  for (const auto &[name, types] : *fields[4].getAsObject())
    verdict.coverage.rows[name.str()].types = *types.getAsInteger();
  return verdict;
}

[[noreturn]] void serve(FILE *requests, FILE *replies) {
  rlimit noCore{0, 0};
  setrlimit(RLIMIT_CORE, &noCore);
  llvm::parallel::strategy = llvm::hardware_concurrency(1);
  std::unique_ptr<mlir::MLIRContext> context = createContext();
  context->disableMultithreading();
  while (std::optional<json::Value> request = receive(requests)) {
    itimerval limit{.it_value = {.tv_sec = maxCpuSeconds}};
    setitimer(ITIMER_PROF, &limit, nullptr);
    const json::Array &fields = *request->getAsArray();
    send(replies, encode(checkGraph(
                      *fields[1].getAsString(), getConfigurations()[*fields[0].getAsInteger()],
                      *context, [&](const Twine &activity) { send(replies, activity.str()); })));
  }
  _exit(0);
}

StringRef describeEnd(int status) {
  if (!WIFSIGNALED(status))
    return "A fatal error";
  return WTERMSIG(status) == SIGPROF ? "A hang" : strsignal(WTERMSIG(status));
}

} // namespace

void Worker::start() {
  // A child that has died is noticed by its missing reply.
  signal(SIGPIPE, SIG_IGN);
  llvm::outs().flush();
  int down[2], up[2];
  if (pipe(down) < 0 || pipe(up) < 0)
    llvm::reportFatalUsageError(Twine("cannot make a pipe: ") + strerror(errno));
  child = fork();
  if (child < 0)
    llvm::reportFatalUsageError(Twine("cannot start a process: ") + strerror(errno));
  close(down[child ? 0 : 1]);
  close(up[child ? 1 : 0]);
  if (child == 0)
    serve(fdopen(down[0], "r"), fdopen(up[1], "w"));
  requests = fdopen(down[1], "w");
  replies = fdopen(up[0], "r");
  served = 0;
}

int Worker::stop() {
  int status = 0;
  if (child) {
    fclose(requests);
    fclose(replies);
    waitpid(std::exchange(child, 0), &status, 0);
  }
  return status;
}

Verdict Worker::check(StringRef graph, const Configuration &configuration) {
  if (!child)
    start();
  send(requests, json::Array{&configuration - getConfigurations().data(), graph});
  std::string activity = "starting";
  while (std::optional<json::Value> reply = receive(replies)) {
    if (std::optional<StringRef> text = reply->getAsString()) {
      activity = *text;
      continue;
    }
    Verdict verdict = decode(*reply->getAsArray());
    // Wrong code may have damaged the process.
    if (verdict.outcome != Outcome::Passed || ++served == graphsPerChild)
      stop();
    return verdict;
  }
  return {Outcome::Crash, (describeEnd(stop()) + " in " + activity).str()};
}

} // namespace tenon::fuzz
