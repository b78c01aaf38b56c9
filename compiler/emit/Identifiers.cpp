// The words that C and C++ reserve, and the spelling of names as identifiers and in comments.
#include "compiler/emit/Identifiers.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon {
namespace {

using llvm::StringRef;

/// C guarantees 63 significant characters, and macros add a prefix and a suffix.
constexpr size_t maxLength = 48;

constexpr StringRef reservedWords =
    // C, to C23
    " alignas alignof asm auto bool break case char const constexpr continue default do double else"
    " enum extern false float for fortran goto if inline int long nullptr register restrict return"
    " short signed sizeof static static_assert struct switch thread_local true typedef typeof"
    " typeof_unqual union unsigned void volatile while"
    // C++, to C++26
    " and and_eq bitand bitor catch class co_await co_return co_yield compl concept const_cast"
    " consteval constinit contract_assert decltype delete dynamic_cast explicit export friend"
    " mutable namespace new noexcept not not_eq operator or or_eq private protected public"
    " reinterpret_cast requires static_cast template this throw try typeid typename using virtual"
    " xor xor_eq"
    // Macros without parameters: of the C library, of POSIX, of compilers, and of Windows and Qt
    " complex errno imaginary math_errhandling noreturn stderr stdin stdout"
    " d_fileno h_addr h_errno s6_addr sa_handler sa_sigaction sched_priority st_atime st_ctime"
    " st_mtime i386 linux mips sparc sun unix"
    " cdecl emit far hyper interface near pascal signals slots small ";

bool isReserved(StringRef word) {
  return word.ends_with("_t") || reservedWords.contains((" " + word + " ").str());
}

/// Letters and digits, with single underscores between words: "/fc/outputValue" is
/// "fc_output_value".
std::string toSnakeCase(StringRef name) {
  std::string result;
  char previous = 0;
  for (char c : name) {
    if (llvm::isAlnum(c) && result.size() < maxLength) {
      bool startsWord = !llvm::isAlnum(previous) || (llvm::isLower(previous) && llvm::isUpper(c));
      if (startsWord && !result.empty())
        result += '_';
      result += llvm::toLower(c);
    }
    previous = c;
  }
  return result;
}

bool isIdentifierCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

} // namespace

bool isValidModelName(StringRef name) {
  return !name.empty() && !llvm::isDigit(name[0]) && llvm::all_of(name, isIdentifierCharacter) &&
         !name.equals_insensitive("tenon");
}

std::string makeModelName(StringRef text) {
  if (isValidModelName(text))
    return text.str();
  std::string name;
  for (char c : text)
    if (llvm::isAlnum(c))
      name += c;
    else if (!name.empty() && name.back() != '_')
      name += '_';
  name = StringRef(name).rtrim('_').str();
  return isValidModelName(name) ? name : name.empty() ? "model" : "model_" + name;
}

std::string Identifiers::claim(StringRef name, StringRef fallback) {
  std::string base = toSnakeCase(name);
  if (base.empty())
    base = fallback;
  // The runtime owns every name that starts with "tenon_", and <signal.h> those with "si_".
  else if (std::string word = base.substr(0, base.find('_'));
           llvm::isDigit(base[0]) || word == "tenon" || word == "si")
    base = (fallback + "_" + base).str();
  if (isReserved(base))
    base += ("_" + fallback).str();

  std::string identifier = base;
  while (!taken.try_emplace(identifier, 1).second)
    identifier = base + "_" + std::to_string(++taken[base]);
  return identifier;
}

std::string quoteForComment(StringRef name) {
  std::string text = "\"";
  for (char c : name)
    if (llvm::isPrint(c) && !StringRef("\"\\*?").contains(c))
      text += c;
    else
      text += "\\x" + llvm::toHex(StringRef(&c, 1));
  return text + '"';
}

std::string quoteAsLiteral(StringRef text) {
  std::string literal = "\"";
  // In octal, since a hexadecimal escape would take in the digits after it.
  for (unsigned char c : text)
    if (llvm::isPrint(char(c)) && !StringRef("\"\\?").contains(char(c)))
      literal += char(c);
    else
      literal += {'\\', char('0' + (c >> 6)), char('0' + (c >> 3 & 7)), char('0' + (c & 7))};
  return literal + '"';
}

} // namespace tenon
