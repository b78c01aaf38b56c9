// Copies between a strided view and a dense row-major buffer, on several threads when it is large.
// Neither side needs any alignment.
#ifndef TENON_RUNTIME_CORE_COPY_H
#define TENON_RUNTIME_CORE_COPY_H

#include "runtime/core/Layout.h"

namespace tenon::runtime {

void pack(const Layout &from, void *to, const tenon_executor &executor);
void unpack(const void *from, const Layout &to, const tenon_executor &executor);

} // namespace tenon::runtime

#endif
