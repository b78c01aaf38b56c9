// Tells the kind of each file, and lists its operators by name.
#include "compiler/import/onnx/OperatorFiles.h"

#include "compiler/import/FileKinds.h"
#include "compiler/import/onnx/Operators.h"
#include "schemas/onnx.pb.h"

namespace tenon::onnx {

static bool parse(const llvm::MemoryBuffer &file, google::protobuf::MessageLite &message) {
  return file.getBufferSize() <= INT32_MAX &&
         message.ParseFromArray(file.getBufferStart(), int(file.getBufferSize()));
}

llvm::Expected<OperatorFiles> OperatorFiles::read(ArrayRef<std::string> paths) {
  OperatorFiles files;
  for (const std::string &path : paths) {
    auto file = openFile(path, FileRole::Model);
    if (!file)
      return file.takeError();
    files.fileBytes += (*file)->getBufferSize();
    if (llvm::Error error = files.addFile(**file))
      return error;
  }
  return files;
}

llvm::Error OperatorFiles::add(StringRef path, Key key, Entry entry) {
  auto &[name, domain, overload] = key;
  if (domain)
    domain = normalizeDomain(*domain).str();
  if (!entries.emplace(key, entry).second)
    return makeError("{0}: --operators defines \"{1}\" twice", path, name);
  return llvm::Error::success();
}

llvm::Error OperatorFiles::addFile(const llvm::MemoryBuffer &file) {
  // Either a model, whose graph does not matter, or one function on its own. The latter starts with
  // the bytes of a line break and of its name's length, and so may look like JSON.
  auto library = std::make_shared<ModelProto>();
  if (parse(file, *library) && !library->functions().empty())
    return addFunctions(file.getBufferIdentifier(), library);
  library->Clear();
  if (FunctionProto &only = *library->add_functions();
      parse(file, only) && !only.name().empty() && !only.node().empty())
    return addFunctions(file.getBufferIdentifier(), library);
  if (graph::isJsonGraph(file.getBuffer()))
    return addDefinitions(file);
  return makeError("{0}: --operators takes an ONNX model that has functions, one FunctionProto, or "
                   "JSON with a list of \"operators\", and this is none of those",
                   file.getBufferIdentifier());
}

llvm::Error OperatorFiles::addDefinitions(const llvm::MemoryBuffer &file) {
  auto definitions = std::make_shared<std::vector<graph::Definition>>();
  if (llvm::Error error = graph::readDefinitions(file).moveInto(*definitions))
    return error;
  owners.push_back(definitions);
  for (const graph::Definition &definition : *definitions)
    if (llvm::Error error = add(definition.path, {definition.name, definition.domain, ""},
                                {.definition = &definition}))
      return error;
  return llvm::Error::success();
}

llvm::Error OperatorFiles::addFunctions(StringRef path,
                                        const std::shared_ptr<ModelProto> &library) {
  owners.push_back(library);
  for (FunctionProto &function : *library->mutable_functions()) {
    // Its own file says what its nodes mean, and not the model that calls it.
    if (function.opset_import().empty())
      *function.mutable_opset_import() = library->opset_import();
    for (const OperatorSetIdProto &opset : function.opset_import())
      if (normalizeDomain(opset.domain()).empty() && opset.version() > newestOpset)
        return makeError("{0}: \"{1}\" uses opset {2}; write it in opset {3} or older", path,
                         function.name(), opset.version(), newestOpset);
    if (llvm::Error error = add(path, {function.name(), function.domain(), function.overload()},
                                {.function = &function}))
      return error;
  }
  return llvm::Error::success();
}

OperatorFiles::Entry OperatorFiles::find(StringRef domain, StringRef name,
                                         StringRef overload) const {
  if (entries.empty())
    return {};
  std::string own = normalizeDomain(domain).str();
  for (const Key &key : {Key(name, own, overload), Key(name, own, ""), Key(name, std::nullopt, "")})
    if (auto found = entries.find(key); found != entries.end())
      return found->second;
  return {};
}

SmallVector<StringRef> OperatorFiles::findDomains(StringRef name) const {
  SmallVector<StringRef> domains;
  for (auto next = entries.lower_bound(Key(name, std::nullopt, ""));
       next != entries.end() && std::get<0>(next->first) == name; ++next)
    if (const auto &[own, domain, overload] = next->first; overload.empty())
      domains.push_back(domain ? StringRef(*domain) : "");
  return domains;
}

} // namespace tenon::onnx
