// Saving a trained model without losing any file.
#pragma once

#include <filesystem>
#include <iostream>
#include <sampan/io/files/atomic_file.hpp>
#include <string>

namespace examples {

/// So that a path that cannot be written, or that is the run's own input, fails before the training and not after it.
inline void check_model_path(const std::filesystem::path& model, const std::filesystem::path& input) {
  if (std::error_code absent; equivalent(model, input, absent)) {
    throw sampan::IoError(model.string() + ": this run reads it, so it cannot save there; choose another --model");
  }
  static_cast<void>(sampan::io::AtomicFile(model));
}

/// Copies the file that is about to be replaced, if there is one.
inline void keep_earlier_model(const std::filesystem::path& model) {
  if (!exists(model)) return;
  std::filesystem::path kept = model;
  for (int number = 1; exists(kept); ++number) {
    kept.replace_filename("earlier-" + std::to_string(number) + model.extension().string());
  }
  copy_file(model, kept);
  std::cout << "an earlier run's model is kept as " << kept.string() << '\n';
}

}  // namespace examples
