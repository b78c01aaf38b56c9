// `tenon compile` and `tenon convert`: the commands that turn a model into other files.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Checkpoint.h"
#include "compiler/driver/Compile.h"
#include "compiler/import/graph/Graph.h"
#include "compiler/tools/Commands.h"
#include "compiler/tools/Depfile.h"
#include "compiler/tools/Session.h"
#include "compiler/tools/Terminal.h"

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

/// `parameters` are those of the dict's tensors that a checkpoint gets.
static llvm::Error writeWeights(const StateDict &dict, ArrayRef<std::string> parameters,
                                const Options &options, OutputFiles &files) {
  if (options.output.ends_with(".checkpoint")) {
    std::map<std::string, HostTensor> chosen;
    for (const std::string &name : parameters)
      if (auto found = dict.tensors.find(name); found != dict.tensors.end())
        chosen.insert(*found);
    return files.write(options.output, [&](llvm::raw_ostream &stream) {
      return writeCheckpoint(chosen, options.pipeline.name, stream);
    });
  }
  if (std::vector<std::string> lacking = dict.listLacking(); !lacking.empty())
    printNote(
        options.output + " lacks " + listNames(lacking) + " of the model's state dict; " +
        (options.model.empty()
             ? "the checkpoint does not have them, so give the model too: tenon convert MODEL "
               "--checkpoint " +
                   options.checkpoints[0] + " -o " + options.output
             : options.model + " does not have them, but a .pt2 of torch.export.save() would"));
  return files.write(options.output, [&](llvm::raw_ostream &stream) { return dict.write(stream); });
}

static llvm::Error convertCheckpoint(const Options &options, OutputFiles &files) {
  llvm::Expected<SavedWeights> saved = SavedWeights::read(options.checkpoints[0], options.name);
  if (!saved)
    return saved.takeError();
  if (!saved->unreadable.empty())
    return makeError("{0}: \"{1}\" has the type {2}, which Tenon lacks", saved->path,
                     saved->unreadable.begin()->first, saved->unreadable.begin()->second);
  files.protect(options.checkpoints);
  std::vector<std::string> parameters;
  for (const std::string &name : llvm::make_first_range(saved->dict.tensors))
    if (saved->parameters.empty() || saved->parameters.contains(name))
      parameters.push_back(name);
  return writeWeights(saved->dict, parameters, options, files);
}

static llvm::Error convertWeights(const Session &session, const Options &options,
                                  OutputFiles &files) {
  if (!session.getStateDict())
    return makeError("{0}: it is too late for its weights after the stage import", options.model);
  StateDict dict = *session.getStateDict();
  std::vector<std::string> parameters;
  for (const auto &[name, holders] : findHolders(session.getModule()))
    if (std::optional<HostTensor> value =
            holders.isParameterOrBuffer() ? holders.get() : std::nullopt) {
      dict.tensors.try_emplace(name, *value);
      parameters.push_back(name);
    }
  return writeWeights(dict, parameters, options, files);
}

llvm::Error convertCommand(const Options &options, OutputFiles &files) {
  if (options.model.empty())
    return convertCheckpoint(options, files);
  llvm::Expected<Session> session = Session::open(options);
  if (!session)
    return session.takeError();
  files.protect(session->getSources());
  if (options.convertsWeights())
    return convertWeights(*session, options, files);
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
