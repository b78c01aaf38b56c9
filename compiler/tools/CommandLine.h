// What the user asked of the `tenon` tool.
#pragma once

#include "compiler/driver/Pipeline.h"
#include "compiler/harness/Runner.h"
#include "compiler/harness/TensorFile.h"
#include "compiler/import/Import.h"

namespace tenon {

enum class Command : uint8_t { Compile, Run, Check, Bench, Inspect, Convert, Devices };

struct Options {
  Command command;
  std::string model;
  bool isCompiled = false; ///< `model` is a shared library
  std::string output, depfile;
  std::string stage; ///< of --emit
  std::string name;  ///< of --name; the pipeline has the default when this is empty

  ImportOptions import; ///< but for the constants, which are still files
  std::map<std::string, std::string> constantFiles;
  std::string evaluation; ///< of --eval
  std::vector<std::string> checkpoints;
  int64_t weightBits = 0;            ///< of --quantize
  bool quantizesActivations = false; ///< --precision int8
  std::vector<std::string> derivatives;
  /// Above 1, the pipeline's gradient is that of the last order, and `firstOrder` is as it was
  /// given.
  int64_t order = 1;
  GradientOptions firstOrder;
  PipelineOptions pipeline;
  RunOptions run;

  std::vector<std::string> inputs, cotangents;
  std::string outputFolder, dataFolder;
  TensorFormat outputFormat = TensorFormat::Npy;
  int64_t iterations = 0;
  std::string trace, page; ///< of --trace and --html
  bool profile = false;
  bool json = false;
  bool reference = false;

  /// The first flag given, if any, that it is too late for once a model is past that point.
  std::string flagBeforeCode, flagBeforeLayout, flagBeforeSimplify;

  bool wantsGradients() const { return !pipeline.gradient.targets.empty(); }
  bool convertsWeights() const {
    return command == Command::Convert &&
           (output.ends_with(".safetensors") || output.ends_with(".checkpoint"));
  }
};

/// Gives no options after answering --help or --version on `stream`. An error is bad usage.
llvm::Expected<std::optional<Options>> parseCommandLine(ArrayRef<StringRef> arguments,
                                                        llvm::raw_ostream &stream);

} // namespace tenon
