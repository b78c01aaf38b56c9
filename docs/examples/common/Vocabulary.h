// Turns tokens into text, by a byte-level vocabulary in Hugging Face's tokenizer.json.
#pragma once

#include <nlohmann/json.hpp>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <array>
#include <fstream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

using Json = nlohmann::json;
using Token = int64_t;
using Tokens = std::vector<Token>;

/// Gives `Result(contents)`, and names the file if anything is wrong with it.
template <typename Result>
Result loadJson(const std::string &path) {
  std::ifstream file(path);
  if (!file)
    throw std::runtime_error(path + ": cannot open this file");
  try {
    return Result(Json::parse(file));
  } catch (const std::exception &error) {
    throw std::runtime_error(path + ": " + error.what());
  }
}

inline void checkIcu(UErrorCode status) {
  if (U_FAILURE(status))
    throw std::runtime_error(u_errorName(status));
}

class Vocabulary {
public:
  explicit Vocabulary(const Json &file) {
    if (!file.at("decoder").is_object() || file.at("decoder").at("type") != "ByteLevel")
      throw std::runtime_error("only byte-level tokenizers are supported");
    // The file spells each byte as a visible character: itself, or else the next from U+0100 on.
    for (int byte = 0, spare = 256; byte < 256; ++byte) {
      bool isVisible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      bytesOfLetters[isVisible ? byte : spare++] = char(byte);
    }
    for (const auto &[spelling, token] : file.at("model").at("vocab").items())
      texts[token] = readSpelling(spelling);
    for (const Json &added : file.at("added_tokens")) {
      texts[added.at("id")] = added.at("special") ? "" : added.at("content");
      markers[added.at("content")] = added.at("id");
    }
  }

  /// The bytes of a token, which need not be whole characters. A special token has none, nor has
  /// a row with which a model pads its vocabulary.
  std::string getBytes(Token token) const { return texts.contains(token) ? texts.at(token) : ""; }

  /// An added token, such as <|endoftext|>.
  Token getMarker(const std::string &name) const {
    if (!markers.contains(name))
      throw std::runtime_error("the tokenizer has no token " + name);
    return markers.at(name);
  }

protected:
  std::string readSpelling(const std::string &spelling) const {
    icu::UnicodeString letters = icu::UnicodeString::fromUTF8(spelling);
    std::string bytes;
    for (int32_t index = 0; index < letters.length(); ++index) {
      if (letters[index] >= bytesOfLetters.size())
        return spelling;
      bytes += bytesOfLetters[letters[index]];
    }
    return bytes;
  }

private:
  std::array<char, 256 + 68> bytesOfLetters = {};
  std::unordered_map<Token, std::string> texts;
  std::unordered_map<std::string, Token> markers;
};

/// Holds back the start of a character until a later token completes it. Bytes that are no part of
/// any character become U+FFFD.
class CharacterStream {
public:
  CharacterStream() {
    UErrorCode status = U_ZERO_ERROR;
    converter.adoptInstead(ucnv_open("UTF-8", &status));
    checkIcu(status);
  }

  std::string add(const std::string &bytes, bool isLast = false) {
    std::u16string units(bytes.size() + 4, 0);
    char16_t *end = units.data();
    const char *source = bytes.data();
    UErrorCode status = U_ZERO_ERROR;
    ucnv_toUnicode(converter.getAlias(), &end, end + units.size(), &source, source + bytes.size(),
                   nullptr, isLast, &status);
    checkIcu(status);
    std::string text;
    return icu::UnicodeString(units.data(), int32_t(end - units.data())).toUTF8String(text);
  }

private:
  icu::LocalUConverterPointer converter;
};
