// Trains a character-level GPT on a text file, saves it, and samples from it.
#include "common/command_line.hpp"
#include "gpt/flags.hpp"

int main(int argc, char** argv) {
  using examples::add_number;
  constexpr sampan::Index zero = 0;
  constexpr sampan::Index one = 1;
  constexpr sampan::Index many = 1'000'000'000;
  constexpr sampan::Index large = 65536;

  CLI::App app("Trains a character-level GPT on a text file, saves it, and samples from it.", "gpt");
  gpt::Flags flags;
  examples::add_training_flags(app, flags);
  CLI::Option* const text = app.add_option("--text", flags.text, "The file to learn; by default, generated sentences");
  app.add_option("--encoding", flags.encoding, "The file's, as iconv -l names it")->capture_default_str();
  app.add_option("--model", flags.model, "Where the model is saved")->capture_default_str();
  app.add_flag("--sample_only", flags.sample_only, "Sample from the saved model, without training")->excludes(text);
  add_number(app, "--context", flags.context, one, large, "Characters that the model reads at once");
  add_number(app, "--width", flags.width, one, large, "Features of each; a multiple of the heads");
  add_number(app, "--heads", flags.heads, one, large, "Heads of each attention");
  add_number(app, "--layers", flags.layers, one, sampan::Index{1024}, "Transformer blocks");
  add_number(app, "--dropout", flags.dropout, 0.0, 1.0, "The share of activations that training drops");
  add_number(app, "--steps", flags.steps, one, many, "Steps to train for, over which the rate falls");
  add_number(app, "--batch_size", flags.batch_size, one, large, "Windows of the text a step");
  add_number(app, "--lr", flags.lr, 0.0, 1e30, "The highest learning rate");
  app.add_option("--prompt", flags.prompt, "What the sample starts with");
  add_number(app, "--length", flags.length, zero, many, "Characters to sample");
  add_number(app, "--temperature", flags.temperature, 0.0, 1e30, "Lower is tamer; 0 takes the likeliest character");
  add_number(app, "--top_k", flags.top_k, zero, many, "Draw from this many of the likeliest; 0 is all");
  return examples::run(app, argc, argv, [&] {
    if (flags.width % flags.heads != 0) throw CLI::ValidationError("--width", "needs a multiple of --heads");
    gpt::backends.chosen_by(flags)(flags);
  });
}
