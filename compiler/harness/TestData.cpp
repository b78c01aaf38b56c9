// Finds and reads data sets.
#include "compiler/harness/TestData.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/import/Import.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;

std::optional<std::string> findFile(StringRef folder, StringRef kind, size_t position) {
  for (StringRef extension : {".pb", ".npy"}) {
    llvm::SmallString<128> path(folder);
    llvm::sys::path::append(path, kind + "_" + Twine(position) + extension);
    if (fs::exists(path))
      return std::string(path);
  }
  return std::nullopt;
}

llvm::Error readFiles(StringRef folder, StringRef kind, std::vector<TensorFile> &files) {
  while (std::optional<std::string> path = findFile(folder, kind, files.size()))
    if (llvm::Error error = readValueFile(*path).moveInto(files.emplace_back()))
      return error;
  return llvm::Error::success();
}

} // namespace

llvm::Expected<std::vector<std::string>> findDataSets(StringRef folder) {
  if (findFile(folder, "output", 0))
    return std::vector{folder.str()};
  std::vector<std::string> sets;
  std::error_code code;
  for (fs::directory_iterator entry(folder, code), end; !code && entry != end;
       entry.increment(code))
    if (findFile(entry->path(), "output", 0))
      sets.push_back(entry->path());
  if (code)
    return makeError("{0}: cannot read the test data: {1}", folder, code.message());
  if (sets.empty())
    return makeError("{0}: there is no output_0.pb or output_0.npy in this folder or its "
                     "subfolders",
                     folder);
  llvm::sort(sets, [](StringRef a, StringRef b) { return a.compare_numeric(b) < 0; });
  return sets;
}

llvm::Expected<DataSet> readDataSet(StringRef folder) {
  DataSet set;
  if (llvm::Error error = readFiles(folder, "input", set.inputs))
    return error;
  std::vector<TensorFile> outputs;
  if (llvm::Error error = readFiles(folder, "output", outputs))
    return error;
  for (const TensorFile &file : outputs)
    if (!file.list)
      set.outputs.push_back(file);
    else
      for (auto [position, tensor] : llvm::enumerate(file.list->tensors))
        set.outputs.push_back({file.path, getElementName(file.name, position), tensor});
  return set;
}

llvm::Expected<std::vector<TensorFile>> matchFiles(StringRef folder, ArrayRef<TensorFile> files,
                                                   ArrayRef<std::string> names, StringRef kind) {
  std::vector<TensorFile> byName;
  for (const std::string &name : names)
    if (const auto *file = std::ranges::find(files, name, &TensorFile::name); file != files.end())
      byName.push_back(*file);
  if (byName.size() == names.size())
    return byName;
  if (files.size() != names.size())
    return makeError("{0}: there are {1} {2} files, but the model has {3} {2}s", folder,
                     files.size(), kind, names.size());
  return files.vec();
}

} // namespace tenon
