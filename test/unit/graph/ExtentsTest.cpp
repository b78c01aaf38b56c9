// The stored syntax of extents.
#include "compiler/import/graph/Spelling.h"

#include "test/unit/Catch.h"

namespace tenon::graph {
namespace {

/// The extent in its normal form, or why it cannot be read.
std::string reprint(StringRef text) {
  llvm::Expected<Expr> extent = parseExtent(text);
  return extent ? printExtent(*extent) : llvm::toString(extent.takeError());
}

TEST_CASE("extents follow the usual precedence") {
  CHECK(reprint("2 + 3*4") == "14");
  CHECK(reprint("10 - 3 - 2") == "5");
  CHECK(reprint(" -(n - 1)*2 + 3*n ") == "n + 2");
  CHECK(reprint("floordiv(-7, 2)") == "-4");
  CHECK(reprint("ceildiv(7, 2)") == "4");
  CHECK(reprint("mod(-7, 4)") == "1");
}

TEST_CASE("printed extents read back equal") {
  Expr n = Expr::symbol("n"), spaced = Expr::symbol("past + 1"), quoted = Expr::symbol("it's");
  for (const Expr &extent :
       {Expr(0), Expr(INT64_MIN), Expr(INT64_MAX), n * INT64_MIN, 3 - n * n * spaced,
        floorDiv(n - 3, 2) * quoted, min(n, 512) + max(spaced, quoted), Expr::symbol("7"),
        Expr::symbol("min") + 1, Expr::symbol("'"), Expr::symbol("größe")}) {
    INFO(printExtent(extent));
    CHECK((llvm::cantFail(parseExtent(printExtent(extent))) == extent));
  }
}

TEST_CASE("a bad extent says what is wrong") {
  std::string sums = "1";
  for (int factor = 0; factor < 40; ++factor)
    sums += llvm::formatv("*(a{0} + b{0})", factor);
  for (const auto &[text, cause] : std::vector<std::pair<std::string, StringRef>>{
           {"", "expected a number or a dimension at its end"},
           {"batch size", "expected +, - or * at \"size\""},
           {"n / 2", "floordiv(a, b)"},
           {"(n + 1", "expected \")\""},
           {"'n", "not closed"},
           {"abs(n)", "there is no function abs"},
           {"mod(n, 0)", "divides by zero"},
           {"99999999999999999999", "too large"},
           {std::string(100000, '('), "nested too deeply"},
           {sums, "too many terms"}}) {
    INFO(reprint(text));
    CHECK(StringRef(reprint(text)).contains(cause));
  }
}

} // namespace
} // namespace tenon::graph
