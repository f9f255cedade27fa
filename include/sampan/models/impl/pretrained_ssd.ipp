// The bodies of models/pretrained_ssd.hpp.
#pragma once

#include <sampan/models/pretrained_ssd.hpp>

namespace sampan::models {

SAMPAN_BODY PretrainedSsd::PretrainedSsd(const std::filesystem::path& path)
    : origin_(detail::display_name(path)), file_(open(path, converted_)), prefix_(detail::find_weights(file_, {})) {
  is_backbone_ = file_.find(prefix_ + "conv_stem.weight") != nullptr;
  if (const std::optional<DetectorSettings> stored = detail::stored_settings(file_)) settings_ = *stored;
  const io::TensorInfo* const last =
      file_.find(detail::text(prefix_, is_backbone_ ? "" : "backbone.", "blocks.4.1.conv_pw.weight"));
  if (last == nullptr || last->dims.rank() != 4 || !settings_.mobilenet) {
    detail::fail<IoError>(origin_, ": these are not the weights of a MobileNet-v1, under Sampan's or timm's names");
  }
  if (!settings_.classes.empty()) return;
  settings_.set_width(static_cast<double>(last->dims[0]) / 1024);
  settings_.mobilenet->rectifier = recorded_rectifier();
  if (!is_timm()) return;
  settings_.mobilenet->rectifier = Rectifier::relu6;
  settings_.input.order = vision::ChannelOrder::rgb;
  settings_.input.scale.fill(1 / 127.5);
}

SAMPAN_BODY io::SafetensorsReader PretrainedSsd::open(const std::filesystem::path& path, Bytes& converted) {
  std::error_code ignored;
  const std::filesystem::path file = detail::saved_detector_at(path);
  if (file == path || exists(file, ignored)) return io::SafetensorsReader(file);
  if (detail::is_paddle_ssd_folder(path)) {
    converted = std::make_shared<const std::vector<std::byte>>(detail::paddle_ssd_as_safetensors(path));
    return io::SafetensorsReader(*converted);
  }
  detail::fail<IoError>(detail::display_name(path), ": the folder has no ", detector_file_name,
                        ", no checkpoint, and none of Paddle's variables, such as conv2d_0.w_0");
}

SAMPAN_BODY bool PretrainedSsd::works_alike(const DetectorSettings& settings) const {
  const auto choices = [](const DetectorSettings& each) {
    return std::pair(each.mobilenet && each.mobilenet->rectifier == Rectifier::relu6,
                     each.input.order == vision::ChannelOrder::rgb);
  };
  return choices(settings) == choices(settings_);
}

SAMPAN_BODY Rectifier PretrainedSsd::recorded_rectifier() const {
  const auto recorded = detail::recorded_setting(file_, prefix_, detail::mobilenet_rectifier_key);
  if (!recorded) return Rectifier::unstated;
  return *recorded == "relu6" ? Rectifier::relu6 : Rectifier::relu;
}

SAMPAN_BODY bool PretrainedSsd::has_priors_of(const DetectorSettings& settings) const {
  if (!settings_.classes.empty() || converted_ != nullptr) return settings.priors == settings_.priors;
  for (std::size_t map = 0; map < settings.priors.size(); ++map) {
    const io::TensorInfo* const bias = file_.find(detail::text(prefix_, "heads.", map, ".location.bias"));
    if (bias == nullptr || bias->dims.product() != 4 * std::ssize(settings.priors[map])) return false;
  }
  return true;
}

SAMPAN_BODY Index PretrainedSsd::stored_classes() const {
  const io::TensorInfo* const scores = file_.find(prefix_ + "heads.0.score.bias");
  const io::TensorInfo* const locations = file_.find(prefix_ + "heads.0.location.bias");
  if (scores == nullptr || locations == nullptr) return 0;
  return 4 * scores->dims.product() / std::max<Index>(locations->dims.product(), 1);
}

SAMPAN_BODY std::vector<std::string> PretrainedSsd::drop_other_heads(std::vector<detail::StateEntry>& entries,
                                                                     const DetectorSettings& settings) const {
  const auto drop = [&](std::string_view part) {
    std::erase_if(entries, [&](const detail::StateEntry& entry) {
      return entry.name.starts_with("heads.") && entry.name.find(part) != std::string::npos;
    });
  };
  const Index classes = stored_classes();
  if (classes == 0) return {};
  if (!has_priors_of(settings)) {
    drop("");
    return {"the heads are left fresh, since the file's are for other priors"};
  }
  if (classes != std::ssize(settings.classes)) {
    drop(".score.");
    return {detail::text("the class heads are left fresh, since the file's are for ", classes,
                         " classes and these for ", settings.classes.size(), ", with the background")};
  }
  if (settings_.classes.empty() || settings_.classes == settings.classes) return {};
  return {"the class heads are loaded, though the file's classes have other names or another order"};
}

SAMPAN_BODY std::vector<std::string> PretrainedSsd::load(std::vector<detail::StateEntry> entries,
                                                         const DetectorSettings& settings) const {
  std::vector<std::string> notes = drop_other_heads(entries, settings);
  if (is_timm() && works_alike(settings))
    notes.emplace_back("the weights are taken for timm's, with ReLU6 and red first");
  if (is_backbone_) notes.emplace_back("the extra layers and the heads are left fresh, since the file is a backbone");
  for (const auto& [part, title] : {std::pair{"extras.", "extra layers"}, std::pair{"heads.", "heads"}}) {
    const std::string start = prefix_ + part;
    const auto in_file = [&](const io::TensorInfo& tensor) { return tensor.name.starts_with(start); };
    if (std::ranges::any_of(file_.tensors(), in_file)) continue;
    const auto in_part = [name = part](const detail::StateEntry& entry) { return entry.name.starts_with(name); };
    if (std::erase_if(entries, in_part) > 0) {
      notes.push_back(detail::text("the ", title, " are left fresh, since the file has none"));
    }
  }
  const detail::LoadPlan plan(file_, std::move(entries), prefix_);
  io::LoadReport faults = plan.report();
  std::erase_if(faults.unexpected, is_head);
  if (!faults.complete()) {
    detail::fail<IoError>(origin_, ": the weights do not fit the network, which is unchanged:\n", faults);
  }
  plan.apply();
  return notes;
}

SAMPAN_BODY bool PretrainedSsd::is_head(const std::string& name) {
  return std::ranges::any_of(std::array{"heads.", "classifier.", "conv_head.", "norm_head."},
                             [&](const char* start) { return name.starts_with(start); });
}

}  // namespace sampan::models
