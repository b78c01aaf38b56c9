// The target for PyTorch's archives. Checksums would stop nearly every change to one, so most
// inputs are a JSON object of the entries, which is zipped here. A number stands for so many bytes.
#include "test/fuzz/readers/Trees.h"

#include <zip.h>

using namespace tenon;

fuzz::TreeFormat &fuzz::getFormat(llvm::StringRef) {
  static TreeFormat text;
  return text;
}

static std::string getContents(const llvm::json::Value &entry) {
  if (std::optional<llvm::StringRef> text = entry.getAsString())
    return text->str();
  if (std::optional<int64_t> count = entry.getAsInteger())
    return std::string(*count & 0xffff, '\1');
  return llvm::formatv("{0}", entry);
}

static std::string makeArchive(const llvm::json::Object &entries) {
  zip_source_t *file = zip_source_buffer_create(nullptr, 0, 0, nullptr);
  zip_t *archive = zip_open_from_source(file, ZIP_TRUNCATE, nullptr);
  zip_source_keep(file);
  std::vector<std::string> contents;
  contents.reserve(entries.size());
  for (const auto &[name, entry] : entries) {
    const std::string &bytes = contents.emplace_back(getContents(entry));
    zip_source_t *source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    if (int64_t index = zip_file_add(archive, ("m/" + name.str()).c_str(), source, 0); index < 0)
      zip_source_free(source);
    else
      zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive) != 0)
    zip_discard(archive);
  std::string bytes;
  if (zip_stat_t status; zip_source_stat(file, &status) == 0 && zip_source_open(file) == 0) {
    bytes.resize(status.size);
    zip_source_read(file, bytes.data(), bytes.size());
    zip_source_close(file);
  }
  zip_source_free(file);
  return bytes;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::optional<llvm::json::Value> entries;
  if (size > 0 && data[0] == '{')
    entries = llvm::expectedToOptional(llvm::json::parse({data, size}));
  fuzz::compileModel(entries ? makeArchive(*entries->getAsObject()) : std::string(data, size));
  return 0;
}
