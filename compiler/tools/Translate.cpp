// `tenon compile` and `tenon convert`: the commands that turn a model into other files.
#include "compiler/driver/Compile.h"
#include "compiler/emit/Files.h"
#include "compiler/import/graph/Graph.h"
#include "compiler/tools/Commands.h"
#include "compiler/tools/Depfile.h"
#include "compiler/tools/Session.h"

namespace tenon {
namespace {

llvm::Error replaceFile(StringRef path, llvm::function_ref<llvm::Error(llvm::raw_ostream &)> fill) {
  OutputFiles files;
  if (llvm::Error error = files.write(path, fill))
    return error;
  return files.commit();
}

llvm::Error compile(const Options &options, ModuleOp module) {
  if (options.stage.empty())
    return compileToFiles(module, options.pipeline, *getOutputKind(options.output), options.output);

  PipelineOptions pipeline = options.pipeline;
  auto print = [&](llvm::raw_ostream &stream) {
    return printStage(module, pipeline, options.stage, stream);
  };
  if (!options.output.empty() && options.output != "-")
    return replaceFile(options.output, print);
  // Progress would be written into the middle of the text.
  pipeline.progress = nullptr;
  return print(llvm::outs());
}

} // namespace

llvm::Error compileCommand(const Options &options) {
  llvm::Expected<Session> session = Session::open(options);
  if (!session)
    return session.takeError();
  OutputFiles files;
  if (!options.depfile.empty())
    if (llvm::Error error = files.write(options.depfile, [&](llvm::raw_ostream &stream) {
          return writeDepfile(options, session->getModule(), stream);
        }))
      return error;
  if (llvm::Error error = compile(options, session->getModule()))
    return error;
  return files.commit();
}

llvm::Error convertCommand(const Options &options) {
  llvm::Expected<Session> session = Session::open(options);
  if (!session)
    return session.takeError();
  llvm::Expected<graph::Graph> stored =
      graph::exportGraph(session->getModule().lookupSymbol<FuncOp>("main"));
  if (!stored)
    return llvm::createStringError(options.model + ": " + llvm::toString(stored.takeError()));
  return replaceFile(options.output, [&](llvm::raw_ostream &stream) {
    (options.output.ends_with(".json") ? graph::writeJson : graph::writeBinary)(*stored, stream);
    return llvm::Error::success();
  });
}

} // namespace tenon
