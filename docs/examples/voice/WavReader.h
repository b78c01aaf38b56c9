// Reads a WAV file of 16-bit samples piece by piece, without seeking, so that it may be a pipe.
#pragma once

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>

class WavReader {
public:
  explicit WavReader(const std::string &path) : file(path, std::ios::binary) {
    if (!file)
      throw std::runtime_error("cannot open this file");
    std::string kind = readTag();
    file.ignore(4);
    if (kind != "RIFF" || readTag() != "WAVE")
      throw std::runtime_error("this is not a WAV file");
    for (std::string tag = readTag(); tag != "data"; tag = readTag()) {
      int64_t size = readNumber(4);
      if (!file)
        throw std::runtime_error("the file ends before its samples");
      if (tag == "fmt ")
        size -= readFormat(size);
      file.ignore(size + size % 2);
    }
    if (channels == 0)
      throw std::runtime_error("the file does not say what its samples are");
    remaining = readNumber(4) / (2 * channels);
  }

  int64_t getRate() const { return rate; }

  /// Fills `samples` with the mean of the channels, from -1 to 1, and with silence after the end.
  /// Gives the number that were read.
  int read(float *samples, int count) {
    std::fill_n(samples, count, 0.0f);
    for (int index = 0; index < count; ++index, --remaining) {
      float sum = 0;
      for (int channel = 0; channel < channels && remaining > 0; ++channel)
        sum += float(int16_t(readNumber(2))) / 32768;
      if (remaining == 0 || !file)
        return index;
      samples[index] = sum / float(channels);
    }
    return count;
  }

private:
  std::string readTag() {
    std::string tag(4, '\0');
    file.read(tag.data(), 4);
    return tag;
  }

  int64_t readNumber(int bytes) {
    int64_t number = 0;
    for (int byte = 0; byte < bytes; ++byte)
      number |= int64_t(file.get() & 0xff) << 8 * byte;
    return number;
  }

  /// Gives how much of the chunk it has read.
  int64_t readFormat(int64_t size) {
    constexpr int64_t integers = 1, extensible = 0xfffe, length = 16;
    int64_t encoding = readNumber(2);
    channels = int(readNumber(2));
    rate = readNumber(4);
    file.ignore(6);
    if (size < length || (encoding != integers && encoding != extensible) || readNumber(2) != 16)
      throw std::runtime_error("the samples must be 16-bit integers; convert them, as with sox");
    return length;
  }

  std::ifstream file;
  int channels = 0;
  int64_t rate = 0, remaining = 0;
};
