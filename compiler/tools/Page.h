// The offline page of `--html`. Its markup, style and scripts are in page/.
#pragma once

#include "compiler/driver/OutputFiles.h"
#include "compiler/tools/Description.h"

namespace tenon {

/// Adds attributes to an open object.
using JsonWriter = llvm::function_ref<void(llvm::json::OStream &)>;

/// `writeBench`, if given, writes what `tenon bench --profile --json` prints.
llvm::Error addPage(OutputFiles &files, llvm::StringRef path, const metadata::ModuleT &module,
                    JsonWriter writeBench = nullptr);

} // namespace tenon
