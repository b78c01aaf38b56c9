// Compiled programs on disk. It only saves time, so no failure here is an error.
#ifndef TENON_RUNTIME_DEVICES_PROGRAMCACHE_H
#define TENON_RUNTIME_DEVICES_PROGRAMCACHE_H

#include "runtime/core/Platform.h"
#include "runtime/devices/Driver.h"

namespace tenon::runtime {

class CacheEntry {
public:
  /// `key` is all that the binary depends on, and must outlive this.
  CacheEntry(CachePlace place, std::span<const char> key);

  bool isEnabled() const { return !path.empty(); }

  /// Empty if the entry is missing, damaged or another key's. It lasts as long as this does.
  std::span<const char> load();
  /// Other processes see the whole entry or none of it. Those that were used longest ago make room
  /// for it, unless it is too large even alone.
  void store(std::span<const char> binary);

private:
  /// Removes other entries until all fit.
  void trim() const;

  CachePlace place;
  std::span<const char> key;
  Vector<char> path;
  MappedFile file;
};

} // namespace tenon::runtime

#endif
