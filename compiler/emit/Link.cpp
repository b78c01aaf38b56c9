// Finds and runs ld.lld, and writes archives.
#include "compiler/emit/Link.h"

#include "compiler/emit/Files.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

namespace tenon {
namespace {

using llvm::StringRef;

llvm::Expected<std::string> findLinker() {
  std::string version = std::to_string(LLVM_VERSION_MAJOR);
  // An installation may have its own LLVM; see cmake/InstallCompiler.cmake.
  llvm::SmallString<128> bundle(llvm::sys::fs::getMainExecutable("tenon", nullptr));
  llvm::sys::path::remove_filename(bundle);
  llvm::sys::path::append(bundle, "..", "libexec", "tenon", "bin");
  if (auto beside = llvm::sys::findProgramByName("ld.lld", {bundle, TENON_LLVM_TOOLS_DIR}))
    return *beside;
  for (const std::string &name : {"ld.lld-" + version, std::string("ld.lld")})
    if (auto onPath = llvm::sys::findProgramByName(name))
      return *onPath;
  return llvm::createStringError("cannot find the linker ld.lld in " TENON_LLVM_TOOLS_DIR
                                 " or on PATH; install it (Debian's package is lld-" +
                                 version + ")");
}

/// Keeps the linker from taking a file's name for an option or a response file.
std::string asOperand(StringRef path) {
  return (path.starts_with("-") || path.starts_with("@") ? "./" : "") + path.str();
}

llvm::Error runLinker(llvm::ArrayRef<StringRef> options, llvm::ArrayRef<std::string> objects,
                      StringRef output) {
  llvm::Expected<std::string> linker = findLinker();
  if (!linker)
    return linker.takeError();

  llvm::Expected<TemporaryFile> log = TemporaryFile::create("log");
  if (!log)
    return log.takeError();

  std::vector<std::string> paths = {asOperand(output)};
  llvm::append_range(paths, llvm::map_range(objects, asOperand));
  llvm::SmallVector<StringRef> arguments = {*linker};
  llvm::append_range(arguments, options);
  arguments.push_back("-o");
  llvm::append_range(arguments, paths);

  std::string cause;
  std::optional<StringRef> redirects[] = {std::nullopt, log->getPath(), log->getPath()};
  if (llvm::sys::ExecuteAndWait(*linker, arguments, std::nullopt, redirects, 0, 0, &cause) == 0)
    return llvm::Error::success();
  if (auto text = llvm::MemoryBuffer::getFile(log->getPath()); text && cause.empty())
    cause = (*text)->getBuffer().trim();
  return llvm::createStringError(*linker + " failed: " + cause);
}

} // namespace

llvm::Error mergeObjects(llvm::ArrayRef<std::string> objects, StringRef output) {
  return runLinker({"-r"}, objects, output);
}

llvm::Error createArchive(StringRef object, StringRef memberName, StringRef output) {
  auto member = llvm::NewArchiveMember::getFile(object, /*Deterministic=*/true);
  if (!member)
    return llvm::createFileError(object, member.takeError());
  member->MemberName = memberName;
  return llvm::writeArchive(output, *member, llvm::SymtabWritingMode::NormalSymtab,
                            member->detectKindFromObject(), /*Deterministic=*/true,
                            /*Thin=*/false);
}

llvm::Error linkSharedLibrary(StringRef object, StringRef soname, StringRef output) {
  // No -Bsymbolic: a program may get its own copy of the descriptor, which the library must use
  // too.
  return runLinker({"-shared", "-z", "lazy", "--eh-frame-hdr", "-soname", soname}, object.str(),
                   output);
}

} // namespace tenon
