// What is demanded of compiled code, and the child process in which that is checked.
#include "test/fuzz/graphs/Differential.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Library.h"
#include "test/fuzz/graphs/ErrorBounds.h"
#include "test/fuzz/graphs/GuardedCall.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/Parallel.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tenon::fuzz {
namespace {

constexpr rlim_t maxCpuSeconds = 30;

/// Each must give the bits of the first.
constexpr CallOptions calls[] = {
    {.shares = 1},
    {.shares = 2, .guardsStart = true, .poison = 0x7b},
    {.shares = 3, .poison = 0},
    {.shares = 7, .guardsStart = true},
    {.shares = 2, .isInPlace = true},
};

/// In memory that the child shares with its parent.
struct Report {
  Outcome outcome;
  int64_t elements, checked;
  /// The cause of a failure, or until there is one what the child is doing.
  char message[2000];

  void say(const Twine &text) { snprintf(message, sizeof message, "%s", text.str().c_str()); }
  void fail(Outcome kind, const Twine &text) {
    outcome = kind;
    say(text);
  }
};

struct Run {
  DimValues dims;
  Tensors inputs, expected, radii;
  /// Whether the dimensions break a requirement of the graph.
  bool isRefused = false;
  /// An index out of range is an error only if something needs that element.
  bool mayFault = false;
};

Run evaluateRun(FuncOp function, const DimValues &dims, uint64_t number) {
  Run run{dims, makeInputs(function, dims, number)};
  for (RequireOp require : function.getOps<RequireOp>())
    run.isRefused |= llvm::errorToBool(evaluateOp(require, {}, dims).takeError());
  if (run.isRefused)
    return run;
  std::optional<Tensors> results = llvm::expectedToOptional(evaluate(function, run.inputs));
  run.mayFault = !results;
  if (!results)
    return run;
  // A result may share its bytes with a constant, which compiling frees.
  for (const HostTensor &result : *results)
    run.expected.push_back(
        HostTensor::from(result.getElementType(), result.getShape(), result.getBytes()));
  run.radii = llvm::cantFail(boundErrors(function, run.inputs, dims));
  return run;
}

bool isWithin(double actual, double expected, double radius) {
  return actual == expected || std::abs(actual - expected) <= radius ||
         (std::isnan(actual) && std::isnan(expected));
}

llvm::Error compare(const HostTensor &actual, const HostTensor &expected, const HostTensor &radii,
                    Report &report) {
  if (actual.getShape() != expected.getShape())
    return makeError("has the shape {0}, not {1}", toString(toShape(actual.getShape())),
                     toString(toShape(expected.getShape())));
  SmallVector<int64_t> wrong;
  report.elements += actual.getElementCount();
  for (int64_t at : llvm::seq(actual.getElementCount())) {
    double radius = radii.getDouble(at);
    if (radius == unknown)
      continue;
    Number have = getNumber(actual, at), want = getNumber(expected, at);
    report.checked += !(radius > 0.1 * std::abs(want) + 1e-3);
    if (actual.getElementType() < ElementType::F16
            ? actual.getInteger(at) != expected.getInteger(at)
            : !isWithin(have.real(), want.real(), radius) ||
                  !isWithin(have.imag(), want.imag(), radius))
      wrong.push_back(at);
  }
  if (wrong.empty())
    return llvm::Error::success();
  auto show = [&](const HostTensor &tensor) {
    std::ostringstream text;
    text.precision(17);
    if (isComplex(tensor.getElementType()))
      text << getNumber(tensor, wrong[0]);
    else
      text << tensor.getDouble(wrong[0]);
    return text.str();
  };
  return makeError("is wrong in {0} of {1} elements; element {2} is {3}, not {4} +- {5:e}",
                   wrong.size(), toString(toShape(actual.getShape())), wrong[0], show(actual),
                   show(expected), radii.getDouble(wrong[0]));
}

llvm::Error checkRun(const tenon_module &module, const Run &run, Report &report) {
  Tensors first;
  for (const CallOptions &options : calls) {
    CallResult result = callGuarded(module, run.inputs, run.dims, options);
    if (result.hasStrayWrite)
      return makeError("a byte outside the buffers was written");
    if (run.mayFault)
      continue;
    if (result.status != (run.isRefused ? TENON_SHAPE_MISMATCH : TENON_OK))
      return makeError("the status is \"{0}\"", tenon_status_message(result.status));
    if (&options == calls)
      first = result.outputs;
    for (auto [number, output] : llvm::enumerate(result.outputs)) {
      if (output.getBytes() != first[number].getBytes())
        return makeError("output {0} has other bits with {1} shares{2}, or is not all written",
                         number, options.shares, options.isInPlace ? " in place" : "");
      if (&options == calls)
        if (llvm::Error error = compare(output, run.expected[number], run.radii[number], report))
          return makeError("output {0} {1}", number, llvm::toString(std::move(error)));
    }
  }
  return llvm::Error::success();
}

void checkInChild(StringRef graph, const PipelineOptions &options, mlir::MLIRContext &context,
                  Report &report) {
  report.say("the reference evaluator");
  mlir::OwningOpRef<ModuleOp> module = mlir::parseSourceString<ModuleOp>(graph, &context);
  FuncOp function = module ? module->lookupSymbol<FuncOp>("main") : nullptr;
  if (!function)
    return report.fail(Outcome::Invalid, "this is not a valid graph");
  std::vector<Run> runs;
  for (const DimValues &dims : getRuns(*module))
    runs.push_back(evaluateRun(function, dims, runs.size()));

  report.say("the compiler");
  llvm::Expected<Library> library = Library::compile(*module, options);
  if (!library)
    return report.fail(Outcome::CompileError, llvm::toString(library.takeError()));
  for (auto [number, run] : llvm::enumerate(runs)) {
    report.say("the compiled code, in run " + Twine(number));
    if (llvm::Error error = checkRun(*library->getModule(), run, report))
      return report.fail(Outcome::Mismatch,
                         "in run " + Twine(number) + ", " + llvm::toString(std::move(error)));
  }
}

} // namespace

std::vector<Configuration> getConfigurations() {
  bool isX86 = llvm::Triple(llvm::sys::getProcessTriple()).isX86();
  std::vector<Configuration> all = {
      {"native", {.cpus = {"native"}, .verify = true}},
      // The loops and tiles that AVX-512 gets, which LLVM splits to fit this machine's registers.
      {"wide", {.cpus = {"native"}, .verify = true, .vectorBytes = 64}}};
  if (isX86)
    all.push_back({"baseline", {.cpus = {"x86-64"}, .verify = true}});
  if (isX86 && llvm::sys::getHostCPUFeatures().lookup("avx2"))
    all.push_back({"avx2", {.cpus = {"x86-64-v3"}, .verify = true}});
  for (Configuration plain : std::vector(all)) {
    plain.name += "-O0";
    plain.options.optimize = false;
    all.push_back(plain);
  }
  return all;
}

Verdict checkGraph(StringRef graph, const Configuration &configuration,
                   mlir::MLIRContext &context) {
  static auto *report = static_cast<Report *>(
      mmap(nullptr, sizeof(Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  *report = {};
  llvm::outs().flush();
  pid_t child = fork();
  if (child == 0) {
    rlimit time{maxCpuSeconds, maxCpuSeconds + 1}, core{0, 0};
    setrlimit(RLIMIT_CPU, &time);
    setrlimit(RLIMIT_CORE, &core);
    llvm::parallel::strategy = llvm::hardware_concurrency(1);
    checkInChild(graph, configuration.options, context, *report);
    _exit(0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0)
    return {Outcome::Crash, std::string("cannot run a child process: ") + strerror(errno)};
  if (status != 0)
    return {Outcome::Crash,
            llvm::formatv("{0} in {1}",
                          WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "A fatal error",
                          static_cast<const char *>(report->message))};
  return {report->outcome, report->message, report->elements, report->checked};
}

} // namespace tenon::fuzz
