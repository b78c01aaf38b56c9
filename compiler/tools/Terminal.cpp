// Messages, and the line that shows progress.
#include "compiler/tools/Terminal.h"

#include "llvm/Support/Process.h"
#include "llvm/Support/WithColor.h"

#include <chrono>

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

constexpr llvm::StringLiteral eraseLine = "\r\x1b[K";
/// Work that ends sooner than this would only flicker.
constexpr std::chrono::milliseconds quietTime(400);

const Clock::time_point start = Clock::now();
bool isProgressShown = false;

void printLines(llvm::StringRef label, llvm::HighlightColor color, const llvm::Twine &message) {
  clearProgress();
  llvm::outs().flush();
  std::string text = message.str();
  for (llvm::StringRef line : llvm::split(llvm::StringRef(text).rtrim('\n'), '\n')) {
    llvm::WithColor(llvm::errs(), color) << label;
    llvm::errs() << printable(line) << '\n';
  }
}

} // namespace

std::string printable(llvm::StringRef text) {
  std::string result = text.str();
  std::ranges::replace_if(result, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return result;
}

void printError(const llvm::Twine &message) {
  printLines("error: ", llvm::HighlightColor::Error, message);
}

void printNote(const llvm::Twine &message) {
  printLines("note: ", llvm::HighlightColor::Remark, message);
}

void printRemark(llvm::StringRef message) {
  printLines("remark: ", llvm::HighlightColor::Remark, message);
}

void showProgress(llvm::StringRef activity, size_t done, size_t total) {
  // A terminal that has colours can also erase a line.
  static const bool isTerminal = llvm::sys::Process::StandardErrHasColors();
  if (!isTerminal || Clock::now() - start < quietTime)
    return;
  std::string line = (eraseLine + activity).str();
  line += total > 1 ? llvm::formatv(" {0}/{1}", done, total).str() : "...";
  llvm::errs() << line;
  isProgressShown = true;
}

void clearProgress() {
  if (std::exchange(isProgressShown, false))
    llvm::errs() << eraseLine;
}

} // namespace tenon
