// Chats with a language model. --state keeps its KV cache in the context, so each call takes only
// the tokens that are new, in this turn and in all later ones. It needs ../common beside it.
//
//   python prepare.py                    (a tiny model that babbles; or: prepare.py smollm2)
//   cmake -B build && cmake --build build
//   build/chat model/tokenizer.json
#include "Model.h"
#include "Options.h"
#include "Sampler.h"
#include "Tokenizer.h"
#include "decoder.h"

#include <unistd.h>

#include <iostream>
#include <optional>

namespace {

constexpr const char *usage = R"(usage: chat [OPTIONS] TOKENIZER.json
Each line is a message. One that ends in \ goes on in the next, and /new starts over.
  --system TEXT     What the model is told first
  --temperature T   0 always takes the likeliest token (0.7)
  --top-k K         Draws from the K likeliest tokens, or with 0 from all (40)
  --top-p P         And of those, from the fewest that have P of the probability (0.9)
  --seed N          Makes the answers repeatable
  --max-tokens N    The longest answer (1024)
  --chunk N         The most tokens in one call (256)
  --threads N       0 is one for each CPU (0)
  --show-tokens     Writes the tokens of each prompt and answer to standard error
)";
constexpr int million = 1'000'000;

/// The model, and how much of a conversation is in its cache.
class Decoder {
public:
  Decoder(const Threads &threads, size_t chunk) : model(decoder_module, threads), chunk(chunk) {}

  /// Gives the scores of the token that follows. Attention's working memory grows with the tokens
  /// of a call, so a long prompt goes in chunks.
  std::span<const float> read(std::span<const Token> tokens) {
    for (; tokens.size() > chunk; tokens = tokens.subspan(chunk))
      readChunk(tokens.first(chunk));
    return readChunk(tokens);
  }

  void forget() {
    model.forget();
    length = 0;
  }

private:
  std::span<const float> readChunk(std::span<const Token> tokens) {
    int64_t count = std::ssize(tokens);
    mask.resize(length + count, 1);
    std::vector<int64_t> positions(count);
    std::iota(positions.begin(), positions.end(), length);
    std::span<const float> logits = model.predict({
        {"input_ids", tenon::view(tokens.data(), {1, count})},
        {"attention_mask", tenon::view(mask.data(), {1, length + count})},
        {"position_ids", tenon::view(positions.data(), {1, count})},
    });
    length += count;
    return logits;
  }

  Model model;
  size_t chunk;
  int64_t length = 0;
  std::vector<int64_t> mask;
};

/// A conversation in the ChatML format, in which a turn is <|im_start|>ROLE\nTEXT<|im_end|>\n.
class Chat {
public:
  explicit Chat(const Options &options)
      : sampler(options.getNumber("temperature", 0.0, 100.0),
                options.getNumber("top-k", 0, million), options.getNumber("top-p", 0.0, 1.0),
                options.getNumber<uint32_t>("seed", 0, UINT32_MAX)),
        maxTokens(options.getNumber("max-tokens", 0, million)),
        showsTokens(options.has("show-tokens")), system(options.getText("system")),
        threads(options.getNumber("threads", 0, 1024)),
        decoder(threads, options.getNumber("chunk", 1, million)),
        tokenizer(loadJson<Tokenizer>(options.operands[0])),
        turnStart(tokenizer.getMarker("<|im_start|>")), turnEnd(tokenizer.getMarker("<|im_end|>")),
        textEnd(tokenizer.getMarker("<|endoftext|>")) {
    restart();
  }

  void restart() {
    decoder.forget();
    unread.clear();
    if (!system.empty()) {
      openTurn("system", system);
      closeTurn();
    }
  }

  /// Writes the answer as it comes. Gives false if the context has filled up.
  bool answer(const std::string &message) {
    openTurn("user", message);
    closeTurn();
    openTurn("assistant", "");
    show("prompt:", unread);

    CharacterStream characters;
    Tokens answer;
    bool fits = true;
    try {
      while (answer.size() < maxTokens) {
        Token token = sampler.draw(decoder.read(unread));
        unread.clear();
        if (token == turnEnd || token == textEnd)
          break;
        unread.push_back(token);
        answer.push_back(token);
        std::cout << characters.add(tokenizer.getBytes(token)) << std::flush;
      }
    } catch (const CacheFull &) {
      fits = false;
    }
    std::cout << characters.add("", true) << std::endl;
    show("answer:", answer);
    closeTurn();
    return fits;
  }

private:
  void openTurn(const std::string &role, const std::string &text) {
    unread.push_back(turnStart);
    tokenizer.encode(role + '\n' + text, unread);
  }

  void closeTurn() {
    unread.push_back(turnEnd);
    tokenizer.encode("\n", unread);
  }

  void show(std::string line, const Tokens &tokens) const {
    if (!showsTokens)
      return;
    for (Token token : tokens)
      line.append(" ").append(std::to_string(token));
    std::cerr << line << '\n';
  }

  Sampler sampler;
  size_t maxTokens;
  bool showsTokens;
  std::string system;
  Threads threads;
  Decoder decoder;
  Tokenizer tokenizer;
  Token turnStart, turnEnd, textEnd;
  /// The end of the conversation, which the model has yet to read.
  Tokens unread;
};

std::optional<std::string> readMessage() {
  if (isatty(STDIN_FILENO))
    std::cerr << "> ";
  std::string message;
  if (!std::getline(std::cin, message))
    return std::nullopt;
  for (std::string line; message.ends_with('\\') && std::getline(std::cin, line); message += line)
    message.back() = '\n';
  return message;
}

} // namespace

int main(int count, char **arguments) try {
  Options options(count, arguments,
                  {{"system", "You are a helpful assistant."},
                   {"temperature", "0.7"},
                   {"top-k", "40"},
                   {"top-p", "0.9"},
                   {"seed", std::to_string(std::random_device()())},
                   {"max-tokens", "1024"},
                   {"chunk", "256"},
                   {"threads", "0"}},
                  {"show-tokens"});
  if (options.operands.size() != 1)
    throw UsageError("name the model's tokenizer");
  Chat chat(options);
  while (std::optional<std::string> message = readMessage()) {
    if (*message == "/new") {
      chat.restart();
    } else if (!message->empty() && !chat.answer(*message)) {
      std::cerr << "chat: the context is full, so the conversation ends here; for a longer one, "
                   "build with a larger -DCONTEXT\n";
      return 3;
    }
  }
  return 0;
} catch (const UsageError &error) {
  std::cerr << "chat: " << error.what() << '\n' << usage;
  return 2;
} catch (const std::exception &error) {
  std::cerr << "chat: " << error.what() << '\n';
  return 1;
}
