// Which tokens Whisper may write next. A transcript is segments of the form TIME TEXT... TIME, with
// times that never go back, and may stop within its last one.
#pragma once

#include "Vocabulary.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

/// The logarithm of the sum of the exponentials.
inline double logSum(std::span<const float> logits) {
  float largest = logits.empty() ? -INFINITY : std::ranges::max(logits);
  if (largest == -INFINITY)
    return largest;
  double sum = 0;
  for (float logit : logits)
    sum += std::exp(logit - largest);
  return largest + std::log(sum);
}

/// The vocabulary has text, then `end`, then other special tokens, and then a time for every 20 ms.
struct Grammar {
  /// Reads a generation_config.json. Models for English alone have no languages and no tasks.
  explicit Grammar(const Json &config)
      : start(config.at("decoder_start_token_id")), end(config.at("eos_token_id")),
        firstTime(config.at("no_timestamps_token_id").get<Token>() + 1), noSpeech(firstTime - 2),
        languages(config.value("lang_to_id", Names())), tasks(config.value("task_to_id", Names())),
        suppressed(config.at("suppress_tokens").get<Tokens>()) {}

  /// Throws unless every token that the methods index with has a score.
  void checkFits(std::span<const float> logits) const {
    bool fits = 0 < end && end < noSpeech && firstTime + latestFirstTime < std::ssize(logits);
    for (Token token : suppressed)
      fits &= token >= 0 && token < firstTime;
    for (const auto &[name, token] : languages)
      fits &= token >= 0 && token < firstTime;
    if (!fits)
      throw std::runtime_error("generation_config.json does not fit the compiled model");
  }

  bool isTime(Token token) const { return token >= firstTime; }

  /// Sets the scores of what may not follow `written` to minus infinity.
  void restrict(std::span<float> logits, const Tokens &written) const {
    Token count = std::ssize(logits);
    auto forbid = [&](Token from, Token to) {
      std::fill(logits.begin() + from, logits.begin() + to, -INFINITY);
    };
    forbid(end + 1, firstTime);
    for (Token token : suppressed)
      forbid(token, token + 1);

    auto time = std::find_if(written.rbegin(), written.rend(), [&](Token t) { return isTime(t); });
    if (time == written.rend()) {
      forbid(0, firstTime);
      forbid(firstTime + latestFirstTime + 1, count);
    } else if (time != written.rbegin()) { // within a segment
      forbid(firstTime, *time + 1);
    } else if (written.size() > 1 && !isTime(time[1])) { // after its end
      forbid(0, end);
      forbid(firstTime, *time);
    } else { // after its start
      forbid(firstTime, count);
    }
    // Neighbouring times share their probability, so they compete with text as one.
    if (logSum(logits.subspan(firstTime)) > std::ranges::max(logits.first(firstTime)))
      forbid(0, firstTime);
  }

  using Names = std::map<std::string, Token>;
  /// One second, lest the model skip the first words.
  static constexpr Token latestFirstTime = 50;

  Token start, end, firstTime, noSpeech;
  Names languages, tasks;
  Tokens suppressed;
};
