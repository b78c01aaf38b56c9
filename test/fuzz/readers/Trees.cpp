// Changes to trees that mostly keep them well formed: what is under a key suits that key elsewhere.
#include "test/fuzz/readers/Trees.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon::fuzz {
namespace {

using llvm::StringRef;
namespace json = llvm::json;

/// A value, and the key that it or the list around it is under.
struct Place {
  json::Value *value;
  StringRef key;
};
using Places = std::vector<Place>;

void listPlaces(json::Value &value, StringRef key, Places &places, Dice &dice) {
  places.push_back({&value, key});
  if (json::Object *object = value.getAsObject())
    for (auto &[name, member] : *object)
      listPlaces(member, name, places, dice);
  // The elements of a weight would otherwise get nearly all the attention.
  if (json::Array *list = value.getAsArray())
    for (json::Value &element : *list)
      if (!element.getAsNumber() || dice.below(list->size()) < 6)
        listPlaces(element, key, places, dice);
}

/// Puts in a copy of a part that has the same key and kind.
void graft(Place target, const Places &donors, Dice &dice) {
  Places matches;
  std::ranges::copy_if(donors, std::back_inserter(matches), [&](Place place) {
    return place.key == target.key && place.value->kind() == target.value->kind();
  });
  if (matches.empty())
    return;
  json::Value part = *matches[dice.below(matches.size())].value;
  json::Object *object = target.value->getAsObject();
  json::Array *list = target.value->getAsArray();
  if (object && dice.oneIn(2)) {
    for (auto &[key, member] : *part.getAsObject())
      if (dice.oneIn(2))
        (*object)[key.str()] = member;
  } else if (list && dice.oneIn(2)) {
    llvm::copy(*part.getAsArray(), std::back_inserter(*list));
  } else {
    *target.value = std::move(part);
  }
}

void changeList(json::Array &list, Dice &dice) {
  int position = dice.below(list.size());
  if (list.empty())
    list.push_back(dice.changeInteger(1));
  else if (dice.oneIn(8))
    list.clear();
  else if (dice.oneIn(2))
    list.erase(list.begin() + position);
  else
    list.insert(list.begin() + dice.below(list.size() + 1), json::Value(list[position]));
}

std::string toText(StringRef bytes) {
  return json::isUTF8(bytes) ? bytes.str() : json::fixUTF8(bytes);
}

json::Value changeScalar(const json::Value &value, Dice &dice) {
  if (std::optional<bool> flag = value.getAsBoolean())
    return !*flag;
  if (std::optional<StringRef> text = value.getAsString())
    return toText(dice.changeText(*text));
  // A whole number may be the value of a float, but mostly is not.
  if (std::optional<int64_t> integer = value.getAsInteger(); integer && !dice.oneIn(16))
    return dice.changeInteger(*integer);
  double number = dice.changeFloat(value.getAsNumber().value_or(1));
  return number == 0x1p63 ? 0x1p64 : number; // LLVM would take the former for an int64_t
}

void change(json::Value &tree, Dice &dice) {
  Places places;
  listPlaces(tree, "", places, dice);
  Place place = places[dice.below(places.size())];
  if (place.value->getAsObject() || dice.oneIn(place.value->getAsString() ? 2 : 8))
    return graft(place, places, dice);
  if (json::Array *list = place.value->getAsArray())
    return changeList(*list, dice);
  // Extents and types must often change together for a model to get past its first checks.
  json::Value before = *place.value, after = changeScalar(before, dice);
  bool changesAll = dice.oneIn(3);
  for (Place other : places)
    if (other.value == place.value ||
        (changesAll && other.key == place.key && *other.value == before))
      *other.value = after;
}

json::Value decodeTable(const uint8_t *data, const flatbuffers::StructDef &definition);

/// FlatBuffers' own printer would follow fields that its verifier skips.
json::Value decodeValue(const uint8_t *data, const flatbuffers::Type &type) {
  using namespace flatbuffers;
  auto scalarType = reflection::BaseType(type.base_type);
  if (IsBool(type.base_type))
    return *data != 0;
  if (IsInteger(type.base_type))
    return GetAnyValueI(scalarType, data);
  if (IsFloat(type.base_type))
    return GetAnyValueF(scalarType, data);
  if (!IsStruct(type))
    data += ReadScalar<uoffset_t>(data);
  if (type.base_type == BASE_TYPE_STRUCT)
    return decodeTable(data, *type.struct_def);
  if (IsString(type))
    return toText(reinterpret_cast<const String *>(data)->str());
  json::Array list;
  for (uoffset_t index : llvm::seq(ReadScalar<uoffset_t>(data)))
    list.push_back(decodeValue(data + sizeof(uoffset_t) + index * InlineSize(type.VectorType()),
                               type.VectorType()));
  return list;
}

/// A scalar that is left out is there with its default, so that it can change.
json::Value decodeTable(const uint8_t *data, const flatbuffers::StructDef &definition) {
  using namespace flatbuffers;
  json::Object object;
  for (const FieldDef *field : definition.fields.vec) {
    Type type = field->value.type;
    voffset_t offset = field->value.offset;
    if (field->deprecated || type.base_type == BASE_TYPE_UTYPE)
      continue;
    const auto *table = reinterpret_cast<const Table *>(data);
    const uint8_t *place = definition.fixed ? data + offset : table->GetAddressOf(offset);
    if (place && IsUnion(type)) {
      auto tag = table->GetField<uint8_t>(offset - sizeof(voffset_t), 0);
      const EnumVal *member = tag ? type.enum_def->ReverseLookup(tag) : nullptr;
      if (!member)
        continue;
      object[field->name + "_type"] = tag;
      type = member->union_type;
    }
    if (place)
      object[field->name] = decodeValue(place, type);
    else if (IsBool(type.base_type))
      object[field->name] = field->value.constant != "0";
    else if (IsScalar(type.base_type))
      object[field->name] = std::stod(field->value.constant);
  }
  return object;
}

/// Where the data after a FlatBuffer with a size prefix starts.
size_t findData(StringRef file) {
  return llvm::alignTo(4 + size_t(llvm::support::endian::read32le(file.data())), 64);
}

} // namespace

std::string TreeFormat::mutate(StringRef file, StringRef donor, unsigned seed) {
  Dice dice(seed);
  std::optional<json::Value> tree = dice.oneIn(8) ? std::nullopt : decode(file);
  if (!tree)
    return dice.changeText(file);
  if (std::optional<json::Value> other = donor.empty() ? std::nullopt : decode(donor)) {
    Places places, donors;
    listPlaces(*tree, "", places, dice);
    listPlaces(*other, "", donors, dice);
    graft(places[dice.below(places.size())], donors, dice);
  } else {
    change(*tree, dice);
  }
  std::optional<std::string> mutant = encode(*tree, file);
  return mutant ? *mutant : dice.changeText(file);
}

std::optional<json::Value> TreeFormat::decode(StringRef file) {
  // LLVM's parser recurses without a limit.
  if (file.count('[') + file.count('{') > 1000)
    return std::nullopt;
  return llvm::expectedToOptional(json::parse(file));
}

std::optional<std::string> TreeFormat::encode(json::Value &tree, StringRef) {
  return llvm::formatv("{0}", tree).str();
}

FlatFormat::FlatFormat(StringRef schemaName, bool hasSizePrefix, Verify verify)
    : schema(readResource(schemaName)), hasSizePrefix(hasSizePrefix), verify(verify) {
  makeParser();
}

void FlatFormat::makeParser() {
  flatbuffers::IDLOptions options;
  options.size_prefixed = hasSizePrefix;
  parser = std::make_unique<flatbuffers::Parser>(options);
  expect(parser->Parse(schema.c_str()), "the schema can be read");
}

std::optional<json::Value> FlatFormat::decode(StringRef file) {
  flatbuffers::Verifier verifier(file.bytes_begin(), file.size());
  if (file.size() < 12 || !verify(verifier))
    return std::nullopt;
  return decodeValue(file.bytes_begin() + (hasSizePrefix ? sizeof(flatbuffers::uoffset_t) : 0),
                     flatbuffers::Type(flatbuffers::BASE_TYPE_STRUCT, parser->root_struct_def_));
}

std::optional<std::string> FlatFormat::encode(json::Value &tree, StringRef original) {
  if (!parser->ParseJson(TreeFormat::encode(tree, original)->c_str())) {
    makeParser(); // one that has failed keeps a part of the tree
    return std::nullopt;
  }
  std::string file(reinterpret_cast<const char *>(parser->builder_.GetBufferPointer()),
                   parser->builder_.GetSize());
  if (hasSizePrefix) {
    file.resize(findData(file));
    file += original.substr(findData(original));
  }
  return file;
}

} // namespace tenon::fuzz

using namespace tenon::fuzz;

size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t maxSize, unsigned seed) {
  return LLVMFuzzerCustomCrossOver(data, size, "", 0, data, maxSize, seed);
}

size_t LLVMFuzzerCustomCrossOver(const char *data, size_t size, const char *other, size_t otherSize,
                                 char *out, size_t maxSize, unsigned seed) {
  return deliver(getFormat({data, size}).mutate({data, size}, {other, otherSize}, seed), out,
                 maxSize);
}
