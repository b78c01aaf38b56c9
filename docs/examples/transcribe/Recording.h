// Reads a sound file piece by piece, as one channel at a chosen rate. It may be a pipe.
#pragma once

#include <sndfile.hh>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

class Recording {
public:
  Recording(const std::string &path, int rate) : path(path), file(path) {
    if (file.error())
      fail(file.strError());
    soxr_error_t error = nullptr;
    resampler.reset(soxr_create(file.samplerate(), rate, 1, &error, nullptr, nullptr, nullptr));
    if (error || (error = soxr_set_input_fn(resampler.get(), supply, this, pieceLength)))
      fail(error);
    frames.resize(pieceLength * file.channels());
  }
  /// The resampler points to this object.
  Recording(Recording &&) = delete;

  /// Appends to `samples` until there are `count`, or the sound ends.
  void fill(std::vector<float> &samples, size_t count) {
    size_t done = samples.size();
    samples.resize(count);
    samples.resize(done + soxr_output(resampler.get(), samples.data() + done, count - done));
    if (file.error())
      fail(file.strError());
    if (soxr_error_t error = soxr_error(resampler.get()))
      fail(error);
    if (!std::ranges::all_of(samples, [](float sample) { return std::abs(sample) < 1e9f; }))
      fail("a sample is far too large, or not a number");
  }

private:
  static constexpr size_t pieceLength = 4096;

  /// Gives the resampler the mean of the channels.
  static size_t supply(void *pointer, soxr_in_t *data, size_t wanted) {
    auto &self = *static_cast<Recording *>(pointer);
    int channels = self.file.channels();
    sf_count_t count = self.file.readf(self.frames.data(), std::min(wanted, pieceLength));
    for (sf_count_t index = 0; index < count; ++index) {
      const float *frame = &self.frames[index * channels];
      self.frames[index] = std::accumulate(frame, frame + channels, 0.0f) / float(channels);
    }
    *data = self.frames.data();
    return count;
  }

  [[noreturn]] void fail(const char *problem) const {
    throw std::runtime_error(path + ": " + problem);
  }

  std::string path;
  SndfileHandle file;
  std::unique_ptr<soxr, decltype(&soxr_delete)> resampler{nullptr, soxr_delete};
  std::vector<float> frames;
};
