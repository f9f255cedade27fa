// Saving a trained model without losing any file.
#pragma once

#include <filesystem>
#include <iostream>
#include <sampan/io/run_output.hpp>
#include <string>

namespace examples {

/// Locks the one file that a run saves, which must not be the run's own input.
inline sampan::io::RunOutput model_output(const std::filesystem::path& model, const std::filesystem::path& input) {
  if (std::error_code absent; equivalent(model, input, absent)) {
    throw sampan::IoError(model.string() + ": this run reads it, so it cannot save there; choose another --model");
  }
  return sampan::io::RunOutput::file(model);
}

/// Saves, and says where another run's file has gone.
inline void save_model(sampan::io::RunOutput& output, const std::filesystem::path& model,
                       const sampan::io::RunOutput::Write& write) {
  if (const auto kept = output.save(model, write)) {
    std::cout << "an earlier run's model is kept as " << kept->string() << '\n';
  }
}

}  // namespace examples
