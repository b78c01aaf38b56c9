// Writes down the speech in a recording of any length, with Whisper. The encoder hears 30 s at a
// time, and --state keeps the decoder's caches in its context. It needs ../common beside it.
//
//   python prepare.py                    (a tiny model that babbles; or: prepare.py whisper-tiny)
//   cmake -B build && cmake --build build
//   build/transcribe model sound.wav
#include "Grammar.h"
#include "LogMel.h"
#include "Model.h"
#include "Options.h"
#include "Recording.h"
#include "decoder.h"
#include "encoder.h"

#include <cstdio>
#include <optional>

namespace {

constexpr const char *usage = R"(usage: transcribe [OPTIONS] MODEL_FOLDER SOUND
SOUND is WAV, or anything else that libsndfile reads; - is standard input.
  --language CODE   Such as en. The default is what the model hears in the first speech.
  --translate       Writes English, whatever is spoken
  --threads N       0 is one for each CPU (0)
  --show-tokens     Writes each window's start, mean log probability and tokens to standard error
)";

constexpr int bandCount = ENCODER_INPUT_FEATURES_COUNT / LogMel::frameCount;
constexpr int samplesPerTime = 2 * LogMel::hop;
/// Half of the decoder's positions, as in training. It stops a model that repeats itself.
constexpr size_t maxTokens = 224;

class Transcriber {
public:
  explicit Transcriber(const Options &options)
      : threads(options.getNumber("threads", 0, 1024)), encoder(encoder_module, threads),
        decoder(decoder_module, threads),
        vocabulary(loadJson<Vocabulary>(options.operands[0] + "/tokenizer.json")),
        grammar(loadJson<Grammar>(options.operands[0] + "/generation_config.json")),
        showsTokens(options.has("show-tokens")) {
    const std::string &code = options.getText("language");
    if (grammar.languages.empty()) {
      if (options.has("translate") || (!code.empty() && code != "en"))
        throw std::runtime_error("this model knows only English");
      return;
    }
    task = grammar.tasks.at(options.has("translate") ? "translate" : "transcribe");
    if (code.empty())
      return;
    auto found = grammar.languages.find("<|" + code + "|>");
    if (found == grammar.languages.end())
      throw std::runtime_error("the model knows no language " + code);
    language = found->second;
  }

  void transcribe(const std::string &path) {
    Recording recording(path, LogMel::rate);
    std::vector<float> window;
    for (offset = 0; recording.fill(window, LogMel::sampleCount), !window.empty();) {
      std::vector<float> features = logMel.compute(window);
      encoding = encoder.call(
          {{"input_features", tenon::view(features.data(), {1, bandCount, LogMel::frameCount})}});
      int64_t done = printSegments(decode(), std::ssize(window));
      window.erase(window.begin(), window.begin() + done);
      offset += done;
    }
  }

private:
  /// The call that does not use the caches starts them anew from the encoder's output.
  std::span<float> predict(Token token, bool usesCache = true) {
    return decoder.predict({
        {"input_ids", tenon::view(&token, {1, 1})},
        {"encoder_hidden_states", encoding},
        {"use_cache_branch", tenon::view(&usesCache, {1})},
    });
  }

  Token detectLanguage(std::span<const float> logits) const {
    auto getScore = [&](const auto &entry) { return logits[entry.second]; };
    return std::ranges::max_element(grammar.languages, {}, getScore)->second;
  }

  /// Gives the likeliest token at each step, or nothing if the window has no speech.
  Tokens decode() {
    std::span<float> logits = predict(grammar.start, false);
    grammar.checkFits(logits);
    double silence = std::exp(logits[grammar.noSpeech] - logSum(logits));
    std::optional<Token> heard = language;
    if (task) {
      heard = language ? *language : detectLanguage(logits);
      predict(*heard);
      logits = predict(*task);
    }

    Tokens tokens;
    double logProbability = 0;
    while (tokens.size() < maxTokens) {
      grammar.restrict(logits, tokens);
      Token token = std::ranges::max_element(logits) - logits.begin();
      logProbability += logits[token] - logSum(logits);
      if (token == grammar.end)
        break;
      tokens.push_back(token);
      logits = predict(token);
    }
    logProbability /= double(tokens.size() + 1);
    if (showsTokens) {
      std::fprintf(stderr, "%.2f %.5f:", double(offset) / LogMel::rate, logProbability);
      for (Token token : tokens)
        std::fprintf(stderr, " %d", int(token));
      std::fputc('\n', stderr);
    }
    // The thresholds are those of Whisper's paper.
    if (silence > 0.6 && logProbability < -1)
      return {};
    language = heard;
    return tokens;
  }

  /// Gives how many of the window's samples are dealt with. A segment that the window cuts short is
  /// left for the next one, which starts where the last whole segment ended, and so between words.
  int64_t printSegments(const Tokens &tokens, int64_t length) const {
    std::optional<int64_t> start;
    int64_t done = 0;
    std::string bytes;
    for (Token token : tokens) {
      int64_t time = std::min((token - grammar.firstTime) * samplesPerTime, length);
      if (!grammar.isTime(token)) {
        bytes += vocabulary.getBytes(token);
      } else if (!start) {
        start = time;
      } else {
        print(*start, done = time, bytes);
        start.reset();
        bytes.clear();
      }
    }
    if (start && done > 0)
      return done;
    if (start)
      print(*start, length, bytes);
    return length;
  }

  void print(int64_t start, int64_t end, const std::string &bytes) const {
    // What starts after the end of the sound is made up.
    if (bytes.empty() || start == end)
      return;
    std::string text = CharacterStream().add(bytes, true);
    std::printf("[%7.2f %7.2f]", double(offset + start) / LogMel::rate,
                double(offset + end) / LogMel::rate);
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::putchar('\n');
    std::fflush(stdout);
  }

  Threads threads;
  Model encoder, decoder;
  Vocabulary vocabulary;
  Grammar grammar;
  LogMel logMel{bandCount};
  bool showsTokens;
  std::optional<Token> language, task;
  /// The window's first sample in the recording, and what the encoder made of it.
  int64_t offset = 0;
  tenon_tensor encoding = {};
};

} // namespace

int main(int count, char **arguments) try {
  Options options(count, arguments, {{"language", ""}, {"threads", "0"}},
                  {"translate", "show-tokens"});
  if (options.operands.size() != 2)
    throw UsageError("name the model's folder and a sound file");
  Transcriber(options).transcribe(options.operands[1]);
  return 0;
} catch (const UsageError &error) {
  std::fprintf(stderr, "transcribe: %s\n%s", error.what(), usage);
  return 2;
} catch (const std::exception &error) {
  std::fprintf(stderr, "transcribe: %s\n", error.what());
  return 1;
}
