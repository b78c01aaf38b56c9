// Saving and loading: exact resumption, and files that are damaged or of another model.
#include "runtime/grad/CheckpointFormat.h"
#include "test/unit/Catch.h"
#include "test/unit/runtime/System.h"
#include "test/unit/tape/Fixture.h"

#include <csignal>
#include <filesystem>

#include <sys/resource.h>
#include <sys/stat.h>

using namespace tenon;
using namespace tenon::test;
namespace fs = std::filesystem;

namespace {

struct Place : Folder {
  fs::path file = *this / "model.checkpoint";
};

/// The parameters of the golden file: one for AdamW, one for SGD, and two that are never trained.
struct Trainee : TestTape {
  Variable weight, half;

  explicit Trainee(const ContextOptions &options = {}) : TestTape(options) {
    const uint16_t ones[] = {0x3C00, 0x3C00, 0x3C00};
    const double scale = 2.5;
    weight = weightOf(add(cellModule));
    half = parameter("half", tenon_tensor_view(ones, TENON_F16, 2, Shape{3, 1}.data()));
    parameter("scale", tenon::view(&scale, {}));
    parameter("empty", viewOf({}, {0, 4}));
  }

  void train(unsigned first, unsigned last) {
    const uint16_t slopes[] = {0x3C00, 0x4000, 0xB800};
    tenon_adamw adamw = TENON_ADAMW_INIT;
    tenon_sgd sgd = {0.125, 0.5, 0, 0};
    for (unsigned step = first; step < last; ++step) {
      TrainingStep scope(get());
      addGradient(weight, noise(2, step).data());
      addGradient(half, slopes);
      expect(tenon_adamw_step(get(), &weight, 1, &adamw));
      expect(tenon_sgd_step(get(), &half, 1, &sgd));
    }
  }

  /// All of its state, as the bytes of a checkpoint.
  std::string state(int64_t position = 0) {
    Place folder;
    expect(tenon_checkpoint_save(get(), folder.file.c_str(), position));
    return contentOf(folder.file);
  }

  /// From memory of the exact size, so that a sanitizer sees any read past it.
  tenon_status restore(const std::string &bytes) {
    return runtime::restoreCheckpoint(*get(), std::vector(bytes.begin(), bytes.end()), "file",
                                      nullptr);
  }
};

const fs::path golden = fs::path(TENON_GOLDEN_DIR) / "version_1_masters.checkpoint";

} // namespace

TEST_CASE("Resuming from a checkpoint gives the same bits as not stopping") {
  Place folder;
  Trainee straight, resumed;
  straight.train(0, 3);
  straight.expect(tenon_checkpoint_save(straight, folder.file.c_str(), 3));
  straight.train(3, 8);

  resumed.train(20, GENERATE(20, 22)); // Whatever it has learned goes.
  int64_t position = 0;
  resumed.expect(tenon_checkpoint_load(resumed, folder.file.c_str(), &position));
  resumed.train(position, 8);
  CHECK(resumed.state() == straight.state());
  CHECK(folder.fileCount() == 1);
}

TEST_CASE("A checkpoint in memory has the bytes of the file, at any address") {
  Trainee tape, resumed;
  tape.train(0, GENERATE(0, 3));
  std::string file = tape.state(7);
  size_t size = 0, skew = GENERATE(0, 1);
  tape.expect(tenon_checkpoint_size(tape, &size));
  REQUIRE(size == file.size());

  std::string sector(skew + size + 100, '\xFF');
  CHECK(tenon_checkpoint_save_memory(tape, &sector[skew], size - 1, 7) == TENON_INVALID_ARGUMENT);
  CHECK(tape.message() == "the checkpoint takes " + std::to_string(size) +
                              " bytes, but the buffer has " + std::to_string(size - 1));
  CHECK(sector == std::string(sector.size(), '\xFF'));
  CHECK(tenon_checkpoint_load_memory(resumed, sector.data(), size, nullptr) ==
        TENON_BAD_CHECKPOINT);

  tape.expect(tenon_checkpoint_save_memory(tape, &sector[skew], size + 100, 7));
  CHECK(sector.substr(skew) == file + std::string(100, '\xFF'));
  int64_t position = 0;
  CHECK(tenon_checkpoint_load_memory(resumed, &sector[skew], size - 65, &position) ==
        TENON_BAD_CHECKPOINT);
  resumed.expect(tenon_checkpoint_load_memory(resumed, &sector[skew], size + 100, &position));
  CHECK(resumed.state(position) == file);
}

TEST_CASE("The golden checkpoints still mean the same") {
  Trainee loaded, trained;
  int64_t position = 0;
  trained.train(0, 3);
  SECTION("with master copies") {
    loaded.expect(tenon_checkpoint_load(loaded, golden.c_str(), &position));
    CHECK(loaded.state() == trained.state());
  }
  SECTION("without them") {
    fs::path old = golden.parent_path() / "version_1.checkpoint";
    loaded.train(20, 22);
    loaded.expect(tenon_checkpoint_load(loaded, old.c_str(), &position));
    for (Trainee *trainee : {&loaded, &trained})
      trainee->train(3, 5);
    CHECK(loaded.value(loaded.weight) == trained.value(trained.weight));
    CHECK(elementsOf<uint16_t>(loaded.view(loaded.half)) ==
          elementsOf<uint16_t>(trained.view(trained.half)));
  }
  CHECK(position == 5'000'000'000);
}

TEST_CASE("Loading makes earlier records stale") {
  Trainee tape;
  Variable x = tape.variable({1, 2}, {1, 2}), y = tape.apply(tape.add(cellModule), x, x);
  tape.expect(tenon_checkpoint_load(tape, golden.c_str(), nullptr));
  CHECK(tape.backward(y) == TENON_STALE);
}

TEST_CASE("A checkpoint of another model changes nothing, and says how it differs") {
  auto refusal = [](TestTape &tape) {
    Variable weight = tape.weightOf(tape.add(cellModule));
    std::string bytes = contentOf(golden);
    CHECK(runtime::restoreCheckpoint(*tape.get(), bytes, "file", nullptr) ==
          TENON_CHECKPOINT_MISMATCH);
    std::string message = tape.message();
    CHECK(tape.value(weight) == Floats{0.5, -1.5});
    return message;
  };
  TestTape fewer, other;
  CHECK(refusal(fewer) ==
        R"(file: it has parameter "half" of scope "", which the tape lacks; create )"
        "the same models, in the same scopes, before loading");
  other.parameter("half", viewOf({1, 2, 3}, {3}));
  CHECK(refusal(other) ==
        R"(file: parameter "half" of scope "" is f16[3, 1], but on the tape it is f32[3])");
  Trainee more;
  more.add(lossModule);
  CHECK(refusal(more) == R"(file: it lacks parameter "w" of scope "loss")");
}

TEST_CASE(
    "A checkpoint that is cut or corrupted anywhere is refused whole, or gives the right values") {
  const std::string bytes = contentOf(golden);
  Trainee trained;
  trained.train(0, 3);
  auto tryLoading = [&](const std::string &damaged) {
    Trainee tape;
    tenon_status status = tape.restore(damaged);
    CHECK((status == TENON_OK || status == TENON_BAD_CHECKPOINT ||
           status == TENON_CHECKPOINT_MISMATCH));
    CHECK(tape.value(tape.weight) == (status ? Floats{0.5, -1.5} : trained.value(trained.weight)));
    return status;
  };
  for (size_t position = 0; position < bytes.size(); ++position) {
    CHECK(tryLoading(bytes.substr(0, position)) == TENON_BAD_CHECKPOINT);
    for (char flip : {'\x01', '\x10', '\xFF'}) {
      std::string damaged = bytes;
      damaged[position] = static_cast<char>(damaged[position] ^ flip);
      tryLoading(damaged);
    }
  }
}

TEST_CASE("A failed save leaves the earlier file, and nothing else") {
  Place folder;
  Trainee tape;
  tape.expect(tenon_checkpoint_save(tape, folder.file.c_str(), 1));
  std::string before = contentOf(folder.file);

  rlimit original;
  getrlimit(RLIMIT_FSIZE, &original);
  rlimit tight = {100, original.rlim_max};
  auto handler = signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  tenon_status status = tenon_checkpoint_save(tape, folder.file.c_str(), 2);
  setrlimit(RLIMIT_FSIZE, &original);
  signal(SIGXFSZ, handler);

  CHECK(status == TENON_SYSTEM_ERROR);
  CHECK(tape.message() == folder.file.string() + ": cannot write it: File too large");
  CHECK(contentOf(folder.file) == before);
  CHECK(folder.fileCount() == 1);
  CHECK(tenon_checkpoint_save(tape, (folder / "no/such").c_str(), 0) == TENON_SYSTEM_ERROR);
  CHECK(tenon_checkpoint_load(tape, (folder / "none").c_str(), nullptr) == TENON_SYSTEM_ERROR);
  CHECK(tenon_checkpoint_load(tape, folder.path.c_str(), nullptr) == TENON_SYSTEM_ERROR);
}

TEST_CASE("A process that is killed during a save leaves the earlier file") {
  Place folder;
  Trainee tape;
  tape.expect(tenon_checkpoint_save(tape, folder.file.c_str(), 1));
  std::string before = contentOf(folder.file);
  tape.train(0, 2);
  for (rlim_t size : {size_t{0}, before.size() / 2, tape.state().size() - 1}) {
    CHECK(runInChild([&] {
            rlimit limit = {size, size};
            setrlimit(RLIMIT_FSIZE, &limit);
            signal(SIGXFSZ, [](int) { raise(SIGKILL); });
            return tenon_checkpoint_save(tape, folder.file.c_str(), 2);
          }) == 128 + SIGKILL);
    CHECK(contentOf(folder.file) == before);
  }
}

TEST_CASE("A save passes by what a killed process of the same number left") {
  Place folder;
  Trainee tape;
  std::string stray = "model.checkpoint." + std::to_string(getpid()) + "-0.tmp";
  folder.write(stray, "stray");
  tape.expect(tenon_checkpoint_save(tape, folder.file.c_str(), 0));
  CHECK(contentOf(folder.file) == tape.state());
  CHECK(contentOf(folder / stray) == "stray");
}

TEST_CASE("A save keeps a file's permissions, and replaces nothing but a file") {
  Place folder;
  Trainee tape;
  folder.write("model.checkpoint", "");
  fs::permissions(folder.file, fs::perms::owner_read | fs::perms::owner_write);
  tape.expect(tenon_checkpoint_save(tape, folder.file.c_str(), 0));
  CHECK(fs::status(folder.file).permissions() == (fs::perms::owner_read | fs::perms::owner_write));

  std::string pipe = folder / "pipe";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  CHECK(tenon_checkpoint_save(tape, pipe.c_str(), 0) == TENON_SYSTEM_ERROR);
  CHECK(fs::is_fifo(pipe));
  CHECK(folder.fileCount() == 2);
}
