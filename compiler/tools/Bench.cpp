// `tenon bench`: how long a call takes.
#include "compiler/driver/Timing.h"
#include "compiler/tools/Commands.h"
#include "compiler/tools/Session.h"
#include "compiler/tools/Terminal.h"

#include "llvm/Support/JSON.h"

namespace tenon {
namespace {

std::string formatTime(double microseconds) {
  if (microseconds < 1e3)
    return llvm::formatv("{0:f3} us", microseconds);
  return llvm::formatv("{0:f3} ms", microseconds / 1e3);
}

void printText(const Timing &timing, const Runner &runner, StringRef inputs) {
  llvm::outs() << llvm::formatv("Inputs   {0}\nCPU      {1}, threads: {2}\nSamples  {3}",
                                printable(inputs), runner.getVariant(), runner.getThreadCount(),
                                timing.samples);
  if (timing.callsPerSample > 1)
    llvm::outs() << ", of " << timing.callsPerSample << " calls each";
  llvm::outs() << llvm::formatv("\nMedian   {0} (minimum {1}, mean {2}, 90th percentile {3})\n",
                                formatTime(timing.median), formatTime(timing.minimum),
                                formatTime(timing.mean), formatTime(timing.ninetieth));
}

void printJson(const Timing &timing, const Runner &runner, ArrayRef<Port> ports,
               ArrayRef<HostTensor> inputs) {
  llvm::json::OStream json(llvm::outs(), 2);
  auto addTime = [&](StringRef key, double time) {
    json.attributeBegin(key);
    json.rawValue(llvm::formatv("{0:f4}", time).str());
    json.attributeEnd();
  };
  json.object([&] {
    addTime("median_us", timing.median);
    addTime("min_us", timing.minimum);
    addTime("mean_us", timing.mean);
    addTime("p90_us", timing.ninetieth);
    json.attribute("iterations", timing.samples);
    json.attribute("calls_per_iteration", timing.callsPerSample);
    json.attribute("threads", runner.getThreadCount());
    json.attribute("variant", runner.getVariant());
    json.attributeArray("inputs", [&] {
      for (auto [port, input] : llvm::zip_equal(ports, inputs))
        json.value(llvm::json::Object{{"name", port.name},
                                      {"type", getName(port.type)},
                                      {"shape", llvm::json::Array(input.getShape())}});
    });
  });
  llvm::outs() << '\n';
}

} // namespace

llvm::Error benchCommand(const Options &options) {
  llvm::Expected<Session> session = Session::open(
      options, [&](ArrayRef<std::string> names) { return readInputs(options.inputs, names); });
  if (!session)
    return session.takeError();
  llvm::Expected<Runner &> runner = session->getRunner();
  if (!runner)
    return runner.takeError();
  llvm::Expected<Tensors> inputs =
      makeUpInputs(session->getPorts(), session->getGivenInputs(), [&](const Tensors &attempt) {
        return options.wantsGradients()
                   ? session->differentiate(attempt, session->getGivenCotangents()).takeError()
                   : session->run(attempt).takeError();
      });
  if (!inputs)
    return inputs.takeError();
  llvm::Expected<Timing> timing =
      timeCalls([&](int64_t calls) { return session->repeat(calls); }, options.iterations);
  if (!timing)
    return timing.takeError();
  if (options.json)
    printJson(*timing, *runner, session->getPorts(), *inputs);
  else
    printText(*timing, *runner, describeInputs(session->getPorts(), *inputs));
  return llvm::Error::success();
}

} // namespace tenon
