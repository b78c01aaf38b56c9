// Finds the next values of states that can be written where the state lies.
#pragma once

#include "compiler/import/States.h"

namespace tenon {

/// Replaces `next` by a tenon.append if it is a concat onto `state`. Gives what it is then.
Value makeAppend(Value state, Value next);

/// Does the same where an if gives the next value, as in a merged decoder. Each branch extends the
/// state, keeps it, or starts it anew. `limits` has the dimensions that grow.
llvm::Error appendBehindIfs(FuncOp function, ArrayRef<StatePair> pairs,
                            const std::map<std::string, int64_t> &limits);

} // namespace tenon
