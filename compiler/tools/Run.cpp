// `tenon run`: tensor files in, tensor files out.
#include "compiler/dialect/ShapeRules.h"
#include "compiler/harness/Compare.h"
#include "compiler/tools/Commands.h"
#include "compiler/tools/Session.h"
#include "compiler/tools/Terminal.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tenon {
namespace {

/// Tensors that go to the files PREFIX_0, PREFIX_1, ...
struct Series {
  StringRef prefix;
  ArrayRef<std::string> names;
  ArrayRef<HostTensor> tensors;
};

llvm::Error writeFiles(const Options &options, OutputFiles &files, ArrayRef<Series> all) {
  if (std::error_code code = llvm::sys::fs::create_directories(options.outputFolder))
    return makeError("{0}: cannot create this folder: {1}", options.outputFolder, code.message());
  if (!llvm::sys::fs::is_directory(options.outputFolder))
    return makeError("{0}: this is a file, but --output-dir names a folder", options.outputFolder);
  std::string listing;
  for (const Series &series : all)
    for (auto [position, name, tensor] : llvm::enumerate(series.names, series.tensors)) {
      llvm::SmallString<128> path(options.outputFolder);
      llvm::sys::path::append(path,
                              series.prefix + "_" + Twine(position) +
                                  (options.outputFormat == TensorFormat::Npy ? ".npy" : ".pb"));
      if (llvm::Error error = files.write(path, [&](llvm::raw_ostream &stream) {
            writeTensor(tensor, name, options.outputFormat, stream);
            return llvm::Error::success();
          }))
        return error;
      listing += printable((path + "  " + name + ": " + describeType(tensor)).str()) + '\n';
    }
  llvm::outs() << listing;
  return llvm::Error::success();
}

} // namespace

llvm::Error runCommand(const Options &options, OutputFiles &files) {
  llvm::Expected<Session> session = Session::open(
      options, [&](ArrayRef<std::string> names) { return readInputs(options.inputs, names); });
  if (!session)
    return session.takeError();
  llvm::Expected<Tensors> inputs = getAllInputs(session->getPorts(), session->getGivenInputs());
  if (!inputs)
    return inputs.takeError();
  Derivatives results;
  if (llvm::Error error =
          options.wantsGradients()
              ? session->differentiate(*inputs, session->getGivenCotangents()).moveInto(results)
              : session->run(*inputs).moveInto(results.outputs))
    return error;
  size_t states = std::ranges::count(session->getPorts(), true, &Port::isState);
  ArrayRef<std::string> names = session->getOutputNames();
  ArrayRef<HostTensor> outputs = results.outputs;
  return writeFiles(options, files,
                    {{"output", names.drop_back(states), outputs.drop_back(states)},
                     {"state", names.take_back(states), outputs.take_back(states)},
                     {"grad", session->getGradientNames(), results.gradients}});
}

} // namespace tenon
