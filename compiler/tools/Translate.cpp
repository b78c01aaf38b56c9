// `tenon compile` and `tenon convert`: the commands that turn a model into other files.
#include "compiler/dialect/Annotations.h"
#include "compiler/driver/Compile.h"
#include "compiler/import/graph/Graph.h"
#include "compiler/tools/Commands.h"
#include "compiler/tools/Depfile.h"
#include "compiler/tools/Session.h"

namespace tenon {

static llvm::Error emitStage(ModuleOp module, const Options &options, OutputFiles &files) {
  return files.write(options.output.empty() ? "-" : options.output, [&](llvm::raw_ostream &stream) {
    PipelineOptions pipeline = options.pipeline;
    // Progress would be written into the middle of the text.
    if (&stream == &llvm::outs())
      pipeline.progress = nullptr;
    return printStage(module, pipeline, options.stage,
                      /*isWhole=*/options.output.ends_with(".mlir"), stream);
  });
}

llvm::Error compileCommand(const Options &options, OutputFiles &files) {
  llvm::Expected<Session> session = Session::open(options);
  if (!session)
    return session.takeError();
  files.protect(session->getSources());
  if (!options.depfile.empty())
    if (llvm::Error error = files.check(options.depfile))
      return error;
  if (llvm::Error error =
          options.stage.empty()
              ? compileToFiles(session->getModule(), options.pipeline,
                               *getOutputKind(options.output), options.output, files)
              : emitStage(session->getModule(), options, files))
    return error;
  if (options.depfile.empty())
    return llvm::Error::success();
  return files.write(options.depfile, [&](llvm::raw_ostream &stream) {
    return writeDepfile(options.output, session->getSources(), stream);
  });
}

llvm::Error convertCommand(const Options &options, OutputFiles &files) {
  llvm::Expected<Session> session = Session::open(options);
  if (!session)
    return session.takeError();
  files.protect(session->getSources());
  llvm::Expected<ModuleOp> source = session->getSource();
  if (!source)
    return source.takeError();
  llvm::Expected<graph::Graph> stored = graph::exportGraph(findFunction(*source));
  if (!stored)
    return llvm::createStringError(options.model + ": " + llvm::toString(stored.takeError()));
  return files.write(options.output, [&](llvm::raw_ostream &stream) {
    (options.output.ends_with(".json") ? graph::writeJson : graph::writeBinary)(*stored, stream);
    return llvm::Error::success();
  });
}

} // namespace tenon
