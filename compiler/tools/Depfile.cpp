// Spells paths for Make.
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
    else if (character == '#' || character == ':')
      stream << '\\';
    else if (character == '$')
      stream << '$';
    backslashes = character == '\\' ? backslashes + 1 : 0;
    stream << character;
  }
}

} // namespace

llvm::Error writeDepfile(StringRef target, ArrayRef<std::string> sources,
                         llvm::raw_ostream &stream) {
  // Make matches the target by its spelling. The sources are absolute, since a build system may
  // read them from another folder than the one that this runs in.
  writePath(target, stream);
  stream << ':';
  for (const std::string &source : sources) {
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
