// Classifies photographs with a pretrained ResNet-18, or fine-tunes it on a folder of pictures.
#include "common/command_line.hpp"
#include "common/pixel_range.hpp"
#include "resnet/flags.hpp"

int main(int argc, char** argv) {
  CLI::App app(
      "Classifies photographs with a pretrained ResNet-18. Without any, fine-tunes it on a folder of pictures.",
      "resnet");
  resnet::Flags flags;
  examples::add_training_flags(app, flags);
  CLI::Option* const photos = app.add_option("photos", flags.photos, "Image files to classify");
  app.add_option("--weights", flags.weights,
                 "A safetensors file or its folder; by default timm/resnet18.a1_in1k, from huggingface.co");
  app.add_option("--labels", flags.labels, "A file with a class's name on each line")->needs(photos);
  examples::add_number(app, "--image_size", flags.image_size, 32, 4096, "The side of the network's input");
  examples::add_pixel_range(app, flags.image);
  app.add_option(
         "--data_dir", flags.data_dir,
         "Has a folder of pictures for each class, or train/ and val/ or test/ that do; by default, generated pictures")
      ->excludes(photos);
  app.add_option("--model", flags.model, "Where the fine-tuned model is saved; --weights loads it")
      ->capture_default_str()
      ->excludes(photos);
  examples::add_switch(app, "--freeze_backbone", flags.freeze_backbone, "Train only the last layer");
  examples::add_number(app, "--epochs", flags.epochs, 1, 1'000'000, "Passes over the training pictures");
  examples::add_number(app, "--batch_size", flags.batch_size, 1, 1'000'000, "Pictures a step");
  examples::add_number(app, "--lr", flags.lr, 0.0, 1e30,
                       "The last layer's first learning rate; the others get a tenth");
  app.footer(
      "Downloads are kept in ~/.cache/sampan/models. HF_ENDPOINT names a mirror of the Hub, and with\n"
      "HF_HUB_OFFLINE=1 (or else TRANSFORMERS_OFFLINE) only the cache is used. https_proxy, no_proxy,\n"
      "CURL_CA_BUNDLE, SSL_CERT_FILE and SSL_CERT_DIR work as for curl. A wrong checksum points to a mirror or a\n"
      "proxy: try without it.");
  return examples::run(app, argc, argv, [&] { resnet::backends.chosen_by(flags)(flags); });
}
