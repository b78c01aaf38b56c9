// What the targets share: libFuzzer's interface, a file to read from, and the checks on a result.
#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <random>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int LLVMFuzzerTestOneInput(const char *data, size_t size);
size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t maxSize, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const char *data, size_t size, const char *other, size_t otherSize,
                                 char *out, size_t maxSize, unsigned seed);
}
// NOLINTEND(readability-identifier-naming)

namespace tenon::fuzz {

/// Ends the run with a finding unless `holds`.
void expect(bool holds, const llvm::Twine &promise);

/// The path of a file in memory that has `contents` until the next call with that `number`.
std::string putInFile(llvm::StringRef contents, unsigned number = 0);
/// A file that fuzz.py has put in the working folder.
std::string readResource(llvm::StringRef name);

/// An error must start with the path of the file that it is about, and then say something.
void expectExplained(llvm::Error error, llvm::StringRef path);

/// Imports a model as the tool does, folds its constants, fuses it and plans its memory.
/// `operators` are the contents of a file for --operators.
void compileModel(llvm::StringRef contents, std::optional<llvm::StringRef> operators = {});

/// The decisions of one mutation.
class Dice {
public:
  explicit Dice(unsigned seed) : engine(seed) {}

  /// Below `count`, or 0 if that is 0.
  int below(size_t count) { return count ? int(engine() % count) : 0; }
  bool oneIn(size_t count) { return below(count) == 0; }
  /// A neighbour of `value`, a small number, or one at the edge of some type.
  int64_t changeInteger(int64_t value);
  double changeFloat(double value);
  /// By libFuzzer's own mutations, which know the strings that the target compared.
  std::string changeText(llvm::StringRef text);

private:
  std::minstd_rand engine;
};

/// Copies a mutant to libFuzzer's buffer, and gives its size; but 0 if it does not fit.
size_t deliver(llvm::StringRef mutant, char *out, size_t maxSize);

} // namespace tenon::fuzz
