// An entry is a header, the whole key, and the binary. Drivers crash on a binary that is damaged or
// not their own, so the key is compared in full and the binary has a checksum.
#include "runtime/devices/ProgramCache.h"

#include "runtime/core/ReplacementFile.h"
#include "runtime/devices/System.h"

#include <functional>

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

/// An entry, or what a writer that was killed has left of one. The folder may hold other files too.
bool isEntry(const char *name) {
  size_t digits = strspn(name, "0123456789");
  constexpr size_t length = sizeof(".program") - 1;
  if (digits == 0 || strncmp(name + digits, ".program", length) != 0)
    return false;
  const char *rest = name + digits + length;
  return !*rest ||
         (*rest == '.' && strcmp(rest + 1 + strspn(rest + 1, "0123456789-"), ".tmp") == 0);
}

} // namespace

CacheEntry::CacheEntry(CachePlace place, std::span<const char> key) : place(place), key(key) {
  if (!place.folder)
    return;
  Message name;
  name.format("/{0}.program", {static_cast<int64_t>(hashBytes(key) >> 1)});
  if (join(path, {place.folder, name.text()}))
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
  touchFile(path.begin());
  return binary;
}

void CacheEntry::store(std::span<const char> binary) {
  Vector<char> temporary;
  if (!isEnabled() || std::cmp_greater(sizeof(Header) + key.size() + binary.size(), place.size) ||
      temporary.resize(ReplacementFile::temporarySize(path.begin())))
    return;
  makeFoldersFor(path.begin());
  ReplacementFile replacement(path.begin(), temporary.begin());
  Header header = Header::of(key, binary);
  replacement.write(&header, sizeof(header));
  replacement.write(key.data(), std::ssize(key));
  replacement.write(binary.data(), std::ssize(binary));
  replacement.commit();
  trim();
}

// Other processes may trim at the same time, and keep an entry that they have mapped.
void CacheEntry::trim() const {
  Vector<FolderEntry> entries;
  if (listFiles(place.folder, isEntry, entries))
    return;
  int64_t total = 0;
  for (const FolderEntry &entry : entries)
    total += entry.size;
  std::ranges::make_heap(entries, std::ranges::greater(), &FolderEntry::time);
  Vector<char> other;
  for (; total > place.size && !entries.empty(); entries.truncate(entries.size() - 1)) {
    std::ranges::pop_heap(entries, std::ranges::greater(), &FolderEntry::time);
    const FolderEntry &oldest = entries[entries.size() - 1];
    if (!join(other, {place.folder, "/", oldest.name}) &&
        strcmp(other.begin(), path.begin()) != 0 && removeFile(other.begin()))
      total -= oldest.size;
  }
}

} // namespace tenon::runtime
