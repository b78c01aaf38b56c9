// `tenon run`: tensor files in, tensor files out.
#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Compare.h"
#include "compiler/emit/Files.h"
#include "compiler/tools/Commands.h"
#include "compiler/tools/Session.h"
#include "compiler/tools/Terminal.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tenon {
namespace {

llvm::Error writeOutputs(const Options &options, ArrayRef<std::string> names,
                         ArrayRef<HostTensor> outputs) {
  if (std::error_code code = llvm::sys::fs::create_directories(options.outputFolder))
    return makeError("{0}: cannot create this folder: {1}", options.outputFolder, code.message());
  OutputFiles files;
  std::string listing;
  for (auto [position, name, output] : llvm::enumerate(names, outputs)) {
    llvm::SmallString<128> path(options.outputFolder);
    llvm::sys::path::append(path, "output_" + Twine(position) +
                                      (options.outputFormat == TensorFormat::Npy ? ".npy" : ".pb"));
    if (llvm::Error error = files.write(path, [&](llvm::raw_ostream &stream) {
          writeTensor(output, name, options.outputFormat, stream);
          return llvm::Error::success();
        }))
      return error;
    listing += printable((path + "  " + name + ": " + describeType(output)).str()) + '\n';
  }
  if (llvm::Error error = files.commit())
    return error;
  llvm::outs() << listing;
  return llvm::Error::success();
}

} // namespace

llvm::Error runCommand(const Options &options) {
  llvm::Expected<Session> session = Session::open(
      options, [&](ArrayRef<std::string> names) { return readInputs(options.inputs, names); });
  if (!session)
    return session.takeError();
  llvm::Expected<Tensors> inputs = getAllInputs(session->getPorts(), session->getGivenInputs());
  if (!inputs)
    return inputs.takeError();
  llvm::Expected<Tensors> outputs = session->run(*inputs);
  if (!outputs)
    return outputs.takeError();
  return writeOutputs(options, session->getOutputNames(), *outputs);
}

} // namespace tenon
