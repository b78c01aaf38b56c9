// Nothing that is pickled is ever opened: the sample inputs are passed over, and weights refused.
#include "compiler/import/torch/Archive.h"

#include "compiler/dialect/Limits.h"
#include "compiler/dialect/ShapeRules.h"

#include "llvm/Support/CRC.h"

#include <map>
#include <zip.h>

namespace tenon::torch {
namespace {

constexpr StringRef saveAgain = "load it with torch.export.load(), and save it again with PyTorch "
                                "2.9 or later";

/// The entries under the one folder that an archive has at its top.
class Zip {
public:
  static llvm::Expected<Zip> open(const std::shared_ptr<llvm::MemoryBuffer> &file) {
    StringRef bytes = file->getBuffer();
    zip_error_t error;
    zip_error_init(&error);
    Zip zip;
    zip_source_t *source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
    zip.handle.reset(source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr);
    std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    if (!zip.handle) {
      zip_source_free(source);
      return makeError("the archive is damaged or cut short: {0}", cause);
    }
    zip.file = file;
    zip.source = source;
    zip.room = getMaxUnpackedBytes(int64_t(bytes.size()));
    for (int64_t index : llvm::seq<int64_t>(zip_get_num_entries(zip.handle.get(), 0)))
      if (const char *name = zip_get_name(zip.handle.get(), index, ZIP_FL_ENC_RAW))
        zip.entries.emplace(name, index);
    for (StringRef name : llvm::make_first_range(zip.entries))
      if (name.consume_back("archive_format") && (name.empty() || name.ends_with("/")))
        zip.top = name;
    return zip;
  }

  bool has(const Twine &name) const { return entries.contains((top + name).str()); }

  SmallVector<StringRef> list(StringRef folder, StringRef ending) const {
    SmallVector<StringRef> stems;
    for (StringRef name : llvm::make_first_range(entries))
      if (name.consume_front(top) && name.consume_front(folder) && name.consume_back(ending))
        stems.push_back(name);
    return stems;
  }

  /// An entry's bytes, whose checksum is right.
  llvm::Expected<HostTensor> read(const Twine &name) {
    auto entry = entries.find((top + name).str());
    zip_stat_t status;
    if (entry == entries.end() || zip_stat_index(handle.get(), entry->second, 0, &status) != 0)
      return makeError("the archive is damaged: it has no \"{0}\"", name.str());
    if (llvm::Error error = claim(status.size))
      return error;
    std::unique_ptr<zip_file_t, int (*)(zip_file_t *)> stream(
        zip_fopen_index(handle.get(), entry->second, 0), zip_fclose);
    auto size = int64_t(status.size);
    // PyTorch compresses nothing, so its weights stay where they are. Reading a byte shows where.
    char byte = 0;
    if (stream && status.comp_method == ZIP_CM_STORE && zip_fread(stream.get(), &byte, 1) == 1) {
      StringRef stored = file->getBuffer().substr(zip_source_tell(source) - 1, size);
      if (std::ssize(stored) != size ||
          llvm::crc32(llvm::arrayRefFromStringRef(stored)) != status.crc)
        return makeError("the archive is damaged: \"{0}\" has the wrong checksum", name.str());
      return HostTensor(ElementType::U8, size, stored.data(), file);
    }
    // Only a read past the end compares the checksum.
    if (HostTensor bytes(ElementType::U8, size);
        stream && zip_fread(stream.get(), bytes.getMutableData(), size) == size &&
        zip_fread(stream.get(), &byte, 1) == 0)
      return bytes;
    return makeError("the archive is damaged: \"{0}\" cannot be read: {1}", name.str(),
                     stream ? zip_file_strerror(stream.get()) : zip_strerror(handle.get()));
  }

  llvm::Expected<std::string> readText(const Twine &name) {
    llvm::Expected<HostTensor> bytes = read(name);
    if (!bytes)
      return bytes.takeError();
    return std::string(bytes->getBytes().begin(), bytes->getBytes().end());
  }

  llvm::Error claim(uint64_t bytes) {
    if (bytes > uint64_t(room))
      return makeError("the archive unpacks to more than 16 times its size, which is the limit");
    room -= int64_t(bytes);
    return llvm::Error::success();
  }

private:
  std::shared_ptr<llvm::MemoryBuffer> file;
  zip_source_t *source = nullptr;
  std::unique_ptr<zip_t, void (*)(zip_t *)> handle{nullptr, zip_discard};
  std::map<std::string, int64_t> entries;
  std::string top;
  int64_t room = 0;
};

llvm::Error checkVersion(Zip &zip) {
  if (zip.has("serialized_exported_program.json"))
    return makeError("this archive is from PyTorch 2.7 or earlier, and has pickled weights; {0}",
                     saveAgain);
  llvm::Expected<std::string> version = zip.readText("archive_version");
  if (!version)
    return version.takeError();
  if (StringRef number = StringRef(*version).trim(); number != "0")
    return makeError("the archive has version {0}, and this Tenon reads version 0; upgrade Tenon",
                     number.take_front(20));
  if (zip.has("byteorder") && llvm::expectedToOptional(zip.readText("byteorder")) != "little")
    return makeError("the archive was not written on a little-endian machine; {0}", saveAgain);
  return llvm::Error::success();
}

llvm::Expected<StringRef> chooseModel(const Zip &zip, StringRef wanted) {
  SmallVector<StringRef> models = zip.list("models/", ".json");
  if (models.empty())
    return makeError("this package has no exported program{0}; write one with torch.export.save()",
                     zip.list("data/aotinductor/", "").empty() ? "" : ", only AOTInductor's code");
  if (wanted.empty() && models.size() == 1)
    return models[0];
  if (llvm::is_contained(models, wanted))
    return wanted;
  return makeError("the package has the programs {0}; choose one with --signature",
                   llvm::join(models, ", "));
}

/// The elements that a view shows of a storage, in row-major order.
llvm::Expected<HostTensor> extract(Zip &zip, const HostTensor &storage, ElementType type,
                                   ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                                   int64_t offset) {
  std::optional<int64_t> size = countBytes(type, shape);
  if (!size || strides.size() != shape.size() || std::ssize(shape) > maxInternalRank)
    return makeError("its shape is impossible");
  if (*size == 0)
    return HostTensor(type, shape);
  int64_t width = getByteSize(type), count = storage.getElementCount() / width, last = offset;
  bool isDense = true;
  for (int64_t expected = 1; auto [extent, stride] : llvm::reverse(llvm::zip(shape, strides))) {
    if (last < 0 || stride < 0 || (extent > 1 && stride > (count - last) / (extent - 1)))
      return makeError("it lies outside its storage");
    last += (extent - 1) * stride;
    isDense &= extent == 1 || stride == expected;
    expected *= extent;
  }
  if (last < 0 || last >= count)
    return makeError("it lies outside its storage");
  const char *first = storage.getData() + offset * width;
  if (isDense && type != ElementType::Bool)
    return HostTensor(type, shape, first, std::make_shared<HostTensor>(storage));
  if (llvm::Error error = zip.claim(*size))
    return error;
  HostTensor dense(type, shape);
  SmallVector<int64_t> index(shape.size(), 0);
  for (int64_t position = 0, source = 0; position < *size; position += width) {
    std::copy_n(first + source * width, width, dense.getMutableData() + position);
    if (type == ElementType::Bool)
      dense.getMutableData()[position] = char(first[source] != 0);
    for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
      source += strides[axis];
      if (++index[axis] < shape[axis])
        break;
      source -= std::exchange(index[axis], 0) * strides[axis];
    }
  }
  return dense;
}

std::optional<SmallVector<int64_t>> getNumbers(ArrayRef<Formula> formulas) {
  if (llvm::any_of(formulas, [](const Formula &formula) { return !formula.text.empty(); }))
    return std::nullopt;
  return llvm::map_to_vector(formulas, [](const Formula &formula) { return formula.number; });
}

class TensorReader {
public:
  TensorReader(Zip &zip, Archive &archive) : zip(zip), archive(archive) {}

  llvm::Error readTable(StringRef folder, const Twine &table) {
    if (!zip.has(folder + table))
      return llvm::Error::success();
    llvm::Expected<std::string> text = zip.readText(folder + table);
    if (!text)
      return text.takeError();
    llvm::StringMap<Payload> listed;
    if (llvm::Error error = parsePayloads(*text, archive.program).moveInto(listed))
      return error;
    for (auto &[name, payload] : listed)
      payloads.try_emplace(name, (folder + payload.path).str(), payload);
    return llvm::Error::success();
  }

  llvm::Error read(StringRef name) {
    auto found = payloads.find(name);
    if (found == payloads.end())
      return makeError("the archive does not have it");
    auto &[path, payload] = found->second;
    if (payload.isPickled)
      return makeError("it is pickled, as subclasses of Tensor are, and Tenon opens no pickle; "
                       "export plain tensors");
    const Declaration &declared = payload.declaration;
    if (llvm::Error error = declared.check())
      return error;
    auto shape = getNumbers(declared.sizes), strides = getNumbers(declared.strides);
    if (!shape || !strides || !declared.offset.text.empty())
      return makeError("its shape is symbolic");

    // Tied tensors are the same view of one storage.
    SmallVector<int64_t> view{int64_t(*declared.type), declared.offset.number};
    view.append(*shape);
    view.append(*strides);
    auto [tied, isNew] = views.try_emplace({path, view}, name);
    if (!isNew && countElements(*shape) > 0) {
      StoredTensor first = archive.tensors.lookup(tied->second);
      archive.tensors.try_emplace(name, first);
      return llvm::Error::success();
    }
    auto [storage, isUnread] = storages.try_emplace(path);
    if (isUnread)
      if (llvm::Error error = zip.read(path).moveInto(storage->second))
        return error;
    StoredTensor stored{{}, name, declared.requiresGradient};
    if (llvm::Error error =
            extract(zip, storage->second, *declared.type, *shape, *strides, declared.offset.number)
                .moveInto(stored.tensor))
      return error;
    archive.tensors.try_emplace(name, stored);
    return llvm::Error::success();
  }

private:
  Zip &zip;
  Archive &archive;
  llvm::StringMap<std::pair<std::string, Payload>> payloads;
  llvm::StringMap<HostTensor> storages;
  std::map<std::pair<std::string, SmallVector<int64_t>>, StringRef> views;
};

} // namespace

bool Archive::is(StringRef bytes) {
  // The names are listed at the end. One that has been cut short still starts as it should.
  StringRef start = bytes.take_front(1024), end = bytes.take_back(1 << 20);
  return bytes.starts_with("PK\3\4") &&
         (end.contains("archive_format") || end.contains("serialized_exported_program.json") ||
          start.contains("/data/weights/") || start.contains("/data/constants/"));
}

llvm::Expected<Archive> Archive::read(const std::shared_ptr<llvm::MemoryBuffer> &file,
                                      StringRef model) {
  llvm::Expected<Zip> zip = Zip::open(file);
  if (!zip)
    return zip.takeError();
  if (llvm::Error error = checkVersion(*zip))
    return error;
  if (llvm::Error error = chooseModel(*zip, model).moveInto(model))
    return error;
  if (zip->has("data/weights/" + model + ".pt"))
    return makeError("this archive is from PyTorch 2.8, and has pickled weights; {0}", saveAgain);
  llvm::Expected<std::string> text = zip->readText("models/" + model + ".json");
  if (!text)
    return text.takeError();
  Archive archive;
  if (llvm::Error error = parseProgram(*text).moveInto(archive.program))
    return error;

  TensorReader reader(*zip, archive);
  if (llvm::Error error = reader.readTable("data/weights/", model + "_weights_config.json"))
    return error;
  if (llvm::Error error = reader.readTable("data/constants/", model + "_constants_config.json"))
    return error;
  for (const Port &input : archive.program.inputs)
    if (input.isStored())
      if (llvm::Error error = reader.read(input.target))
        return makeError("tensor \"{0}\": {1}", input.target, llvm::toString(std::move(error)));
  return archive;
}

} // namespace tenon::torch
