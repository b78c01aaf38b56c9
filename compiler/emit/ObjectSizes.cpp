// Reads the tables of sections and symbols.
#include "compiler/emit/ObjectSizes.h"

#include "llvm/Object/SymbolSize.h"

namespace tenon {

llvm::Expected<ObjectSizes> measureObjects(llvm::ArrayRef<ScratchFile> objects) {
  ObjectSizes sizes;
  for (const ScratchFile &file : objects) {
    llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> bytes = file.read();
    if (!bytes)
      return bytes.takeError();
    auto object = llvm::object::ObjectFile::createObjectFile(**bytes);
    if (!object)
      return object.takeError();
    for (const llvm::object::SectionRef &section : (*object)->sections())
      if (section.isBerkeleyText() || section.isBerkeleyData())
        sizes.total += int64_t(section.getSize());
    for (auto [symbol, size] : llvm::object::computeSymbolSizes(**object)) {
      llvm::Expected<llvm::StringRef> name = symbol.getName();
      if (!name)
        return name.takeError();
      if ((*object)->isMachO())
        name->consume_front("_");
      sizes.symbols[*name] += int64_t(size);
    }
  }
  return sizes;
}

} // namespace tenon
