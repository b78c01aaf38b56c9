// The parts of Harness.h that need no compiler, and the sanitizers' settings.
#include "test/fuzz/readers/Harness.h"

#include "llvm/Support/MemoryBuffer.h"

#include <cmath>
#include <sys/mman.h>
#include <unistd.h>

// LLVM's shared libraries are not instrumented, so they would fill containers and arenas that
// inline code had marked as unused. Short stacks and a small quarantine double the speed.
extern "C" const char *__asan_default_options() { // NOLINT(readability-identifier-naming)
  return "detect_container_overflow=0:allow_user_poisoning=0:detect_stack_use_after_return=0:"
         "malloc_context_size=4:quarantine_size_mb=16:handle_abort=1";
}

extern "C" const char *__ubsan_default_options() { // NOLINT(readability-identifier-naming)
  return "print_stacktrace=1";
}

namespace tenon::fuzz {

using llvm::StringRef;

void expect(bool holds, const llvm::Twine &promise) {
  if (holds)
    return;
  llvm::errs() << "Broken promise: " << promise << '\n';
  std::abort();
}

std::string putInFile(StringRef contents, unsigned number) {
  static std::vector<int> files;
  while (files.size() <= number)
    files.push_back(memfd_create("input", 0));
  int file = files[number];
  auto size = ssize_t(contents.size());
  expect(pwrite(file, contents.data(), size, 0) == size && ftruncate(file, size) == 0,
         "the input can be written");
  return "/proc/self/fd/" + std::to_string(file);
}

std::string readResource(StringRef name) {
  auto file = llvm::MemoryBuffer::getFile(name);
  expect(bool(file), "the working folder has " + name + ", as it does under ./dev fuzz");
  return (*file)->getBuffer().str();
}

void expectExplained(llvm::Error error, StringRef path) {
  std::string message = llvm::toString(std::move(error));
  expect(StringRef(message).starts_with(path) && !StringRef(message).ends_with(": "),
         "an error names the file and a cause, unlike: " + message);
}

int64_t Dice::changeInteger(int64_t value) {
  constexpr int edges[] = {7, 8, 15, 16, 24, 30, 31, 32, 40, 53, 62, 63};
  switch (below(8)) {
  case 0:
    return int64_t(uint64_t(value) + below(5) - 2);
  case 1:
    return int64_t(-uint64_t(value));
  case 2:
  case 3: {
    uint64_t edge = (uint64_t(1) << edges[below(std::size(edges))]) - below(2);
    return int64_t(oneIn(3) ? -edge : edge);
  }
  case 4:
    return below(oneIn(2) ? 20 : 220);
  default:
    return below(7) - 2;
  }
}

double Dice::changeFloat(double value) {
  constexpr double edges[] = {0, -0.0, 0.5, 1e-45, 1e-20, 1e20, 3e38, INFINITY, -INFINITY, NAN};
  return oneIn(3)   ? edges[below(std::size(edges))]
         : oneIn(2) ? std::ldexp(value, below(9) - 4)
                    : double(changeInteger(1));
}

std::string Dice::changeText(StringRef text) {
  std::string changed = text.str();
  changed.resize(text.size() + 24);
  changed.resize(LLVMFuzzerMutate(changed.data(), text.size(), changed.size()));
  return changed;
}

size_t deliver(StringRef mutant, char *out, size_t maxSize) {
  return mutant.size() > maxSize ? 0 : llvm::copy(mutant, out) - out;
}

} // namespace tenon::fuzz
