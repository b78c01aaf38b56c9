// Finds speech in recordings, 32 ms at a time. The network remembers what it has heard, and --state
// keeps that memory in the context, so a call takes only the newest samples.
//
//   python prepare.py                    (a tiny network that listens for loudness)
//   cmake -B build && cmake --build build          (or add -DMODEL=silero_vad_16k_op15.onnx)
//   build/listen [--frames] sound.wav ...
#include "WavReader.h"
#include "detector.h"
#include "tenon/tenon.hpp"

#include <array>
#include <cstdio>
#include <optional>

namespace {

constexpr int64_t rate = 16000;
/// A window is the end of the last frame, and then the new one.
constexpr int frameLength = 512, overlap = DETECTOR_INPUT_COUNT - frameLength;
/// Apart, so that a wavering probability does not cut speech into pieces.
constexpr float startsAbove = 0.5f, endsBelow = 0.35f;

void listen(tenon::Context &context, const char *path, bool showsFrames) {
  WavReader sound(path);
  if (sound.getRate() != rate)
    throw std::runtime_error("the rate must be 16 kHz; resample it, as with sox");
  if (context.resetStates())
    throw std::runtime_error(context.error());

  std::array<float, DETECTOR_INPUT_COUNT> window = {};
  std::optional<double> start;
  double now = 0;
  auto report = [&] { std::printf("%s: speech from %.2f s to %.2f s\n", path, *start, now); };
  while (int count = sound.read(window.data() + overlap, frameLength)) {
    float probability = 0;
    if (detector_run(context.get(), window.data(), &rate, &probability))
      throw std::runtime_error(context.error());
    if (showsFrames)
      std::printf("%.3f s: %.6f\n", now, probability);
    if (!start && probability > startsAbove) {
      start = now;
    } else if (start && probability < endsBelow) {
      report();
      start.reset();
    }
    std::copy(window.end() - overlap, window.end(), window.begin());
    now += double(count) / rate;
  }
  if (start)
    report();
}

} // namespace

int main(int count, char **arguments) {
  bool showsFrames = count > 1 && std::string(arguments[1]) == "--frames";
  int first = showsFrames ? 2 : 1;
  if (first == count) {
    std::fputs("usage: listen [--frames] SOUND.wav ...\n", stderr);
    return 2;
  }
  tenon::Context context;
  if (tenon_status status = context.create(detector_module)) {
    std::fprintf(stderr, "%s\n", tenon_status_message(status));
    return 1;
  }
  for (int index = first; index < count; ++index) {
    try {
      listen(context, arguments[index], showsFrames);
    } catch (const std::runtime_error &error) {
      std::fprintf(stderr, "%s: %s\n", arguments[index], error.what());
      return 1;
    }
  }
  return 0;
}
