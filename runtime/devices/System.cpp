// System.h for POSIX systems.
#include "runtime/devices/System.h"

#include <cerrno>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tenon::runtime {

tenon_status SharedLibrary::open(const char *path, std::initializer_list<const char *> usualNames,
                                 const char *cureText) {
  cure = cureText;
  Message cause;
  for (const char *usualName : usualNames) {
    name = path ? path : usualName;
    handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle)
      return TENON_OK;
    if (const char *text = dlerror(); text && !*cause.text())
      cause = quote(text, SIZE_MAX);
  }
  Message advice = quote(cure, SIZE_MAX);
  return failDevice(TENON_NO_DEVICE, "cannot load the driver ({0}); {1}", {&cause, &advice});
}

void *SharedLibrary::findSymbol(const char *symbol) {
  void *address = dlsym(handle, symbol);
  if (!address && !missing)
    missing = symbol;
  return address;
}

tenon_status SharedLibrary::check() const {
  if (!missing)
    return TENON_OK;
  Message advice = quote(cure, SIZE_MAX);
  return failDevice(TENON_NO_DEVICE, "{0} is not the driver that is needed: it lacks {1}; {2}",
                    {name, missing, &advice});
}

char *reserveAddresses(int64_t size) {
  void *start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<char *>(start);
}

void releaseAddresses(char *start, int64_t size) { munmap(start, size); }

// The variables name libraries to load, which a setuid program must not take from its caller.
const char *readEnvironment(const char *name) {
  const char *value = getuid() == geteuid() && getgid() == getegid() ? getenv(name) : nullptr;
  return value && *value ? value : nullptr;
}

void makeFoldersFor(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0700);
    *slash = '/';
  }
}

tenon_status listFiles(const char *folder, bool (*isWanted)(const char *name),
                       Vector<FolderEntry> &files) {
  DIR *listing = opendir(folder);
  if (!listing)
    return TENON_OK;
  tenon_status status = TENON_OK;
  for (const dirent *entry = nullptr; !status && (entry = readdir(listing));) {
    FolderEntry file = {};
    struct stat about = {};
    size_t length = strlen(entry->d_name);
    if (length >= sizeof(file.name) || !isWanted(entry->d_name) ||
        fstatat(dirfd(listing), entry->d_name, &about, AT_SYMLINK_NOFOLLOW) ||
        !S_ISREG(about.st_mode))
      continue;
    std::copy_n(entry->d_name, length, file.name);
    file.size = about.st_size;
#ifdef __APPLE__
    timespec time = about.st_mtimespec;
#else
    timespec time = about.st_mtim;
#endif
    // A time after 2262 would not fit.
    file.time = std::clamp<int64_t>(time.tv_sec, 0, INT64_MAX >> 30) * 1'000'000'000 + time.tv_nsec;
    status = files.append(file);
  }
  closedir(listing);
  return status;
}

void touchFile(const char *path) { utimensat(AT_FDCWD, path, nullptr, 0); }

bool removeFile(const char *path) { return unlink(path) == 0 || errno == ENOENT; }

} // namespace tenon::runtime
