// How many bytes objects add to a program.
#pragma once

#include "compiler/emit/ScratchFile.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"

namespace tenon {

struct ObjectSizes {
  /// Of code and data, without what a linker puts between sections.
  int64_t total = 0;
  llvm::StringMap<int64_t> symbols;
};

llvm::Expected<ObjectSizes> measureObjects(llvm::ArrayRef<ScratchFile> objects);

} // namespace tenon
