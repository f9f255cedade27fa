// Weights to fine-tune MobileNet-SSD from. Link sampan::vision.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <sampan/models/ssd/detector_file.hpp>
#include <sampan/models/ssd/paddle_ssd.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::models {

/// A saved detector or its folder; a checkpoint, or a folder of them; Paddle's folder of one file for each variable; or
/// ImageNet weights in safetensors under timm's names. Anything else, a missing path included, is an IoError.
class PretrainedSsd {
 public:
  explicit PretrainedSsd(const std::filesystem::path& path)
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
    if (!is_timm()) return;
    settings_.mobilenet->rectifier = Rectifier::relu6;
    settings_.input.order = vision::ChannelOrder::rgb;
    settings_.input.scale.fill(1 / 127.5);
  }

  /// What the weights were trained with, as far as the file tells; `classes` is empty unless it lists its settings.
  /// Give the network to be trained these settings, with your own classes.
  const DetectorSettings& settings() const { return settings_; }

  /// `settings` are those of `net`. Heads for another number of classes or other priors, and layers after the backbone
  /// that the file lacks, keep their values; the result says so, in sentences for the user. If anything else does not
  /// fit, it throws an IoError, and `net` is unchanged.
  template <AnyDevice Device>
  std::vector<std::string> load_into(MobileNetSsd<Device>& net, const DetectorSettings& settings) const {
    detail::check_settings_fit("PretrainedSsd", net, settings);
    const bool is_certain = !settings_.classes.empty() || converted_ != nullptr;
    if (is_certain && !works_alike(settings)) {
      detail::fail<ValueError>(origin_,
                               ": the weights are for another rectifier or channel order; start from settings()");
    }
    return load(is_backbone_ ? detail::collect_state(net.backbone) : detail::collect_state(net), settings);
  }

 private:
  using Bytes = std::shared_ptr<const std::vector<std::byte>>;

  static io::SafetensorsReader open(const std::filesystem::path& path, Bytes& converted) {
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

  /// A backbone's file says nothing of its activation or its input, but a checkpoint is surely not timm's.
  bool is_timm() const { return is_backbone_ && prefix_.empty(); }

  bool works_alike(const DetectorSettings& settings) const {
    const auto rectifier = [](const DetectorSettings& each) {
      return each.mobilenet.value_or(MobileNetOptions{}).rectifier;
    };
    return rectifier(settings) == rectifier(settings_) && settings.input.order == settings_.input.order;
  }

  /// Where the file does not list its priors, their numbers decide.
  bool has_priors_of(const DetectorSettings& settings) const {
    if (!settings_.classes.empty() || converted_ != nullptr) return settings.priors == settings_.priors;
    for (std::size_t map = 0; map < settings.priors.size(); ++map) {
      const io::TensorInfo* const bias = file_.find(detail::text(prefix_, "heads.", map, ".location.bias"));
      if (bias == nullptr || bias->dims.product() != 4 * std::ssize(settings.priors[map])) return false;
    }
    return true;
  }

  /// The number that the file's class heads are for; zero if it has none.
  Index stored_classes() const {
    const io::TensorInfo* const scores = file_.find(prefix_ + "heads.0.score.bias");
    const io::TensorInfo* const locations = file_.find(prefix_ + "heads.0.location.bias");
    if (scores == nullptr || locations == nullptr) return 0;
    return 4 * scores->dims.product() / std::max<Index>(locations->dims.product(), 1);
  }

  /// Drops the entries of the heads that mean something else in the file, and says why.
  std::vector<std::string> drop_other_heads(std::vector<detail::StateEntry>& entries,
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

  std::vector<std::string> load(std::vector<detail::StateEntry> entries, const DetectorSettings& settings) const {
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

  /// Of a detector, or of one of timm's classifiers.
  static bool is_head(const std::string& name) {
    return std::ranges::any_of(std::array{"heads.", "classifier.", "conv_head.", "norm_head."},
                               [&](const char* start) { return name.starts_with(start); });
  }

  std::string origin_;
  Bytes converted_;  ///< what `file_` reads, for Paddle's folder
  io::SafetensorsReader file_;
  std::string prefix_;
  bool is_backbone_ = false;
  DetectorSettings settings_;
};

}  // namespace sampan::models
