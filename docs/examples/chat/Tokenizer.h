// Turns text into tokens by byte-level byte-pair encoding, as a tokenizer.json describes it. What
// the file asks for and this does not do is an error, since wrong tokens would go unnoticed.
#pragma once

#include "Vocabulary.h"

#include <unicode/normalizer2.h>
#include <unicode/regex.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <memory>
#include <queue>

class Tokenizer : public Vocabulary {
public:
  explicit Tokenizer(const Json &file) : Vocabulary(file) {
    readNormalizer(file.at("normalizer"));
    readSplitter(file.at("pre_tokenizer"));
    readMerges(file.at("model"));
    readAddedWords(file.at("added_tokens"));
  }

  /// Never gives a special token: whoever types <|im_end|> gets the tokens of those characters.
  void encode(const std::string &text, Tokens &tokens) const {
    split(*addedPattern, icu::UnicodeString::fromUTF8(text), [&](const Text &part, bool isAdded) {
      if (isAdded)
        return tokens.push_back(getMarker(toBytes(part)));
      UErrorCode status = U_ZERO_ERROR;
      Text normal = normalizer ? normalizer->normalize(part, status) : part;
      checkIcu(status);
      encodeWords(normal, 0, tokens);
    });
  }

private:
  using Text = icu::UnicodeString;
  using Pattern = std::unique_ptr<icu::RegexPattern>;
  struct Merge {
    size_t rank;
    Token result;
  };

  static void require(bool condition, const Json &part) {
    if (!condition)
      throw std::runtime_error("this tokenizer is not supported: it has " + part.dump());
  }

  static std::string toBytes(const Text &text) {
    std::string bytes;
    return text.toUTF8String(bytes);
  }

  static Pattern compile(const std::string &expression) {
    UErrorCode status = U_ZERO_ERROR;
    Pattern pattern(icu::RegexPattern::compile(Text::fromUTF8(expression), 0, status));
    checkIcu(status);
    return pattern;
  }

  /// Visits the matches, and what lies between them.
  static void split(const icu::RegexPattern &pattern, const Text &text,
                    const std::function<void(const Text &, bool isMatch)> &visit) {
    UErrorCode status = U_ZERO_ERROR;
    std::unique_ptr<icu::RegexMatcher> matcher(pattern.matcher(text, status));
    checkIcu(status);
    matcher->setStackLimit(0, status);
    int32_t done = 0;
    auto advance = [&](int32_t end, bool isMatch) {
      if (end > done)
        visit(text.tempSubStringBetween(done, end), isMatch);
      done = end;
    };
    while (matcher->find(status)) {
      advance(matcher->start(status), false);
      advance(matcher->end(status), true);
    }
    checkIcu(status);
    advance(text.length(), false);
  }

  void readNormalizer(const Json &step) {
    if (step.is_null())
      return;
    require(step.at("type") == "NFC", step);
    UErrorCode status = U_ZERO_ERROR;
    normalizer = icu::Normalizer2::getNFCInstance(status);
    checkIcu(status);
  }

  void readSplitter(const Json &step) {
    if (step.at("type") == "Sequence") {
      for (const Json &inner : step.at("pretokenizers"))
        readSplitter(inner);
    } else if (step.at("type") == "Digits") {
      splitters.push_back(compile(step.at("individual_digits") ? R"(\p{N})" : R"(\p{N}+)"));
    } else if (step.at("type") == "Split") {
      require(step.at("behavior") == "Isolated" && step.at("pattern").contains("Regex"), step);
      splitters.push_back(compile(step.at("pattern").at("Regex")));
    } else {
      require(step.at("type") == "ByteLevel" && !step.at("add_prefix_space"), step);
      // The type stands for GPT-2's pattern.
      if (step.value("use_regex", true))
        splitters.push_back(
            compile(R"('(?:[stmd]|re|ve|ll)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)"));
    }
  }

  void readMerges(const Json &model) {
    require(model.at("type") == "BPE", model.at("type"));
    for (const char *name : {"unk_token", "continuing_subword_prefix", "end_of_word_suffix"})
      if (Json value = model.value(name, Json()); !value.is_null())
        require(value == "", name);
    prefersWholeWords = model.value("ignore_merges", false);
    for (const auto &[spelling, token] : model.at("vocab").items())
      pieces[readSpelling(spelling)] = token;
    auto find = [&](const std::string &spelling) {
      auto found = pieces.find(readSpelling(spelling));
      if (found == pieces.end())
        throw std::runtime_error("a merge needs " + spelling + ", which is not in the vocabulary");
      return found->second;
    };
    size_t rank = 0;
    for (const Json &merge : model.at("merges")) {
      // Older files have "left right", and newer ones a pair.
      std::string both =
          merge.is_string() ? merge.get<std::string>()
                            : merge.at(0).get<std::string>() + ' ' + merge.at(1).get<std::string>();
      size_t space = both.find(' ');
      std::string left = both.substr(0, space), right = both.substr(space + 1);
      merges[join(find(left), find(right))] = {rank++, find(left + right)};
    }
  }

  /// Added tokens that are not special are found before all else, the longest first.
  void readAddedWords(const Json &addedTokens) {
    std::vector<std::string> words;
    for (const Json &added : addedTokens) {
      if (added.at("special"))
        continue;
      require(!added.at("single_word") && !added.at("lstrip") && !added.at("rstrip"), added);
      words.push_back(added.at("content"));
    }
    std::sort(words.rbegin(), words.rend());
    std::string expression = "(?!)";
    for (const std::string &word : words) {
      expression += '|';
      for (unsigned char byte : word) {
        if (std::ispunct(byte))
          expression += '\\';
        expression += char(byte);
      }
    }
    addedPattern = compile(expression);
  }

  static uint64_t join(Token left, Token right) { return uint64_t(left) << 32 | uint32_t(right); }

  void encodeWords(const Text &text, size_t step, Tokens &tokens) const {
    if (step == splitters.size())
      return encodeWord(toBytes(text), tokens);
    split(*splitters[step], text,
          [&](const Text &part, bool) { encodeWords(part, step + 1, tokens); });
  }

  /// Starts from bytes, and keeps joining the neighbours whose merge comes first in the file. With
  /// a heap and a linked list, a word of a megabyte takes no longer than a megabyte of words.
  void encodeWord(const std::string &word, Tokens &tokens) const {
    if (prefersWholeWords && pieces.contains(word))
      return tokens.push_back(pieces.at(word));
    constexpr Token none = -1;
    struct Part {
      Token token;
      size_t previous, next;
    };
    std::vector<Part> parts = {{none, 0, 1}};
    // A vocabulary may lack bytes that it never met in training. They are dropped.
    for (char byte : word)
      if (auto found = pieces.find(std::string(1, byte)); found != pieces.end())
        parts.push_back({found->second, parts.size() - 1, parts.size() + 1});
    parts.push_back({none, parts.size() - 1, 0});

    auto findMerge = [&](size_t left) -> const Merge * {
      auto found = merges.find(join(parts[left].token, parts[parts[left].next].token));
      return found == merges.end() ? nullptr : &found->second;
    };
    using Candidate = std::pair<size_t, size_t>;
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    auto propose = [&](size_t left) {
      if (const Merge *merge = findMerge(left))
        candidates.emplace(merge->rank, left);
    };
    for (size_t index = 0; index < parts.size(); ++index)
      propose(index);
    while (!candidates.empty()) {
      auto [rank, left] = candidates.top();
      candidates.pop();
      const Merge *merge = findMerge(left);
      if (!merge || merge->rank != rank)
        continue;
      Part &right = parts[parts[left].next];
      right.token = none;
      parts[left].token = merge->result;
      parts[left].next = right.next;
      parts[right.next].previous = left;
      propose(parts[left].previous);
      propose(left);
    }
    for (const Part &part : parts)
      if (part.token != none)
        tokens.push_back(part.token);
  }

  const icu::Normalizer2 *normalizer = nullptr;
  Pattern addedPattern;
  std::vector<Pattern> splitters;
  bool prefersWholeWords = false;
  std::unordered_map<std::string, Token> pieces;
  std::unordered_map<uint64_t, Merge> merges;
};
