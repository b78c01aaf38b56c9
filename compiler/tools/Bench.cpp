// `tenon bench`: how long a call takes, and each of its steps.
#include "compiler/harness/MadeUpInputs.h"
#include "compiler/harness/Timing.h"
#include "compiler/tools/Commands.h"
#include "compiler/tools/Page.h"
#include "compiler/tools/ProfileReport.h"
#include "compiler/tools/Session.h"
#include "compiler/tools/Table.h"
#include "compiler/tools/Terminal.h"

#include "llvm/Support/JSON.h"

namespace tenon {
namespace {

/// Medians settle long before a second's worth of short calls has been kept.
constexpr int64_t mostProfiledCalls = 1000;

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

void writeTiming(llvm::json::OStream &json, const Timing &timing, const Runner &runner,
                 ArrayRef<Port> ports, ArrayRef<HostTensor> inputs) {
  writeRounded(json, "median_us", timing.median);
  writeRounded(json, "min_us", timing.minimum);
  writeRounded(json, "mean_us", timing.mean);
  writeRounded(json, "p90_us", timing.ninetieth);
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
}

llvm::Error writeFiles(const Options &options, const ProfileReport &report, JsonWriter writeResults,
                       OutputFiles &files) {
  if (!options.trace.empty())
    if (llvm::Error error = files.write(options.trace, [&](llvm::raw_ostream &stream) {
          report.writeTrace(stream);
          return llvm::Error::success();
        }))
      return error;
  return options.page.empty() ? llvm::Error::success()
                              : addPage(files, options.page, report.getModule(), writeResults);
}

} // namespace

llvm::Error benchCommand(const Options &options, OutputFiles &files) {
  llvm::Expected<Session> session = Session::open(
      options, [&](ArrayRef<std::string> names) { return readInputs(options.inputs, names); });
  if (!session)
    return session.takeError();
  files.protect(session->getSources());
  llvm::Expected<Runner &> runner = session->getRunner();
  if (!runner)
    return runner.takeError();
  llvm::Expected<Tensors> inputs = makeUpInputs(
      session->getPorts(), session->getGivenInputs(), options.pipeline.typicalDims,
      session->getTypicalDims(), [&](const Tensors &attempt) {
        return options.wantsGradients()
                   ? session->differentiate(attempt, session->getGivenCotangents()).takeError()
                   : session->run(attempt).takeError();
      });
  if (!inputs)
    return inputs.takeError();
  auto repeat = [&](int64_t calls) { return session->repeat(calls); };
  llvm::Expected<Timing> timing = timeCalls(repeat, options.iterations);
  if (!timing)
    return timing.takeError();

  std::optional<ProfileReport> report;
  auto writeResults = [&](llvm::json::OStream &json) {
    writeTiming(json, *timing, *runner, session->getPorts(), *inputs);
    if (report)
      report->writeSteps(json);
  };
  if (options.profile || !options.trace.empty() || !options.page.empty()) {
    llvm::Expected<Description> module =
        readDescription(runner->getLibrary().getModule(), options.model);
    if (!module)
      return module.takeError();
    llvm::Expected<Profile> profile =
        profileCalls(runner->getContext(), repeat, std::min(timing->samples, mostProfiledCalls));
    if (!profile)
      return profile.takeError();
    report.emplace(std::move(*module), std::move(*profile));
    if (llvm::Error error = writeFiles(options, *report, writeResults, files))
      return error;
  }

  if (options.json) {
    llvm::json::OStream json(llvm::outs(), 2);
    json.object([&] { writeResults(json); });
    llvm::outs() << '\n';
    return llvm::Error::success();
  }
  printText(*timing, *runner, describeInputs(session->getPorts(), *inputs));
  if (options.profile)
    report->print();
  return llvm::Error::success();
}

} // namespace tenon
