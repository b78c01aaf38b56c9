// A scratch file is only a descriptor, which child processes inherit and /dev/fd gives a path.
#include "compiler/emit/ScratchFile.h"

#include "llvm/Support/Path.h"

#include <fcntl.h>
#include <unistd.h>

namespace tenon {
namespace {

std::string getTemporaryFolder() {
  llvm::SmallString<128> folder;
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, folder);
  return folder.empty() ? "/tmp" : std::string(folder);
}

llvm::Error cannotUse(std::error_code code) {
  return llvm::createStringError("cannot keep a temporary file in " + getTemporaryFolder() + ": " +
                                 code.message() + "; set TMPDIR to a writable folder with room");
}

int openWithoutName(const std::string &folder) {
  if (int descriptor = open(folder.c_str(), O_TMPFILE | O_RDWR, 0600); descriptor >= 0)
    return descriptor;
  // Not every file system can do that in one step.
  std::string path = folder + "/tenon-XXXXXX";
  int descriptor = mkstemp(path.data());
  if (descriptor >= 0)
    unlink(path.c_str());
  return descriptor;
}

} // namespace

llvm::Expected<ScratchFile> ScratchFile::create(Writer fill) {
  ScratchFile file(openWithoutName(getTemporaryFolder()));
  if (file.descriptor < 0)
    return cannotUse(llvm::errnoAsErrorCode());
  llvm::raw_fd_ostream stream(file.descriptor, /*shouldClose=*/false);
  llvm::Error error = fill ? fill(stream) : llvm::Error::success();
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  if (error || code)
    return error ? std::move(error) : cannotUse(code);
  return file;
}

ScratchFile::~ScratchFile() {
  if (descriptor >= 0)
    close(descriptor);
}

std::string ScratchFile::getPath() const { return "/dev/fd/" + std::to_string(descriptor); }

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> ScratchFile::read() const {
  auto contents = llvm::MemoryBuffer::getOpenFile(descriptor, getPath(), /*FileSize=*/-1,
                                                  /*RequiresNullTerminator=*/false);
  if (!contents)
    return cannotUse(contents.getError());
  return std::move(*contents);
}

} // namespace tenon
