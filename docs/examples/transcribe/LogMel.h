// What Whisper hears: the log-mel spectrogram of 30 s of sound, with a frame every 10 ms.
#pragma once

#include <kiss_fftr.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <new>
#include <numbers>
#include <span>
#include <vector>

class LogMel {
public:
  static constexpr int rate = 16000, hop = 160, frameCount = 3000, sampleCount = frameCount * hop;

  explicit LogMel(int bandCount) : bands(bandCount) {
    if (!transform)
      throw std::bad_alloc();
    for (int index = 0; index < frameLength; ++index)
      taper[index] = float(std::pow(std::sin(std::numbers::pi * index / frameLength), 2));
    // Triangles of equal area, each from the peak of the one before to that of the next.
    auto getEdge = [&](int index) { return toHertz(toMel(rate / 2) * index / (bandCount + 1)); };
    for (int band = 0; band < bandCount; ++band) {
      double low = getEdge(band), peak = getEdge(band + 1), high = getEdge(band + 2);
      for (int bin = 0; bin < binCount; ++bin) {
        double hertz = double(bin) * rate / frameLength;
        double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
        if (height > 0)
          bands[band].push_back({bin, float(2 * height / (high - low))});
      }
    }
  }

  /// Gives [bands, frameCount]. Silence follows `samples` if they are fewer than `sampleCount`.
  std::vector<float> compute(std::span<const float> samples) const {
    std::vector<float> features(bands.size() * frameCount);
    std::array<float, frameLength> frame;
    std::array<kiss_fft_cpx, binCount> spectrum;
    for (int time = 0; time < frameCount; ++time) {
      for (int index = 0; index < frameLength; ++index) {
        // A frame is centred on its time, and the sound is mirrored at both ends.
        int position = std::abs(time * hop + index - frameLength / 2);
        position = std::min(position, 2 * (sampleCount - 1) - position);
        frame[index] = position < std::ssize(samples) ? samples[position] * taper[index] : 0;
      }
      kiss_fftr(transform.get(), frame.data(), spectrum.data());
      for (size_t band = 0; band < bands.size(); ++band) {
        float power = 0;
        for (auto [bin, weight] : bands[band])
          power += weight * (spectrum[bin].r * spectrum[bin].r + spectrum[bin].i * spectrum[bin].i);
        features[band * frameCount + time] = std::log10(std::max(power, 1e-10f));
      }
    }
    float floor = std::ranges::max(features) - 8;
    for (float &feature : features)
      feature = std::max(feature, floor) / 4 + 1;
    return features;
  }

private:
  static constexpr int frameLength = 400, binCount = frameLength / 2 + 1;

  /// Slaney's scale: 15 mels in a line up to 1 kHz, and then 27 for each factor of 6.4.
  static double toMel(double hertz) {
    return hertz < 1000 ? hertz * 15 / 1000 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
  }
  static double toHertz(double mel) {
    return mel < 15 ? mel * 1000 / 15 : 1000 * std::pow(6.4, (mel - 15) / 27);
  }

  struct Term {
    int bin;
    float weight;
  };
  struct Free {
    void operator()(kiss_fftr_cfg owned) const { kiss_fftr_free(owned); }
  };
  std::vector<std::vector<Term>> bands;
  std::array<float, frameLength> taper;
  std::unique_ptr<kiss_fftr_state, Free> transform{
      kiss_fftr_alloc(frameLength, 0, nullptr, nullptr)};
};
