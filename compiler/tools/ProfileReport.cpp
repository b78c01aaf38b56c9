// Joins each measured step with what the metadata says of it.
#include "compiler/tools/ProfileReport.h"

#include "compiler/tools/Table.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

namespace tenon {
namespace {

void accumulate(StepProfile &sum, const StepProfile &step) {
  sum.launches += step.launches;
  sum.flops += step.flops;
  sum.bytes += step.bytes;
  sum.microseconds += step.microseconds;
}

Row makeHeading(const Row &others) {
  Row row = {"us", "share", "GFLOP/s", "GB/s", "launches"};
  row.append(others);
  return row;
}

Row makeRow(const StepProfile &step, const StepProfile &total, const Row &others) {
  double share = total.microseconds > 0 ? step.microseconds / total.microseconds : 0;
  Row row = {llvm::formatv("{0:f2}", step.microseconds), llvm::formatv("{0:p1}", share),
             llvm::formatv("{0:f1}", step.getGigaflops()),
             llvm::formatv("{0:f1}", step.getGigabytes()), std::to_string(step.launches)};
  row.append(others);
  return row;
}

} // namespace

void ProfileReport::print() const {
  StepProfile total{};
  std::map<std::string, StepProfile> kinds;
  for (const StepProfile &step : profile.steps) {
    accumulate(total, step);
    accumulate(kinds[abbreviate(steps[step.index].step->ops, 6)], step);
  }

  llvm::SmallVector<Row> rows = {makeHeading({"#", "kernel", "node", "result", "ops"})};
  for (const StepProfile &measured : profile.steps) {
    auto [function, position, step] = steps[measured.index];
    std::string number = (function == "main" ? "" : function.str() + " ") + llvm::utostr(position);
    rows.push_back(
        makeRow(measured, total,
                {number, step->kernel, step->name, step->shape, abbreviate(step->ops, 6)}));
  }
  llvm::outs() << "\nSteps\n";
  printTable(rows, 2, 6);

  std::vector<std::pair<std::string, StepProfile>> sorted(kinds.begin(), kinds.end());
  llvm::sort(sorted, [](const auto &a, const auto &b) {
    return a.second.microseconds > b.second.microseconds;
  });
  rows = {makeHeading({"ops"})};
  for (const auto &[ops, sum] : sorted)
    rows.push_back(makeRow(sum, total, {ops}));
  rows.push_back(makeRow(total, total, {"(all)"}));
  llvm::outs() << "\nTotals\n";
  printTable(rows, 2, 5);
}

void ProfileReport::writeSteps(llvm::json::OStream &stream) const {
  stream.attributeArray("profile", [&] {
    for (const StepProfile &measured : profile.steps)
      stream.object([&] {
        auto [function, position, step] = steps[measured.index];
        stream.attribute("function", function);
        stream.attribute("step", position);
        stream.attribute("name", step->name);
        stream.attribute("kernel", step->kernel);
        stream.attribute("shape", step->shape);
        stream.attribute("ops", step->ops);
        stream.attribute("nodes", step->nodes);
        stream.attribute("launches", measured.launches);
        stream.attribute("flops", measured.flops);
        stream.attribute("bytes", measured.bytes);
        writeRounded(stream, "median_us", measured.microseconds);
        writeRounded(stream, "gflops_per_second", measured.getGigaflops());
        writeRounded(stream, "gigabytes_per_second", measured.getGigabytes());
      });
  });
}

void ProfileReport::writeTrace(llvm::raw_ostream &stream) const {
  llvm::json::OStream json(stream);
  auto writeEvent = [&](const tenon_step &launch) {
    auto [function, position, step] = steps[launch.index];
    StepProfile rates{launch.index, 1, launch.flops, launch.bytes,
                      double(launch.duration_ns) / 1e3};
    json.attribute("name", step->name.empty() ? step->kernel : step->name);
    json.attribute("cat", function);
    json.attribute("ph", "X");
    json.attribute("pid", 1);
    json.attribute("tid", 1);
    writeRounded(json, "ts", double(launch.start_ns - profile.fastestCall[0].start_ns) / 1e3);
    writeRounded(json, "dur", rates.microseconds);
    json.attributeObject("args", [&] {
      json.attribute("step", position);
      json.attribute("kernel", step->kernel);
      json.attribute("result", step->shape);
      json.attribute("ops", llvm::join(step->ops, ", "));
      writeRounded(json, "GFLOP/s", rates.getGigaflops());
      writeRounded(json, "GB/s", rates.getGigabytes());
    });
  };
  json.object([&] {
    json.attribute("displayTimeUnit", "ns");
    json.attributeArray("traceEvents", [&] {
      for (const tenon_step &launch : profile.fastestCall)
        json.object([&] { writeEvent(launch); });
    });
  });
  stream << '\n';
}

} // namespace tenon
