// The texts are those of torch.fx.Node.format_node() and of printing an ExportGraphSignature.
#include "compiler/import/onnx/TorchMetadata.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace tenon::onnx {
namespace {

template <typename Message>
StringRef findProperty(const Message &message, StringRef key) {
  for (const StringStringEntryProto &entry : message.metadata_props())
    if (entry.key() == key)
      return entry.value();
  return "";
}

StringRef between(StringRef text, StringRef before, StringRef after) {
  return text.split(before).second.split(after).first;
}

/// The items between commas, up to the bracket that closes the list.
SmallVector<StringRef> splitItems(StringRef text) {
  SmallVector<StringRef> items;
  size_t start = 0;
  int64_t depth = 0;
  for (size_t position = 0; position < text.size() && depth >= 0; ++position) {
    char next = text[position];
    depth += int(StringRef("([{").contains(next)) - int(StringRef(")]}").contains(next));
    if (depth < 0 || (depth == 0 && next == ','))
      items.push_back(text.slice(std::exchange(start, position + 1), position).trim());
  }
  return items;
}

} // namespace

// %y : [num_users=1] = call_function[target=torch.ops.aten.add.Tensor](args = (%x, 1), kwargs = {})
std::optional<TorchCall> TorchCall::of(const NodeProto &node) {
  StringRef text = findProperty(node, "pkg.torch.onnx.fx_node");
  if (!text.consume_front("%"))
    return std::nullopt;
  TorchCall call{text, text.split(' ').first,
                 between(between(text, "[target=", "]"), "aten.", ".")};
  StringRef rest = text.split("](args = (").second;
  call.arguments = splitItems(rest);
  call.keywords = splitItems(rest.rsplit(", kwargs = {").second);
  llvm::SetVector<StringRef> operands;
  while (!(rest = rest.split('%').second).empty())
    operands.insert(rest.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; }));
  call.operands = SmallVector<StringRef>(operands.getArrayRef());
  call.stackTrace = findProperty(node, "pkg.torch.onnx.stack_trace");
  return call;
}

StringRef TorchCall::getArgument(size_t position, StringRef keyword) const {
  for (StringRef item : keywords)
    if (auto [key, value] = item.split(": "); key == keyword)
      return value;
  return position < arguments.size() ? arguments[position] : "";
}

StringRef getStem(StringRef name) { return name.rtrim("0123456789").rtrim('_'); }

// b_bn_running_mean: BUFFER target='bn.running_mean' persistent=True
TorchSignature::TorchSignature(const GraphProto &graph) {
  for (StringRef line :
       llvm::split(findProperty(graph, "pkg.torch.export.ExportedProgram.graph_signature"), '\n')) {
    auto [name, rest] = line.split(": ");
    StringRef kind = rest.split(' ').first, target = between(rest, "target='", "'");
    if (kind == "USER_OUTPUT")
      outputs.push_back(name);
    else if (target.empty())
      continue;
    else if (kind == "BUFFER_MUTATION")
      mutated.push_back(target);
    else if (llvm::is_contained({"PARAMETER", "BUFFER", "CONSTANT_TENSOR"}, kind))
      stored[name] = {target, kind == "PARAMETER",
                      kind == "PARAMETER" || rest.ends_with("persistent=True")};
  }
}

StringRef getOriginalName(const ValueInfoProto &value) {
  return findProperty(value, "pkg.torch.onnx.original_node_name");
}

// ['fc.weight', 'val_3']
SmallVector<StringRef> getFoldedSources(const ValueInfoProto &value) {
  SmallVector<StringRef> names;
  StringRef text = findProperty(value, "pkg.onnxscript.optimizer.folded_from");
  while (!(text = text.split('\'').second).empty())
    std::tie(names.emplace_back(), text) = text.split('\'');
  return names;
}

} // namespace tenon::onnx
