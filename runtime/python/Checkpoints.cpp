// An entry is the tuple (scope, name, value, optimizer, steps, master, moments). Names are bytes.
#include "runtime/python/Checkpoints.h"

#include "runtime/grad/CheckpointFormat.h"
#include "runtime/python/Arrays.h"

#include <cerrno>
#include <deque>
#include <vector>

namespace tenon::python {
namespace {

using namespace tenon::runtime;

nb::tuple toTuple(const CheckpointEntry &entry) {
  auto copy = [&](std::span<const char> bytes, tenon_dtype dtype) {
    return copyArray(tenon_tensor_view(bytes.data(), dtype, entry.shape.count, entry.shape.values));
  };
  tenon_dtype stateType =
      entry.dtype == TENON_F16 || entry.dtype == TENON_BF16 ? TENON_F32 : entry.dtype;
  nb::list moments;
  for (std::span<const char> moment : std::span(entry.moments, size_t(entry.optimizer)))
    moments.append(copy(moment, stateType));
  return nb::make_tuple(nb::bytes(entry.scope), nb::bytes(entry.name),
                        copy(entry.value, entry.dtype), &optimizerNames[size_t(entry.optimizer)][0],
                        entry.steps,
                        entry.master.empty() ? nb::none() : copy(entry.master, stateType), moments);
}

nb::tuple readCheckpoint(const nb::bytes &bytes) {
  CheckpointFile file({bytes.c_str(), bytes.size()});
  if (file.fault == CheckpointFile::OtherKind)
    raise(PyExc_ValueError, "it is not a Tenon checkpoint");
  if (file.fault == CheckpointFile::Newer)
    raise(PyExc_ValueError, "it has version %u, and this Tenon reads %u; use a newer one",
          file.version, checkpointVersion);
  if (file.fault)
    raise(PyExc_ValueError, "its list of parameters is damaged or cut short");
  Crc32 checksum;
  nb::list parameters, stateDicts;
  // Entries that shared their data could make a small file fill the memory.
  size_t taken = 0;
  for (int32_t index = 0; index < file.count + file.stateDictCount; ++index) {
    StoredParameter stored;
    CheckpointEntry entry;
    if (!file.read(index, stored) || taken > bytes.size())
      raise(PyExc_ValueError, "its list of parameters is damaged");
    if (!file.decode(stored, checksum, entry))
      raise(PyExc_ValueError,
            index < file.count ? "parameter \"%s\" is damaged or cut short"
                               : "it is damaged or cut short, after its parameters",
            stored.name);
    taken += entry.value.size();
    (index < file.count ? parameters : stateDicts).append(toTuple(entry));
  }
  return nb::make_tuple(file.position, parameters, stateDicts);
}

/// Turns tuples into entries, which last as long as both do. Their arrays are NumPy's, and dense.
class Entries {
public:
  void add(const nb::list &tuples) {
    for (nb::handle tuple : tuples) {
      CheckpointEntry &entry = list.emplace_back();
      entry.scope = nb::cast<nb::bytes>(tuple[0]).c_str();
      entry.name = nb::cast<nb::bytes>(tuple[1]).c_str();
      entry.value = borrow(tuple[2], entry.name);
      entry.dtype = views.back().dtype;
      entry.shape = {views.back().shape, views.back().rank};
      entry.steps = nb::cast<int64_t>(tuple[4]);
      if (!tuple[5].is_none())
        entry.master = borrow(tuple[5], entry.name);
      size_t count = std::min(nb::cast<nb::list>(tuple[6]).size(), std::size(entry.moments));
      entry.optimizer = Optimizer(count);
      for (size_t moment = 0; moment < count; ++moment)
        entry.moments[moment] = borrow(tuple[6][moment], entry.name);
    }
  }

  std::vector<CheckpointEntry> list;

private:
  std::span<const char> borrow(const nb::object &array, const char *name) {
    nb::object given = array.attr("dtype");
    tenon_tensor_info info = {};
    while (!getNumpyType(info.dtype).equal(given))
      if (++info.dtype > TENON_COMPLEX128)
        raise(PyExc_TypeError, "\"%s\" has the dtype %S, which Tenon lacks", name, given.ptr());
    info.name = name;
    info.text = "a parameter";
    tenon_tensor &view = views.emplace_back();
    borrowArray(array, info, Access::Read, view);
    return {static_cast<const char *>(view.data), size_t(tenon_tensor_size(&view))};
  }

  std::deque<tenon_tensor> views;
};

/// Gives the bytes if `path` is None.
nb::object writeCheckpoint(const nb::object &path, int64_t position, const nb::list &parameters,
                           const nb::list &stateDicts) {
  Entries entries;
  entries.add(parameters);
  entries.add(stateDicts);
  CheckpointImage image(entries.list, int32_t(stateDicts.size()), position);
  if (!image.isPossible())
    raise(PyExc_ValueError, "the parameters' names exceed a checkpoint's 2 GB");
  if (path.is_none()) {
    nb::object bytes = checked(PyBytes_FromStringAndSize(nullptr, image.size()));
    image.write(PyBytes_AsString(bytes.ptr()), Crc32());
    return bytes;
  }
  const char *name = nb::cast<nb::bytes>(path).c_str();
  std::vector<char> scratch(image.scratchSize(name));
  if (int error = image.save(name, scratch.data(), Crc32())) {
    errno = error;
    checked(PyErr_SetFromErrnoWithFilename(PyExc_OSError, name));
  }
  return nb::none();
}

/// NumPy's own from_dlpack does not know bfloat16.
nb::object copyDlpack(const char *name, nb::handle value) {
  tenon_tensor_info info = {};
  info.name = name;
  info.text = "a parameter";
  info.dtype = TENON_COMPLEX128; // so that a tensor may be complex
  tenon_tensor view = {};
  nb::object owner = borrowArray(value, info, Access::Read, view);
  return copyArray(view);
}

} // namespace

void bindCheckpoints(nb::module_ &module) {
  using namespace nb::literals;
  module.def("read_checkpoint", readCheckpoint, "data"_a);
  module.def("write_checkpoint", writeCheckpoint, "path"_a.none(), "position"_a, "parameters"_a,
             "state_dicts"_a);
  module.def("copy_dlpack", copyDlpack, "name"_a, "value"_a);
}

} // namespace tenon::python
