// The transcribe example as a library, so that it loads its models once and is timed without that.
#define main transcribeMain
#include "main.cpp"
#undef main

#include <cstdlib>
#include <utility>

extern "C" void *open_transcriber(int count, char **arguments) {
  optind = 0;
  return new Transcriber(Options(count, arguments, {{"language", ""}, {"threads", "0"}}, {}));
}

/// Gives what the example prints, to read until the next call.
extern "C" const char *transcribe(void *transcriber, const char *path) {
  static char *text;
  static size_t size;
  std::free(text);
  std::FILE *terminal = std::exchange(stdout, open_memstream(&text, &size));
  static_cast<Transcriber *>(transcriber)->transcribe(path);
  std::fclose(std::exchange(stdout, terminal));
  return text;
}
