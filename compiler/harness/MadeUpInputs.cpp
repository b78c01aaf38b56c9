// Guesses extents and values, from the likeliest to the safest.
#include "compiler/harness/MadeUpInputs.h"
#include "compiler/dialect/Twins.h"

#include <random>

namespace tenon {
namespace {

/// Extents for the dimensions that look like a batch, and for the others. The first guess leaves
/// tails for every vector width; the later ones suit models that halve or tile their input.
struct ExtentGuess {
  int64_t batch, other;
};
constexpr ExtentGuess extentGuesses[] = {{2, 37}, {1, 37}, {1, 64}, {12, 12}, {1, 224}, {1, 1}};

/// Integers are below one of these: a vocabulary, a flag, and the one index that is always valid.
constexpr int64_t integerBounds[] = {100, 2, 1};

HostTensor makeUpTensor(const Port &port, ArrayRef<int64_t> shape, int64_t integerBound,
                        std::mt19937_64 &random) {
  HostTensor tensor(port.type, shape);
  int64_t count = tensor.getElementCount() * (isComplex(port.type) ? 2 : 1);
  HostTensor scalars(getRealType(port.type), count, tensor.getData(), nullptr);
  // Any other value in an attention mask would drown the result.
  bool isMask = isInteger(port.type) && StringRef(port.name).contains_insensitive("mask");
  for (int64_t position : llvm::seq(count)) {
    // The standard's distributions differ between libraries; its engines do not.
    uint64_t bits = random();
    scalars.set(position, isMask                           ? 1
                          : port.type == ElementType::Bool ? double(bits % 2)
                          : isInteger(port.type)           ? double(bits % integerBound)
                                                           : double(bits >> 11) * 0x1p-52 - 1);
  }
  return tensor;
}

/// How far a state has grown: as far as makes the longest of the inputs' last axes that much longer
/// than the shortest, as an attention mask is than the new tokens; a little; or not at all.
enum class History : uint8_t { Implied, Short, Empty };
constexpr History histories[] = {History::Implied, History::Short, History::Empty};

int64_t guessHistory(History history, ArrayRef<Port> ports, ArrayRef<HostTensor> inputs) {
  constexpr int64_t shortHistory = 3;
  SmallVector<int64_t> lengths;
  for (auto [port, input] : llvm::zip(ports, inputs))
    if (!port.isState && input.getShape().size() > 1)
      lengths.push_back(input.getShape().back());
  if (history == History::Implied && !llvm::all_equal(lengths))
    return *llvm::max_element(lengths) - *llvm::min_element(lengths);
  return history == History::Empty ? 0 : shortHistory;
}

Tensors makeUpTensors(ArrayRef<Port> ports, const GivenInputs &given, DimBindings dims,
                      ExtentGuess guess, int64_t integerBound, History history) {
  std::mt19937_64 random; // NOLINT(cert-msc51-cpp): the inputs are meant to be reproducible
  Tensors tensors;
  for (const Port &port : ports) {
    SmallVector<int64_t> shape;
    for (const Expr &extent : port.shape) {
      StringRef symbol = findOrigin(extent.getSymbol(),
                                    [&](StringRef origin) { return dims.contains(origin.str()); });
      bool isBatch =
          (shape.empty() && port.shape.size() > 1) || symbol.contains_insensitive("batch");
      int64_t size = port.isState ? guessHistory(history, ports, tensors)
                     : isBatch    ? guess.batch
                                  : guess.other;
      // The target of a loss may have an extent that is derived from others.
      shape.push_back(symbol.empty() ? resolveExtent(extent, dims)
                                     : dims.emplace(symbol, size).first->second);
    }
    auto file = given.find(port.name);
    tensors.push_back(file != given.end() ? file->second.tensor
                      : port.initial      ? *port.initial
                                          : makeUpTensor(port, shape, integerBound, random));
  }
  return tensors;
}

} // namespace

llvm::Expected<Tensors> makeUpInputs(ArrayRef<Port> ports, const GivenInputs &given,
                                     const DimBindings &fixed, const DimBindings &preferred,
                                     llvm::function_ref<llvm::Error(const Tensors &)> attempt) {
  llvm::Expected<DimBindings> dims = checkInputs(ports, given);
  if (!dims)
    return dims.takeError();
  bool guessesAny = false, guessesExtents = false, guessesIntegers = false, guessesHistory = false;
  for (const Port &port : ports)
    if (!given.contains(port.name)) {
      guessesAny = true;
      guessesExtents |= !getStaticShape(port.shape);
      guessesHistory |= port.isState && !getStaticShape(port.shape);
      guessesIntegers |= isInteger(port.type);
    }

  dims->insert(fixed.begin(), fixed.end());
  for (const auto &[symbol, value] : DimBindings(*dims))
    dims->emplace(findOrigin(symbol, [](StringRef) { return true; }), value);
  SmallVector<std::pair<DimBindings, ExtentGuess>> guesses;
  if (!preferred.empty())
    guesses.emplace_back(*dims, extentGuesses[0]).first.insert(preferred.begin(), preferred.end());
  for (ExtentGuess guess : extentGuesses)
    guesses.emplace_back(*dims, guess);
  std::string firstFailure;
  for (const auto &[known, guess] : ArrayRef(guesses).take_front(guessesExtents ? -1 : 1))
    for (int64_t bound : ArrayRef(integerBounds).take_front(guessesIntegers ? -1 : 1))
      for (History history : ArrayRef(histories).take_front(guessesHistory ? -1 : 1)) {
        Tensors inputs = makeUpTensors(ports, given, known, guess, bound, history);
        llvm::Error error = attempt(inputs);
        if (!error)
          return inputs;
        if (!guessesAny)
          return error;
        std::string cause = llvm::toString(std::move(error));
        if (firstFailure.empty())
          firstFailure = llvm::formatv("{0}\nthe model refuses the inputs that were made up for it "
                                       "({1}); give real ones with --input, or extents with --dim",
                                       cause, describeInputs(ports, inputs));
      }
  return llvm::createStringError(firstFailure);
}

HostTensor makeUpLike(const HostTensor &tensor, uint64_t seed) {
  std::mt19937_64 random(seed);
  return makeUpTensor({.type = tensor.getElementType()}, tensor.getShape(), 1, random);
}

} // namespace tenon
