// The tables of commands and flags, from which both parsing and --help are made.
#pragma once

#include "compiler/tools/CommandLine.h"

namespace tenon {

struct CommandInfo {
  Command command;
  StringRef name, operands, summary, details;
};

struct Flag {
  StringRef name;
  StringRef value;   ///< its placeholder in help; empty for a switch
  unsigned commands; ///< a bit for each that takes it
  StringRef help;    ///< empty for the flags that only tests use
  /// An error says what a valid value is.
  llvm::Error (*apply)(Options &options, StringRef value);
  /// Whether it decides how a model is compiled, which is too late for a NAME.so.
  bool needsSource = false;

  bool isFor(Command command) const { return commands >> unsigned(command) & 1; }
  /// Whether the operands that follow its value are further values.
  bool takesSeveral() const { return value.ends_with(" ..."); }
};

ArrayRef<CommandInfo> getCommands();
ArrayRef<Flag> getFlags();

/// The way to do what other tools use the flag `name` for; empty if that is not known.
StringRef getAdvice(Command command, StringRef name);

} // namespace tenon
