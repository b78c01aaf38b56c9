// How the tool ends when it cannot go on, or is told to stop.
#pragma once

namespace tenon {

enum ExitStatus : unsigned char { Done = 0, Failed = 1, BadUsage = 2 };

/// From now on a crash, a fatal error of LLVM or a lack of memory is a message and `Failed`, and
/// only a request to stop ends the process by a signal. All of them first remove unfinished files.
/// The calling thread is the one that writes those.
void installHandlers();

} // namespace tenon
