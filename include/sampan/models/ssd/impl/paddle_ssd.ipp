// The bodies of models/ssd/paddle_ssd.hpp.
#pragma once

#include <sampan/models/ssd/paddle_ssd.hpp>

namespace sampan::detail {

struct PaddleName {
  std::string ours;
  std::string theirs;
};

/// Paddle numbers each kind of layer in the order in which the network makes them.
inline std::vector<PaddleName> paddle_ssd_names() {
  std::vector<PaddleName> names;
  int dense = 0;
  int depthwise = 0;
  int norms = 0;
  const auto add_unit = [&](const std::string& conv, const std::string& norm, bool is_depthwise = false) {
    names.push_back({conv + ".weight",
                     is_depthwise ? text("depthwise_conv2d_", depthwise++, ".w_0") : text("conv2d_", dense++, ".w_0")});
    for (const auto& [ours, theirs] : {std::pair{".weight", ".w_0"}, std::pair{".bias", ".b_0"},
                                       std::pair{".running_mean", ".w_1"}, std::pair{".running_var", ".w_2"}}) {
      names.push_back({norm + ours, text("batch_norm_", norms, theirs)});
    }
    ++norms;
  };
  add_unit("backbone.conv_stem", "backbone.bn1");
  int stage = 0;
  for (const int blocks : {1, 2, 2, 6, 2}) {
    for (int block = 0; block < blocks; ++block) {
      const std::string path = text("backbone.blocks.", stage, ".", block);
      add_unit(path + ".conv_dw", path + ".bn1", true);
      add_unit(path + ".conv_pw", path + ".bn2");
    }
    ++stage;
  }
  for (int extra = 0; extra < 4; ++extra) {
    for (const int unit : {1, 2}) add_unit(text("extras.", extra, ".conv", unit), text("extras.", extra, ".bn", unit));
  }
  for (int head = 0; head < 6; ++head) {
    for (const char* part : {".location", ".score"}) {
      names.push_back({text("heads.", head, part, ".weight"), text("conv2d_", dense, ".w_0")});
      names.push_back({text("heads.", head, part, ".bias"), text("conv2d_", dense++, ".b_0")});
    }
  }
  return names;
}

SAMPAN_BODY bool is_paddle_ssd_folder(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::ranges::any_of(paddle_ssd_names(),
                             [&](const PaddleName& name) { return exists(folder / name.theirs, ignored); });
}

SAMPAN_BODY std::vector<std::byte> paddle_ssd_as_safetensors(const std::filesystem::path& folder) {
  io::SafetensorsWriter writer;
  std::string missing;
  for (const auto& [ours, theirs] : paddle_ssd_names()) {
    std::error_code ignored;
    if (exists(symlink_status(folder / theirs, ignored))) {
      WriterAccess::add(writer, ours, PaddleVariable::read(folder / theirs));
    } else if (ours.starts_with("backbone.")) {
      missing += text(missing.empty() ? "" : ", ", theirs);
    }
  }
  if (!missing.empty()) fail<IoError>(display_name(folder), ": these files of the backbone are missing: ", missing);
  return writer.to_bytes();
}

}  // namespace sampan::detail
