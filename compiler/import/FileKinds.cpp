// The kinds of file that are mistaken for models and tensors, and how each is recognized.
#include "compiler/import/FileKinds.h"

#include "compiler/dialect/ShapeRules.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

/// What can be asked of a file without reading all of it.
struct Evidence {
  StringRef bytes, name;

  template <typename... Texts>
  bool startsWith(Texts... signatures) const {
    return (bytes.starts_with(signatures) || ...);
  }
  bool hasAt(size_t offset, StringRef signature) const {
    return bytes.substr(offset).starts_with(signature);
  }
  StringRef getStart() const {
    StringRef start = bytes.take_front(1024);
    start.consume_front("\xef\xbb\xbf");
    return start.ltrim();
  }
  bool isText() const {
    return llvm::none_of(getStart(), [](uint8_t c) { return c < ' ' && !llvm::isSpace(char(c)); });
  }
  /// The names of the entries are listed at the end.
  bool isZipWith(StringRef entry) const {
    return startsWith("PK\3\4") && bytes.take_back(1 << 20).contains(entry);
  }
  bool isSafetensors() const {
    return hasAt(8, "{\"") && llvm::support::endian::read64le(bytes.data()) < bytes.size();
  }
  /// The tag that follows the numbers of field 1, with which ONNX's models and tensors both start.
  char getSecondTag() const {
    StringRef rest = bytes;
    while (rest.consume_front("\x08"))
      rest = rest.drop_while([](uint8_t c) { return c >= 0x80; }).substr(1);
    return rest.empty() ? '\0' : rest.front();
  }
};

constexpr StringRef convertTensorFlow = "convert it to TFLite, or to ONNX with tf2onnx";
constexpr StringRef loadAndExport =
    "it has weights but no graph, so load it into its model and export that";
constexpr StringRef giveAsInput = "give the model first, and tensors with --input";
constexpr StringRef saveArray = "save the tensor as a .npy file, with numpy.save()";
constexpr StringRef plainText = "plain text";
/// In place of a cure: this kind is right for the role.
constexpr StringRef isRight = "";

struct FileKind {
  StringRef name;
  bool (*matches)(const Evidence &file);
  /// The way forward if it was given as a model, and as a tensor.
  StringRef asModel, asTensor = saveArray;
};

/// From the surest signatures to the weakest.
constexpr FileKind kinds[] = {
    {"a TFLite model", [](auto &file) { return file.hasAt(4, "TFL3"); }, isRight, giveAsInput},
    {"a Tenon graph", [](auto &file) { return file.hasAt(8, "TNGR"); }, isRight, giveAsInput},
    {"a training checkpoint", [](auto &file) { return file.hasAt(8, "TNCK"); },
     "give the model that was trained, and this file with --checkpoint"},
    {"compiled code", [](auto &file) { return file.startsWith("\177ELF", "!<arch>\n"); },
     "run, check, bench and inspect also take a NAME.so, but no other compiled file"},
    {"a NumPy array", [](auto &file) { return file.startsWith("\x93NUMPY"); }, giveAsInput,
     isRight},
    {"an exported PyTorch program", [](auto &file) { return file.isZipWith("/archive_format"); },
     isRight, giveAsInput},
    {"a pickled PyTorch file",
     [](auto &file) { return file.isZipWith("/data.pkl") || file.startsWith("\x80\x02\x8a\x0a"); },
     "load it in PyTorch, and write a .pt2 with torch.export.export() and torch.export.save()"},
    {"a NumPy .npz archive", [](auto &file) { return file.isZipWith(".npy"); }, loadAndExport,
     "unzip it, and give the .npy files in it"},
    {"an archive or a compressed file",
     [](auto &file) {
       return file.startsWith("PK\3\4", "\x1f\x8b") || (file.hasAt(257, "ustar") && !file.isText());
     },
     "unpack it first", "unpack it first"},
    {"a safetensors file", [](auto &file) { return file.isSafetensors(); },
     "it has weights but no graph, so export its model, and give this file with --checkpoint"},
    {"a GGUF file", [](auto &file) { return file.startsWith("GGUF"); }, loadAndExport},
    {"an HDF5 file, as Keras saves", [](auto &file) { return file.startsWith("\x89HDF"); },
     convertTensorFlow},
    {"an image or a sound",
     [](auto &file) { return file.startsWith("\x89PNG", "\xff\xd8\xff", "RIFF"); }, giveAsInput,
     "decode and scale it as the model expects, and save that with numpy.save()"},
    // A comment is not JSON, but the reader of graphs says so best.
    {"JSON text",
     [](auto &file) { return file.isText() && file.getStart().find_first_of("{[/") == 0; },
     isRight},
    {plainText, [](auto &file) { return file.isText(); },
     "Tenon reads ONNX and TFLite in their binary forms, .pt2 archives, and its own graphs"},
    // Protocol buffers have no signature.
    {"a TensorFlow SavedModel", [](auto &file) { return file.name == "saved_model.pb"; },
     convertTensorFlow},
    {"the external data of a model",
     [](auto &file) {
       return file.name.ends_with(".onnx.data") || file.name.ends_with(".onnx_data");
     },
     "give the .onnx file beside it"},
    {"an ONNX tensor", [](auto &file) { return file.getSecondTag() == '\x10'; }, giveAsInput,
     isRight},
    {"an ONNX model",
     [](auto &file) {
       return file.startsWith("\x08") && StringRef("\x12\x3a").contains(file.getSecondTag());
     },
     isRight, giveAsInput},
};

StringRef getName(FileRole role) {
  constexpr StringRef names[] = {"model", "tensor", "checkpoint"};
  return names[size_t(role)];
}

std::string explainFolder(StringRef folder, FileRole role) {
  if (role != FileRole::Model)
    return "this is a folder; name a file in it";
  if (fs::exists(folder + "/saved_model.pb"))
    return ("this folder is a TensorFlow SavedModel; " + convertTensorFlow).str();
  std::vector<std::string> models;
  std::error_code code;
  for (fs::directory_iterator entry(folder, code), end; !code && entry != end;
       entry.increment(code))
    if (llvm::is_contained({".onnx", ".tflite", ".pt2", ".tenon"}, path::extension(entry->path())))
      models.push_back(entry->path());
  return models.empty()
             ? "this is a folder, and has no .onnx, .tflite, .pt2 or .tenon file"
             : "this is a folder; name a model in it, such as " + *llvm::min_element(models);
}

} // namespace

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> openFile(StringRef path, FileRole role) {
  if (fs::is_directory(path))
    return makeError("{0}: {1}", path, explainFolder(path, role));
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    return makeError("{0}: cannot read the {1}: {2}", path, getName(role),
                     fs::is_symlink_file(path) && !fs::exists(path)
                         ? "it is a link to a file that does not exist"
                         : file.getError().message());
  return std::move(*file);
}

std::optional<std::string> explainStandIn(StringRef contents) {
  StringRef start = Evidence{contents}.getStart();
  if (start.starts_with("version https://git-lfs"))
    return "this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`";
  if (start.starts_with("/annex/objects/"))
    return "this is a git-annex pointer, not the file itself; fetch that with `git annex get`";
  if (start.starts_with_insensitive("<!doctype html") || start.starts_with_insensitive("<html") ||
      (start.starts_with("<?xml") && start.contains("<Error>")))
    return "this is a web page, not the file itself; download that by its raw or direct link";
  return std::nullopt;
}

std::optional<std::string> explainWrongKind(llvm::MemoryBufferRef file, FileRole role) {
  Evidence evidence{file.getBuffer(), path::filename(file.getBufferIdentifier())};
  if (evidence.bytes.ltrim().empty())
    return "this file is empty";
  if (std::optional<std::string> standIn = explainStandIn(evidence.bytes))
    return standIn;
  const FileKind *kind =
      llvm::find_if(kinds, [&](const FileKind &candidate) { return candidate.matches(evidence); });
  if (kind == std::end(kinds))
    return std::nullopt;
  StringRef cure = role == FileRole::Model ? kind->asModel
                   : role == FileRole::Tensor
                       ? kind->asTensor
                       : "--checkpoint takes safetensors, or what Tenon's training library saves";
  if (cure.empty())
    return std::nullopt;
  // Its first words tell most, such as "404: Not Found".
  StringRef words = evidence.getStart().take_front(40).take_while(llvm::isPrint);
  std::string quote =
      kind->name == plainText && !words.empty() ? (" (\"" + words + "\")").str() : "";
  return ("this is " + kind->name + quote + ", not a " + getName(role) + "; " + cure).str();
}

} // namespace tenon
