// Runs the body of every elementwise function against the oracle, and inspects what it needs.
#include "test/unit/Catch.h"
#include "test/unit/scalar/Cases.h"

#include "llvm/Object/ObjectFile.h"

#include <future>

namespace tenon::test {
namespace {

using enum ElementType;

double getBound(const Signature &signature) {
  if (!isApproximate(signature))
    return 0;
  // A half is an f32 result, rounded once more.
  ElementType type = signature.resultType;
  return type == F16 ? 0.5 + 4 * 0x1p-13 : type == BF16 ? 0.5 + 4 * 0x1p-16 : 4;
}

void checkAgainstOracle(const LoadedKernels &kernels, const Signature &signature,
                        llvm::ArrayRef<Case> cases) {
  std::vector<Pattern> results = runKernel(kernels.get(signature), signature, cases);
  size_t worstCase = 0;
  double worstError = 0;
  for (size_t index = 0; index < cases.size(); ++index)
    if (double error = measureError(signature, cases[index], results[index]); error > worstError)
      worstCase = index, worstError = error;
  INFO(describe(signature, cases[worstCase], results[worstCase]));
  CHECK(worstError <= getBound(signature));
}

std::vector<Signature> getSignatures(llvm::function_ref<bool(const Signature &)> isWanted) {
  std::vector<Signature> signatures;
  llvm::copy_if(getAllSignatures(), std::back_inserter(signatures), isWanted);
  return signatures;
}

/// A half's functions are those of f32 between two conversions, and compiling them is most of the
/// time that the tests take. This keeps the ones that LLVM might narrow to a half type.
bool hasOwnCode(const Signature &signature) {
  return getComputeType(signature.operandType) == signature.operandType ||
         signature.function == Function::Cast ||
         (signature.operandType == F16 && !isApproximate(signature));
}

std::string getUndefinedSymbols(const std::string &bytes) {
  auto object = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({bytes, "kernels"}));
  std::string names;
  for (const llvm::object::SymbolRef &symbol : object->symbols())
    if (llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined)
      names += llvm::cantFail(symbol.getName()).str() + " ";
  return names;
}

} // namespace

TEST_CASE("every function on every type agrees with the oracle") {
  std::vector<Signature> signatures = getAllSignatures();
  for (const Target &target : getRunnableTargets()) {
    INFO(target.name);
    LoadedKernels kernels(signatures, target);
    for (const Signature &signature : signatures) {
      bool isSwept = isApproximate(signature) && getByteSize(signature.operandType) >= 4;
      checkAgainstOracle(kernels, signature, getCases(signature, isSwept ? 60'000 : 2'000));
    }
  }
}

TEST_CASE("every half converts exactly, and every tie between two halves goes to the even one") {
  for (const Target &target : getRunnableTargets())
    for (ElementType half : {F16, BF16}) {
      INFO(target.name);
      Signature widen{Function::Cast, half, F32}, narrow{Function::Cast, F32, half};
      LoadedKernels kernels({widen, narrow}, target);
      std::vector<Case> halves, ties;
      for (Pattern pattern = 0; pattern < 0x10000; ++pattern) {
        halves.push_back({pattern});
        Pattern tie = encode((decode(pattern, half) + decode(pattern + 1, half)) / 2, F32);
        ties.insert(ties.end(), {{tie - 1}, {tie}, {tie + 1}});
      }
      checkAgainstOracle(kernels, widen, halves);
      checkAgainstOracle(kernels, narrow, ties);
    }
}

TEST_CASE("the forms for a constant operand follow the same rules") {
  using enum Function;
  std::vector<Signature> signatures;
  auto add = [&](llvm::ArrayRef<Function> functions, llvm::ArrayRef<ElementType> types,
                 llvm::ArrayRef<double> constants) {
    for (Function function : functions)
      for (ElementType type : types)
        for (double constant : constants)
          signatures.push_back({function, type, type, constant});
  };
  add({Min, Max}, {F32, F64}, {0, 6, -INFINITY, INFINITY, NAN});
  add({Pow}, {F32, F64}, {1, 2, 3, -1, 0.5, -0.5, 0, 2.5});
  add({Div, Rem, Mod, Pow, Shl, Shr}, {I8, I64}, {0, 1, -1, 7, -128});
  add({Div, Rem, Pow, Shr}, {U8, U32}, {0, 7, 255});
  for (const Target &target : getRunnableTargets()) {
    INFO(target.name);
    LoadedKernels kernels(signatures, target);
    for (const Signature &signature : signatures)
      checkAgainstOracle(kernels, signature, getCases(signature, 1'000));
  }
}

TEST_CASE("results that programs count on are exact") {
  using enum Function;
  struct Row {
    Function function;
    double x, y, expected;
  };
  const Row rows[] = {
      {Exp, 0, 0, 1},      {Exp, -1e4, 0, 0},        {Log, 1, 0, 0},       {Cos, 0, 0, 1},
      {Cosh, 0, 0, 1},     {Sigmoid, 0, 0, 0.5},     {Sigmoid, 18, 0, 1},  {Sigmoid, -200, 0, 0},
      {Tanh, 10, 0, 1},    {Tanh, -INFINITY, 0, -1}, {Erf, 4, 0, 1},       {Erf, -INFINITY, 0, -1},
      {Expm1, -20, 0, -1}, {Pow, 3, 4, 81},          {Pow, -7, 5, -16807}, {Pow, 2, -149, 0x1p-149},
      {Pow, 10, 7, 1e7},   {Pow, 81, 0.25, 3},       {Hypot, 3, 4, 5}};
  std::vector<Signature> signatures = getSignatures([&](const Signature &signature) {
    return signature.operandType == F32 &&
           llvm::any_of(rows, [&](const Row &row) { return row.function == signature.function; });
  });
  for (const Target &target : getRunnableTargets()) {
    LoadedKernels kernels(signatures, target);
    for (const Row &row : rows) {
      Signature signature{row.function, F32};
      Case operands{encode(row.x, F32), encode(row.y, F32)};
      Pattern result = runKernel(kernels.get(signature), signature, {operands})[0];
      INFO(target.name << ": " << describe(signature, operands, result));
      CHECK(result == encode(row.expected, F32));
    }
  }
}

TEST_CASE("bounded functions stay within 1") {
  for (const Target &target : getRunnableTargets())
    for (Function function :
         {Function::Sigmoid, Function::Tanh, Function::Erf, Function::Sin, Function::Cos}) {
      Signature signature{function, F32};
      INFO(target.name << ": " << signature.getName());
      std::vector<Case> cases;
      for (Pattern x = encode(1, F32); x < encode(32, F32); x += 211)
        cases.push_back({x});
      LoadedKernels kernels(signature, target);
      std::vector<Pattern> results = runKernel(kernels.get(signature), signature, cases);
      CHECK(llvm::all_of(results, [](Pattern x) { return std::abs(decode(x, F32)) <= 1; }));
    }
}

TEST_CASE("the number of lanes does not change a bit") {
  // Lanes can meet only in bodies that branch or loop, and halves have the oddest vector types.
  std::vector<Signature> signatures = getSignatures([](const Signature &signature) {
    ElementType type = signature.operandType;
    return type == F32 || (signature.function == Function::Cast && type == F16) ||
           (type == ElementType::I32 && getInfo(signature.function).cost > 1);
  });
  for (const Target &target : getRunnableTargets()) {
    LoadedKernels single(signatures, target, 1);
    for (unsigned lanes : {3, target.vectorBytes == 16 ? 4 : 24}) {
      LoadedKernels many(signatures, target, lanes);
      for (const Signature &signature : signatures) {
        std::vector<Case> cases = getCases(signature, 1'000);
        auto run = [&](const LoadedKernels &kernels) {
          std::vector<Pattern> results = runKernel(kernels.get(signature), signature, cases);
          for (Pattern &result : results) // a NaN's sign and payload are not promised
            if (std::isnan(decode(result, signature.resultType)))
              result = encode(NAN, signature.resultType);
          return results;
        };
        INFO(target.name << ": " << signature.getName() << " on " << lanes << " lanes");
        CHECK((run(single) == run(many)));
      }
    }
  }
}

TEST_CASE("a power of f64 that is a whole number is exact") {
  Signature signature{Function::Pow, F64, F64};
  std::vector<Case> cases;
  std::vector<Pattern> expected;
  for (int base = 2; base < 200; ++base)
    for (int64_t power = 1, exponent = 0; power >> 53 == 0; power *= base, ++exponent) {
      cases.push_back({encode(base, F64), encode(Number(exponent), F64)});
      expected.push_back(encode(Number(power), F64));
    }
  for (const Target &target : getRunnableTargets()) {
    INFO(target.name);
    LoadedKernels kernels(signature, target);
    CHECK((runKernel(kernels.get(signature), signature, cases) == expected));
  }
}

TEST_CASE("no function calls a library") {
  std::vector<Signature> signatures = getSignatures(hasOwnCode);
  // Compiling these at once, in one MLIR context, is also what the driver does.
  std::vector<std::pair<std::string, std::future<std::string>>> objects;
  for (const char *triple : {"x86_64-linux-gnu", "aarch64-linux-gnu"})
    for (const Target &target : llvm::cantFail(getTargets(triple, {"portable"})))
      objects.emplace_back(triple + (" " + target.name), std::async(std::launch::async, [=] {
                             return compileKernels(signatures, target);
                           }));
  for (auto &[name, object] : objects) {
    INFO(name);
    CHECK(getUndefinedSymbols(object.get()) == "");
  }
}

TEST_CASE("a maximum with a constant is one instruction") {
  std::string text = compileKernels(Signature{Function::Max, F32, F32, 0},
                                    getTarget("x86_64-linux-gnu", "avx2"), 0, /*asText=*/true);
  CHECK(llvm::StringRef(text).count("vmaxps") == 1);
  CHECK(llvm::StringRef(text).count("vcmp") == 0);
}

} // namespace tenon::test
