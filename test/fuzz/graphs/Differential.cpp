// What is demanded of compiled code.
#include "test/fuzz/graphs/Differential.h"

#include "compiler/autodiff/Derivatives.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/ShapeRules.h"
#include "test/fuzz/graphs/DeviceCall.h"
#include "test/fuzz/graphs/ExpectedCalls.h"
#include "test/fuzz/graphs/LoadedObject.h"
#include "test/fuzz/graphs/Slopes.h"
#include "test/fuzz/graphs/TestGraph.h"

#include "tenon/device.h"

namespace tenon::fuzz {
namespace {

/// Each must give the bits of the first.
constexpr CallOptions repeats[] = {
    {.shares = 1},
    {.shares = 2, .guardsStart = true, .poison = 0x7b},
    {.shares = 3, .poison = 0},
    {.shares = 7, .guardsStart = true},
    {.shares = 2, .isInPlace = true},
    {.shares = 4, .usesThreads = true},
};

bool isWithin(double actual, double expected, double radius) {
  return actual == expected || std::abs(actual - expected) <= radius ||
         (std::isnan(actual) && std::isnan(expected));
}

std::string showElement(const HostTensor &tensor, int64_t position) {
  std::ostringstream text;
  text.precision(17);
  if (isComplex(tensor.getElementType()))
    text << getNumber(tensor, position);
  else
    text << tensor.getDouble(position);
  return text.str();
}

llvm::Error compare(const HostTensor &actual, const Bounded &expected, Verdict &verdict) {
  if (actual.getShape() != expected.value.getShape())
    return makeError("has the shape {0}, not {1}", toString(toShape(actual.getShape())),
                     toString(toShape(expected.value.getShape())));
  SmallVector<int64_t> wrong;
  verdict.elements += actual.getElementCount();
  const auto *radii = expected.radius.getData<double>();
  for (int64_t at : llvm::seq(actual.getElementCount())) {
    if (radii[at] == unknown)
      continue;
    Number have = getNumber(actual, at), want = getNumber(expected.value, at);
    verdict.tight += !(radii[at] > 0.1 * getMagnitude(want) + 1e-3);
    if (actual.getElementType() < ElementType::F16
            ? actual.getInteger(at) != expected.value.getInteger(at)
            : !isWithin(have.real(), want.real(), radii[at]) ||
                  !isWithin(have.imag(), want.imag(), radii[at]))
      wrong.push_back(at);
  }
  if (wrong.empty())
    return llvm::Error::success();
  return makeError("is wrong in {0} of {1} elements; element {2} is {3}, not {4} +- {5:e}",
                   wrong.size(), toString(toShape(actual.getShape())), wrong[0],
                   showElement(actual, wrong[0]), showElement(expected.value, wrong[0]),
                   radii[wrong[0]]);
}

/// Makes the calls of one variant of a module.
class Caller {
public:
  /// `context` is for that variant.
  Caller(const tenon_module &module, int32_t variant, tenon_context *context, Verdict &verdict)
      : module(module), variant(variant), context(context), verdict(verdict) {}

  llvm::Error check(ExpectedCall call) {
    if (call.function == TENON_FUNCTION_BACKWARD)
      call.inputs.push_back(saved);
    if (!call.refusals.empty())
      verdict.coverage.note(Feature::RefusedDims);
    CallResult first = makeCall(call, repeats[0]);
    if (llvm::Error error = checkFirst(call, first))
      return error;
    if (first.hasShares)
      verdict.coverage.note(Feature::SeveralShares);
    for (const CallOptions &options : llvm::drop_begin(repeats)) {
      // The runtime has its own words for dimensions that it refuses.
      if (options.usesThreads && first.status != TENON_OK)
        continue;
      if (llvm::Error error = checkRepeat(first, makeCall(call, options)))
        return makeError("with {0} {1}{2}, {3}", options.shares,
                         options.usesThreads ? "threads" : "shares",
                         options.isInPlace ? " in place" : "", llvm::toString(std::move(error)));
    }
    return llvm::Error::success();
  }

private:
  CallResult makeCall(const ExpectedCall &call, const CallOptions &options) {
    CallResult result =
        module.device ? callOnDevice(context, module, call.function, call.inputs, options.poison)
        : options.usesThreads
            ? callWithThreads(module, call.function, variant, call.inputs, options.shares)
            : callGuarded(module.functions[call.function], variant, call.inputs, call.dims,
                          options);
    if (call.function == TENON_FUNCTION_FORWARD && result.status == TENON_OK)
      saved = result.outputs.pop_back_val();
    return result;
  }

  llvm::Error checkFirst(const ExpectedCall &call, const CallResult &result) {
    if (result.hasStrayWrite)
      return makeError("a byte outside the buffers was written");
    if (!call.refusals.empty() ? !llvm::is_contained(call.refusals, result.status)
                               : result.status != TENON_OK && !call.outputs.mayFault)
      return makeError("the status is \"{0}\" {1}", tenon_status_message(result.status),
                       tenon_context_error(context));
    if (result.status == TENON_OK)
      for (auto [number, expected] : llvm::enumerate(call.outputs.values))
        if (llvm::Error error = compare(result.outputs[number], expected, verdict))
          return makeError("output {0} {1}", number, llvm::toString(std::move(error)));
    return llvm::Error::success();
  }

  static llvm::Error checkRepeat(const CallResult &first, const CallResult &result) {
    if (result.hasStrayWrite)
      return makeError("a byte outside the buffers was written");
    if (result.status != first.status)
      return makeError("the status is \"{0}\"", tenon_status_message(result.status));
    if (result.status == TENON_OK)
      for (auto [number, a, b] : llvm::enumerate(first.outputs, result.outputs))
        if (a.getShape() != b.getShape() || a.getBytes() != b.getBytes())
          return makeError("output {0} has other bits, or is not all written", number);
    return llvm::Error::success();
  }

  const tenon_module &module;
  int32_t variant;
  tenon_context *context;
  Verdict &verdict;
  /// Goes from a call of forward to that of backward.
  HostTensor saved;
};

/// The bounds are wider only for graphs in which the compiler did take a liberty.
Liberties findLiberties(ModuleOp compiled, const PipelineOptions &options) {
  Liberties liberties;
  compiled.walk([&](Operation *op) {
    liberties.usesWinograd |= isa<WinogradInputOp>(op);
    liberties.usesBf16 |= options.target.usesBf16 && isa<Product>(op) &&
                          elementTypeOf(op->getOperand(1)) == ElementType::BF16;
  });
  return liberties;
}

llvm::Error checkVariant(const tenon_module &module, int32_t variant, ArrayRef<ExpectedCall> calls,
                         Verdict &verdict, llvm::function_ref<void(const Twine &)> announce) {
  announce("the runtime");
  StringRef name = module.variants[variant].name;
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.cpu_variant = module.variants[variant].name;
  tenon_context *context = nullptr;
  tenon_status status = tenon_context_create(&module, &options, &context);
  if (status == TENON_UNSUPPORTED_CPU && variant + 1 < module.variant_count)
    return llvm::Error::success();
  if (status != TENON_OK)
    return makeError("there is no context for {0}: {1} {2}", name, tenon_status_message(status),
                     tenon_device_error());
  std::shared_ptr<tenon_context> owner(context, tenon_context_destroy);
  if (variant > 0)
    verdict.coverage.note(Feature::SeveralVariants);
  for (const tenon_state &state : ArrayRef(module.functions->states, module.functions->state_count))
    if (state.is_in_place)
      verdict.coverage.note(Feature::StateInPlace, ElementType(state.info.dtype));

  Caller caller(module, variant, context, verdict);
  int run = -1;
  for (const ExpectedCall &call : calls) {
    run += call.function == TENON_FUNCTION_MODEL;
    std::string place =
        llvm::formatv("run {0} of @{1} for {2}", run,
                      std::array{"main", "forward", "backward"}[call.function], name);
    announce("the compiled code, in " + place);
    if (llvm::Error error = caller.check(call))
      return makeError("in {0}, {1}", place, llvm::toString(std::move(error)));
  }
  return llvm::Error::success();
}

bool canHaveDerivatives(ModuleOp module) {
  FuncOp function = findFunction(module);
  return isFloat(elementTypeOf(function.front().getTerminator()->getOperand(0))) &&
         !findGradientTargets(module).empty();
}

} // namespace

Verdict checkGraph(StringRef graph, const Configuration &configuration, mlir::MLIRContext &context,
                   llvm::function_ref<void(const Twine &)> announce) {
  announce("the parser");
  PipelineOptions options = configuration.options;
  // The expected calls of a gradient do not carry states.
  bool hasStates = options.gradient.targets.empty() && options.target.device == Device::Cpu;
  auto compiled = loadGraph(graph, context, hasStates);
  if (!compiled)
    return {Outcome::Invalid, llvm::toString(compiled.takeError())};

  announce("the compiler");
  auto derive = [&](ModuleOp module) {
    bool hasDerivatives = configuration.hasDerivatives && canHaveDerivatives(module);
    return hasDerivatives ? addDerivatives(module, configuration.options.gradient)
                          : llvm::Error::success();
  };
  if (llvm::Error error = derive(**compiled))
    return {Outcome::CompileError, llvm::toString(std::move(error))};
  if (!options.gradient.targets.empty())
    options.gradient.targets = findGradientTargets(**compiled);
  options.gradient.optimize = options.optimize;
  llvm::Expected<LoadedObject> object = LoadedObject::compile(**compiled, options);
  if (!object) {
    std::string error = llvm::toString(object.takeError());
    // A device may refuse a type, and then names one that has it.
    return StringRef(error).contains("use --device") ? Verdict()
                                                     : Verdict{Outcome::CompileError, error};
  }

  announce("the reference evaluator");
  Verdict verdict;
  mlir::OwningOpRef<ModuleOp> reference = llvm::cantFail(loadGraph(graph, context, hasStates));
  llvm::cantFail(derive(*reference));
  verdict.coverage.noteGraph(*reference);
  verdict.coverage.noteCompiled(*reference, **compiled);
  auto calls = listExpectedCalls(*reference, options.gradient, findLiberties(**compiled, options));
  if (!calls)
    return {Outcome::CompileError, llvm::toString(calls.takeError())};
  if (calls->size() > 2 && (*calls)[2].function == TENON_FUNCTION_BACKWARD) {
    llvm::Expected<bool> isChecked =
        checkSlopes(*reference, options.gradient, (*calls)[1], (*calls)[2]);
    if (!isChecked)
      return {Outcome::WrongGradient, llvm::toString(isChecked.takeError())};
    if (*isChecked)
      verdict.coverage.note(Feature::FiniteDifferences);
  }
  for (int32_t variant : llvm::seq(object->getModule().variant_count))
    if (llvm::Error error = checkVariant(object->getModule(), variant, *calls, verdict, announce))
      return {Outcome::Mismatch, llvm::toString(std::move(error))};
  return verdict;
}

} // namespace tenon::fuzz
