// Everything that the tool says on standard error.
#pragma once

#include "llvm/ADT/Twine.h"

namespace tenon {

/// `text` with no character that could start a line or command a terminal.
std::string printable(llvm::StringRef text);

/// Prints each line of `message`, after "error: ", "note: " or "remark: ".
void printError(const llvm::Twine &message);
void printNote(const llvm::Twine &message);
void printRemark(llvm::StringRef message);

/// Keeps one line up to date, if standard error is a terminal and the work is taking a while.
void showProgress(llvm::StringRef activity, size_t done, size_t total);
void clearProgress();

} // namespace tenon
