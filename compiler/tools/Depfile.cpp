// Collects the files behind a model, and spells their paths for Make.
#include "compiler/tools/Depfile.h"

#include "compiler/dialect/ShapeRules.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tenon {
namespace {

void writePath(StringRef path, llvm::raw_ostream &stream) {
  size_t backslashes = 0;
  for (char character : path) {
    // Backslashes stand for themselves, except in a run that ends at a space.
    if (character == ' ')
      stream << std::string(backslashes + 1, '\\');
    else if (character == '#')
      stream << '\\';
    else if (character == '$')
      stream << '$';
    backslashes = character == '\\' ? backslashes + 1 : 0;
    stream << character;
  }
}

std::vector<std::string> getSources(const Options &options, ModuleOp module) {
  std::vector<std::string> sources = {options.model};
  if (auto locations = module->getAttrOfType<mlir::ArrayAttr>("tenon.data_files"))
    for (StringRef location : locations.getAsValueRange<mlir::StringAttr>()) {
      llvm::SmallString<256> path(llvm::sys::path::parent_path(options.model));
      llvm::sys::path::append(path, location);
      sources.emplace_back(path);
    }
  llvm::append_range(sources, llvm::make_second_range(options.constantFiles));
  if (!options.checkpoint.empty())
    sources.push_back(options.checkpoint);
  return sources;
}

} // namespace

llvm::Error writeDepfile(const Options &options, ModuleOp module, llvm::raw_ostream &stream) {
  // Make matches the target by its spelling. The sources are absolute, since a build system may
  // read them from another folder than the one that this runs in.
  writePath(options.output, stream);
  stream << ':';
  for (const std::string &source : getSources(options, module)) {
    llvm::SmallString<256> path(source);
    if (std::error_code code = llvm::sys::fs::make_absolute(path))
      return makeError("{0}: cannot tell where this file is: {1}", source, code.message());
    if (path.find_first_of("\n\r\t") != StringRef::npos)
      return makeError("{0}: a depfile cannot name a path with a line break or a tab; rename it",
                       source);
    llvm::sys::path::remove_dots(path);
    stream << " \\\n  ";
    writePath(path, stream);
  }
  stream << '\n';
  return llvm::Error::success();
}

} // namespace tenon
