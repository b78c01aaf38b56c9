// What is demanded of compiled code, and the child process in which that is checked.
#include "test/fuzz/graphs/Differential.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Library.h"
#include "test/fuzz/graphs/DeviceCall.h"
#include "test/fuzz/graphs/ErrorBounds.h"

#include "mlir/Parser/Parser.h"
#include "tenon/device.h"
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
constexpr CallOptions repeats[] = {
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

/// One call of a compiled function.
struct Call {
  int32_t function;
  DimValues dims;
  /// Saved values are opaque, so neither has them: backward gets those that forward has just given.
  Tensors inputs;
  Values expected;
  /// Whether the dimensions break a requirement of the graph.
  bool isRefused = false;
  /// An index out of range is an error only if something needs that element.
  bool mayFault = false;
};

Call planModelCall(FuncOp function, const DimValues &dims, uint64_t run) {
  Call call{TENON_FUNCTION_MODEL, dims, makeInputs(function, dims, run)};
  for (RequireOp require : function.getOps<RequireOp>())
    call.isRefused |= llvm::errorToBool(evaluateOp(require, {}, dims).takeError());
  if (!call.isRefused)
    call.mayFault = llvm::errorToBool(
        evaluateBounded(function, makeExact(call.inputs), dims).moveInto(call.expected));
  return call;
}

/// The inputs that have a gradient.
std::vector<std::string> findTargets(ModuleOp module) {
  auto function = module.lookupSymbol<FuncOp>("main");
  std::vector<std::string> names;
  for (unsigned position : llvm::seq(function.getNumArguments()))
    if (auto name = function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute))
      if (!llvm::errorToBool(makeObjective(module, {.targets = {name.str()}}).takeError()))
        names.push_back(name.str());
  return names;
}

/// The reference evaluates the derived graphs too. That is sound at kinks and ties, as finite
/// differences are not, but it leaves the rules of differentiation to other tests.
llvm::Error planGradientCalls(ModuleOp module, const PipelineOptions &options,
                              std::vector<Call> &calls) {
  GradientOptions gradient = options.gradient;
  gradient.optimize = options.optimize;
  mlir::OwningOpRef<ModuleOp> derived = module.clone();
  llvm::Expected<Gradient> layout = differentiate(*derived, gradient);
  if (!layout)
    return layout.takeError();
  for (const Call &model : std::exchange(calls, {})) {
    calls.push_back(model);
    if (model.isRefused || model.mayFault)
      continue;
    Tensors inputs = model.inputs;
    llvm::append_range(inputs, layout->parameters);
    calls.push_back({TENON_FUNCTION_FORWARD, model.dims, inputs, model.expected});
    llvm::Expected<Values> results =
        evaluateBounded(derived->lookupSymbol<FuncOp>("forward"), makeExact(inputs), model.dims);
    if (!results)
      return results.takeError();
    Random random(calls.size());
    for (int32_t source : layout->sources) {
      const HostTensor &output = model.expected[source].value;
      inputs.push_back(makeRandomTensor(output.getElementType(), output.getShape(), random));
    }
    Values arguments = makeExact(inputs);
    llvm::append_range(arguments, ArrayRef(*results).drop_front(model.expected.size()));
    calls.push_back({TENON_FUNCTION_BACKWARD, model.dims, inputs});
    if (llvm::Error error =
            evaluateBounded(derived->lookupSymbol<FuncOp>("backward"), arguments, model.dims)
                .moveInto(calls.back().expected))
      return error;
  }
  return llvm::Error::success();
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

/// `saved` goes from a call of forward to that of backward. Only a GPU's module has a context.
llvm::Error checkCall(const tenon_module &module, tenon_context *context, Call call,
                      HostTensor &saved, Report &report) {
  if (call.function == TENON_FUNCTION_BACKWARD)
    call.inputs.push_back(saved);
  Tensors first;
  for (const CallOptions &options : repeats) {
    CallResult result =
        context ? callOnDevice(context, module, call.function, call.inputs, options.poison)
                : callGuarded(module.functions[call.function], call.inputs, call.dims, options);
    if (result.hasStrayWrite)
      return makeError("a byte outside the buffers was written");
    if (call.mayFault)
      continue;
    if (result.status != (call.isRefused ? TENON_SHAPE_MISMATCH : TENON_OK))
      return makeError("the status is \"{0}\" {1}", tenon_status_message(result.status),
                       context ? tenon_context_error(context) : "");
    if (call.function == TENON_FUNCTION_FORWARD)
      saved = result.outputs.pop_back_val();
    if (&options == repeats)
      first = result.outputs;
    for (auto [number, output, expected] : llvm::enumerate(result.outputs, call.expected)) {
      if (output.getBytes() != first[number].getBytes())
        return makeError("output {0} has other bits with {1} shares{2}, or is not all written",
                         number, options.shares, options.isInPlace ? " in place" : "");
      if (&options == repeats)
        if (llvm::Error error = compare(output, expected.value, expected.radius, report))
          return makeError("output {0} {1}", number, llvm::toString(std::move(error)));
    }
  }
  return llvm::Error::success();
}

void checkInChild(StringRef graph, PipelineOptions options, mlir::MLIRContext &context,
                  Report &report) {
  // Its error is bounded for a tile as a whole, and not for each element as here.
  options.allowsWinograd = false;
  report.say("the reference evaluator");
  mlir::OwningOpRef<ModuleOp> module = mlir::parseSourceString<ModuleOp>(graph, &context);
  FuncOp function = module ? module->lookupSymbol<FuncOp>("main") : nullptr;
  if (!function)
    return report.fail(Outcome::Invalid, "this is not a valid graph");
  std::vector<Call> calls;
  for (const DimValues &dims : getRuns(*module))
    calls.push_back(planModelCall(function, dims, calls.size()));

  report.say("differentiation");
  if (!options.gradient.targets.empty()) {
    options.gradient.targets = findTargets(*module);
    if (options.gradient.targets.empty())
      return;
    if (llvm::Error error = planGradientCalls(*module, options, calls))
      return report.fail(Outcome::CompileError, llvm::toString(std::move(error)));
  }

  report.say("the compiler");
  llvm::Expected<Library> library = Library::compile(*module, options);
  if (!library) {
    std::string error = llvm::toString(library.takeError());
    // A device may refuse a type, and then names one that has it.
    if (!StringRef(error).contains("use --device"))
      report.fail(Outcome::CompileError, error);
    return;
  }
  report.say("the driver");
  tenon_context *onDevice = nullptr;
  if (options.device != Device::Cpu &&
      tenon_context_create(library->getModule(), nullptr, &onDevice))
    return report.fail(Outcome::CompileError, tenon_device_error());
  HostTensor saved;
  int run = -1;
  for (const Call &call : calls) {
    run += call.function == TENON_FUNCTION_MODEL;
    std::string place = llvm::formatv("run {0} of @{1}", run,
                                      std::array{"main", "forward", "backward"}[call.function]);
    report.say("the compiled code, in " + place);
    if (llvm::Error error = checkCall(*library->getModule(), onDevice, call, saved, report))
      return report.fail(Outcome::Mismatch,
                         "in " + place + ", " + llvm::toString(std::move(error)));
  }
}

} // namespace

std::vector<Configuration> getConfigurations() {
  bool isX86 = llvm::Triple(llvm::sys::getProcessTriple()).isX86();
  std::vector<Configuration> all = {
      {"native", {.cpus = {"native"}, .verify = true}},
      // The loops and tiles that AVX-512 gets, which LLVM splits to fit this machine's registers.
      {"wide", {.cpus = {"native"}, .verify = true, .vectorBytes = 64}},
      {"dots", {.cpus = {"native"}, .verify = true, .vectorBytes = 64, .emulatesDots = true}}};
  if (isX86)
    all.push_back({"baseline", {.cpus = {"x86-64"}, .verify = true}});
  if (isX86 && llvm::sys::getHostCPUFeatures().lookup("avx2"))
    all.push_back({"avx2", {.cpus = {"x86-64-v3"}, .verify = true}});
  all.push_back(all.front());
  all.back().name = "gradient";
  all.back().options.gradient.targets = {"*"};
  for (Configuration plain : std::vector(all)) {
    plain.name += "-O0";
    plain.options.optimize = false;
    all.push_back(plain);
  }
  return all;
}

std::vector<Configuration> getDeviceConfigurations() {
  std::vector<Configuration> all;
  for (Device device : {Device::OpenCl, Device::WebGpu})
    for (bool hasGradient : {false, true})
      for (bool optimize : {true, false}) {
        Configuration &added = all.emplace_back();
        added.name =
            (getName(device) + (hasGradient ? "-gradient" : "") + (optimize ? "" : "-O0")).str();
        added.options.device = device;
        added.options.cpus = {"native"};
        added.options.verify = true;
        added.options.optimize = optimize;
        if (hasGradient)
          added.options.gradient.targets = {"*"};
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
