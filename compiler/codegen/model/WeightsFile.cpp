// Hashes weights, and writes them after their header.
#include "compiler/codegen/model/WeightsFile.h"

#include "compiler/dialect/ShapeRules.h"

#include "tenon/abi.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CRC.h"

namespace tenon {
namespace {

static_assert(llvm::endianness::native == llvm::endianness::little);
static_assert(sizeof(tenon_weights_header) % TENON_ALIGNMENT == 0);

/// Code reaches data by 32-bit displacements, and the rest of the program needs some of that range.
constexpr int64_t maxEmbeddedBytes = 2'000'000'000;

struct HashingStream : llvm::raw_ostream {
  HashingStream() : raw_ostream(/*unbuffered=*/true) {}

  void write_impl(const char *data, size_t count) override {
    // In pieces, so that the second pass over each finds it in the cache.
    constexpr size_t pieceSize = 256 << 10;
    for (ArrayRef rest(reinterpret_cast<const uint8_t *>(data), count); !rest.empty();) {
      ArrayRef piece = rest.take_front(pieceSize);
      identity.update(piece);
      checksum = llvm::crc32(checksum, piece);
      rest = rest.drop_front(piece.size());
    }
    size += count;
  }
  uint64_t current_pos() const override { return size; }

  llvm::BLAKE3 identity;
  uint32_t checksum = 0;
  uint64_t size = 0;
};

} // namespace

std::array<uint64_t, 8> describeWeights(const Weights &weights) {
  HashingStream hashes;
  weights.write(hashes);
  tenon_weights_header header = {
      {}, TENON_WEIGHTS_VERSION, hashes.checksum, sizeof(header), hashes.size, {}};
  llvm::copy(StringRef(TENON_WEIGHTS_MAGIC), header.magic);
  llvm::copy(hashes.identity.final(), header.identity);
  return llvm::bit_cast<std::array<uint64_t, 8>>(header);
}

void writeWeightsFile(const Model &model, llvm::raw_ostream &stream) {
  stream.write(reinterpret_cast<const char *>(model.weightsHeader->data()),
               sizeof(tenon_weights_header));
  model.weights.write(stream);
}

llvm::Error checkEmbeddable(const Weights &weights) {
  if (weights.getSize() <= maxEmbeddedBytes)
    return llvm::Error::success();
  return makeError("the weights take {0:F2} GB, but a program cannot be linked with more than 2 GB "
                   "of them; use --weights file",
                   double(weights.getSize()) / 1e9);
}

} // namespace tenon
