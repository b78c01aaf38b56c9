// The commands, and what each flag of Flags.td does.
#pragma once

#include "compiler/tools/CommandLine.h"

#include "llvm/Option/OptTable.h"

namespace tenon {

struct CommandInfo {
  Command command;
  StringRef name, operands, summary, details;
};

namespace flag {

enum Id : uint8_t {
  OPT_INVALID,
#define OPTION(...) LLVM_MAKE_OPT_ID(__VA_ARGS__),
#include "compiler/tools/Flags.inc"
#undef OPTION
};

/// The bit of a command among those that take a flag. LLVM has the lowest.
constexpr unsigned getVisibility(Command command) { return 2U << unsigned(command); }

enum Limit : uint8_t { BeforeCode = 1 << 4, BeforeLayout = 1 << 5, BeforeSimplify = 1 << 6 };

const llvm::opt::OptTable &getTable();

/// An error says what a valid value is.
llvm::Error apply(Id id, StringRef value, Options &options);

} // namespace flag

ArrayRef<CommandInfo> getCommands();

/// The way to do what other tools use the flag `name` for; empty if that is not known.
StringRef getAdvice(Command command, StringRef name);

} // namespace tenon
