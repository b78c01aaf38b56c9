// An entry is a header, the whole key, and the binary. Drivers crash on a binary that is damaged or
// not their own, so the key is compared in full and the binary has a checksum.
#include "runtime/devices/ProgramCache.h"

#include "runtime/core/ReplacementFile.h"
#include "runtime/devices/System.h"

namespace tenon::runtime {
namespace {

/// FNV-1a.
uint64_t hashBytes(std::span<const char> bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (char byte : bytes)
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

struct Header {
  uint64_t keySize, binarySize, checksum;

  static Header of(std::span<const char> key, std::span<const char> binary) {
    return {key.size(), binary.size(), hashBytes(binary)};
  }
};

} // namespace

CacheEntry::CacheEntry(const char *folder, std::span<const char> key) : key(key) {
  if (!folder)
    return;
  Message name;
  name.format("/{0}.program", {static_cast<int64_t>(hashBytes(key) >> 1)});
  if (join(path, {folder, name.text()}))
    path.truncate(0);
}

std::span<const char> CacheEntry::load() {
  if (!isEnabled() || file.open(path.begin()) || file.bytes().size() < sizeof(Header) + key.size())
    return {};
  std::span<const char> binary = file.bytes().subspan(sizeof(Header) + key.size());
  Header header = Header::of(key, binary);
  if (memcmp(file.bytes().data(), &header, sizeof(header)) != 0 ||
      memcmp(file.bytes().data() + sizeof(header), key.data(), key.size()) != 0)
    return {};
  return binary;
}

void CacheEntry::store(std::span<const char> binary) {
  Vector<char> temporary;
  if (!isEnabled() || temporary.resize(ReplacementFile::temporarySize(path.begin())))
    return;
  makeFoldersFor(path.begin());
  ReplacementFile replacement(path.begin(), temporary.begin());
  Header header = Header::of(key, binary);
  replacement.write(&header, sizeof(header));
  replacement.write(key.data(), std::ssize(key));
  replacement.write(binary.data(), std::ssize(binary));
  replacement.commit();
}

} // namespace tenon::runtime
