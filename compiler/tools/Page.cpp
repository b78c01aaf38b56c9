// Puts a module's JSON into the page, which then draws itself.
#include "compiler/tools/Page.h"

namespace tenon {

/// page/page.html, with the files that it names in place.
constexpr llvm::StringLiteral pageTemplate =
#include "compiler/tools/Page.inc"
    ;

llvm::Error addPage(OutputFiles &files, llvm::StringRef path, const metadata::ModuleT &module,
                    JsonWriter writeBench) {
  std::string data;
  llvm::raw_string_ostream dataStream(data);
  llvm::json::OStream json(dataStream);
  json.object([&] {
    writeDescription(json, module);
    if (writeBench)
      json.attributeObject("bench", [&] { writeBench(json); });
  });
  return files.write(path, [&](llvm::raw_ostream &stream) {
    auto [before, after] = pageTemplate.split("{{data}}");
    stream << before;
    // Without a '<', no name can end the element that holds the JSON.
    llvm::interleave(llvm::split(data, '<'), stream, "\\u003c");
    stream << after;
    return llvm::Error::success();
  });
}

} // namespace tenon
