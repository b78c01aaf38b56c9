// Finds and runs ld.lld, and writes archives.
#include "compiler/emit/Link.h"

#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <fcntl.h>
#include <unistd.h>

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

void copyToEnd(int descriptor, llvm::raw_ostream &stream) {
  std::vector<char> buffer(size_t(1) << 16);
  while (
      size_t size =
          llvm::expectedToOptional(llvm::sys::fs::readNativeFile(descriptor, buffer)).value_or(0))
    stream.write(buffer.data(), size);
}

/// The result comes through a pipe. So the linker has no file of its own to leave behind, if it
/// dies or if this process does. `options` come first, since only there may one choose a flavor.
llvm::Error runLinker(llvm::ArrayRef<StringRef> options, llvm::ArrayRef<ScratchFile> objects,
                      llvm::raw_ostream &stream) {
  llvm::Expected<std::string> linker = findLinker();
  if (!linker)
    return linker.takeError();
  llvm::Expected<ScratchFile> log = ScratchFile::create();
  if (!log)
    return log.takeError();
  auto paths = llvm::map_to_vector(objects, std::mem_fn(&ScratchFile::getPath));
  llvm::SmallVector<StringRef> arguments = {*linker};
  llvm::append_range(arguments, options);
  arguments.append({"-o", "/dev/fd/1"});
  llvm::append_range(arguments, paths);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return llvm::createStringError("cannot start the linker: " +
                                   llvm::errnoAsErrorCode().message());
  std::string cause, outputPath = "/dev/fd/" + std::to_string(ends[1]), logPath = log->getPath();
  std::optional<StringRef> redirects[] = {std::nullopt, outputPath, logPath};
  llvm::sys::ProcessInfo child =
      llvm::sys::ExecuteNoWait(*linker, arguments, std::nullopt, redirects, 0, &cause);
  close(ends[1]);
  copyToEnd(ends[0], stream);
  close(ends[0]);
  if (child.Pid == llvm::sys::ProcessInfo::InvalidPid)
    return llvm::createStringError("cannot start the linker " + *linker + ": " + cause);

  constexpr int endedBySignal = -2;
  int status = llvm::sys::Wait(child, std::nullopt, &cause).ReturnCode;
  if (status == 0)
    return llvm::Error::success();
  if (status == endedBySignal)
    cause += "; it may have run out of memory";
  else if (auto text = llvm::expectedToOptional(log->read()); text && cause.empty())
    cause = (*text)->getBuffer().trim();
  if (cause.empty())
    cause = "its exit status is " + std::to_string(status);
  return llvm::createStringError("the linker " + *linker + " failed: " + cause);
}

} // namespace

llvm::Error mergeObjects(llvm::ArrayRef<ScratchFile> objects, llvm::raw_ostream &stream) {
  if (objects.size() > 1)
    return runLinker({"-r"}, objects, stream);
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> only = objects[0].read();
  if (!only)
    return only.takeError();
  stream << (*only)->getBuffer();
  return llvm::Error::success();
}

llvm::Error createArchive(llvm::ArrayRef<ScratchFile> objects, StringRef memberName,
                          llvm::raw_ostream &stream) {
  llvm::Expected<ScratchFile> merged =
      ScratchFile::create([&](llvm::raw_ostream &file) { return mergeObjects(objects, file); });
  llvm::NewArchiveMember member;
  if (llvm::Error error = merged ? merged->read().moveInto(member.Buf) : merged.takeError())
    return error;
  member.MemberName = memberName;
  return llvm::writeArchiveToStream(stream, member, llvm::SymtabWritingMode::NormalSymtab,
                                    member.detectKindFromObject(), /*Deterministic=*/true,
                                    /*Thin=*/false);
}

llvm::Error linkSharedLibrary(llvm::ArrayRef<ScratchFile> objects, StringRef soname,
                              llvm::ArrayRef<std::string> libraries, llvm::raw_ostream &stream) {
  // No -Bsymbolic: a program may get its own copy of the descriptor, which the library must use
  // too.
  std::vector<std::string> options = {"-shared", "-z", "lazy", "--eh-frame-hdr",
                                      "-soname=" + soname.str()};
  if (!libraries.empty())
    options.emplace_back("-rpath=$ORIGIN");
  for (const std::string &library : libraries) {
    llvm::SmallString<256> path(library);
    llvm::file_magic magic;
    std::error_code code = llvm::sys::fs::make_absolute(path);
    if (!code)
      code = llvm::identify_magic(path, magic);
    if (code || magic != llvm::file_magic::elf_shared_object)
      return llvm::createStringError("--link needs a shared library: " + library + ": " +
                                     (code ? code.message() : "it is another kind of file"));
    options.push_back("-rpath=" + llvm::sys::path::parent_path(path).str());
    options.emplace_back(path);
  }
  return runLinker(llvm::to_vector_of<StringRef>(options), objects, stream);
}

llvm::Error linkWebAssembly(llvm::ArrayRef<ScratchFile> objects, const ScratchFile &archive,
                            llvm::ArrayRef<StringRef> exports, llvm::raw_ostream &stream) {
  // The stack lies below the data, so that an overflow traps. Its unused pages cost nothing.
  std::vector<std::string> options = {
      "-flavor",        "wasm", "--no-entry",         "--strip-all",
      "--stack-first",  "-z",   "stack-size=4194304", "--compress-relocations",
      archive.getPath()};
  for (StringRef symbol : exports)
    options.push_back("--export=" + symbol.str());
  return runLinker(llvm::to_vector_of<StringRef>(options), objects, stream);
}

} // namespace tenon
