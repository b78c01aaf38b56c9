// The syntax of JSON.
#include "compiler/import/graph/Json.h"

#include "compiler/dialect/Limits.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace tenon::graph {
namespace {

using llvm::StringRef;

/// A subgraph is three levels down. With room to spare, the importer gets to name the node.
constexpr unsigned maxDepth = 3 * 2 * maxNesting;

bool isWordCharacter(char c) { return llvm::isAlnum(c) || c == '-' || c == '+' || c == '.'; }

bool isNumber(StringRef word) {
  auto takeDigits = [&] {
    size_t before = word.size();
    return (word = word.drop_while(llvm::isDigit)).size() < before;
  };
  word.consume_front("-");
  if (word == "NaN" || word == "Infinity")
    return true;
  if (!takeDigits() || (word.consume_front(".") && !takeDigits()))
    return false;
  if (!word.consume_front_insensitive("e"))
    return word.empty();
  std::ignore = word.consume_front("+") || word.consume_front("-");
  return takeDigits() && word.empty();
}

size_t findLine(StringRef document, size_t offset) {
  StringRef before = document.take_front(offset);
  return 1 + std::max(before.count('\n'), before.count('\r'));
}

llvm::Error describeFault(StringRef document, size_t offset, StringRef problem) {
  return llvm::createStringError("line " + llvm::Twine(findLine(document, offset)) + ": " +
                                 problem);
}

/// Steps over values. When a step fails, `rest` starts at the fault.
struct Scanner {
  StringRef rest;
  StringRef problem;

  bool take(char token) {
    skipSpace();
    return rest.consume_front(StringRef(&token, 1));
  }
  void skipSpace() { rest = rest.drop_while(llvm::isSpace); }
  bool fail(StringRef message) {
    problem = rest.empty()                                       ? "the file ends too soon"
              : rest.starts_with("//") || rest.starts_with("/*") ? "JSON has no comments"
                                                                 : message;
    return false;
  }

  /// After the opening quote.
  bool skipString() {
    while (!rest.consume_front("\"")) {
      if (rest.empty() || uint8_t(rest.front()) < ' ')
        return fail("a string is not closed, or has a tab that should be \\t");
      if (!rest.consume_front("\\") || StringRef("\"\\/bfnrt").contains(rest.take_front()))
        rest = rest.substr(1);
      else if (!rest.starts_with("u") || llvm::count_if(rest.substr(1, 4), llvm::isHexDigit) < 4)
        return fail("a string has an unknown escape; write a backslash as \\\\");
    }
    return true;
  }

  bool skipKey() {
    if (!take('"'))
      return fail("expected a key in double quotes");
    return skipString() && (take(':') || fail("expected ':' after the key"));
  }

  /// After the opening bracket.
  bool skipItems(char closing, unsigned depth) {
    if (depth > maxDepth)
      return fail("lists and objects are nested too deeply");
    for (bool isFirst = true; !take(closing); isFirst = false) {
      if (!isFirst && !take(','))
        return fail(closing == ']' ? "expected ',' or ']'" : "expected ',' or '}'");
      StringRef afterComma = rest;
      if (take(closing)) {
        rest = afterComma;
        return fail("JSON allows no comma after the last item");
      }
      if ((closing == '}' && !skipKey()) || !skipValue(depth + 1))
        return false;
    }
    return true;
  }

  bool skipValue(unsigned depth = 0) {
    skipSpace();
    StringRef word = rest.take_while(isWordCharacter);
    if (isNumber(word) || word == "true" || word == "false" || word == "null")
      return rest.consume_front(word);
    return take('"')   ? skipString()
           : take('[') ? skipItems(']', depth)
           : take('{') ? skipItems('}', depth)
                       : fail("expected a number, a string in double quotes, true, false, a list "
                              "or an object");
  }

  StringRef takeValue() {
    skipSpace();
    StringRef start = rest;
    return skipValue() ? start.drop_back(rest.size()) : "";
  }
};

} // namespace

llvm::Expected<Json> Json::parse(StringRef document) {
  if (size_t offset = 0; !llvm::json::isUTF8(document, &offset))
    return describeFault(document, offset,
                         "this text is not UTF-8; save the file in that encoding");
  Scanner scanner{document};
  StringRef root = scanner.takeValue();
  if (!root.empty() && (scanner.skipSpace(), scanner.rest.empty()))
    return Json(root);
  if (!root.empty())
    scanner.fail("there is more after the end of the graph");
  return describeFault(document, document.size() - scanner.rest.size(), scanner.problem);
}

size_t Json::getLine(StringRef document) const {
  return findLine(document, text.data() - document.data());
}

std::string Json::getString() const {
  if (!text.contains('\\'))
    return text.drop_front().drop_back().str();
  return llvm::cantFail(llvm::json::parse(text)).getAsString()->str();
}

void Json::forEach(llvm::function_ref<void(Json)> visit) const {
  for (Scanner scanner{text.drop_front()}; !scanner.take(']'); scanner.take(','))
    visit(Json(scanner.takeValue()));
}

std::vector<std::pair<Json, Json>> Json::getMembers() const {
  std::vector<std::pair<Json, Json>> members;
  for (Scanner scanner{text.drop_front()}; !scanner.take('}'); scanner.take(',')) {
    Json key(scanner.takeValue());
    scanner.take(':');
    members.emplace_back(key, Json(scanner.takeValue()));
  }
  return members;
}

} // namespace tenon::graph
