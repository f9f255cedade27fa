// Weights to fine-tune MobileNet-SSD from. Link sampan::vision.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <sampan/io/weights/hidden_settings.hpp>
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
  explicit PretrainedSsd(const std::filesystem::path& path);

  /// What the weights were trained with, as far as the file tells; `classes` is empty unless it lists its settings.
  /// Give the network to be trained these settings, with your own classes.
  ///
  /// Paddle's weights get ReLU, blue first and (pixel - 127.5) * 0.007843; timm's get ReLU6, red first and pixel /
  /// 127.5 - 1. A backbone's file that is no checkpoint, and was not saved with ReLU, is taken for timm's; for one of
  /// your own, change the settings. A checkpoint without settings gets the defaults at its width.
  const DetectorSettings& settings() const { return settings_; }

  /// Whether the file has heads, which suit only the priors that they were trained with.
  bool has_heads() const { return stored_classes() > 0; }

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
    detail::check_hidden_settings(file_, prefix_, {net.backbone.sampan_hidden_setting()});
    return load(is_backbone_ ? detail::collect_state(net.backbone) : detail::collect_state(net), settings);
  }

 private:
  using Bytes = std::shared_ptr<const std::vector<std::byte>>;

  static io::SafetensorsReader open(const std::filesystem::path& path, Bytes& converted);

  /// A backbone's file says nothing of its input, but a checkpoint, or one for ReLU, is surely not timm's.
  bool is_timm() const { return is_backbone_ && prefix_.empty() && recorded_rectifier() != Rectifier::relu; }

  Rectifier recorded_rectifier() const;

  bool works_alike(const DetectorSettings& settings) const;

  /// Where the file does not list its priors, their numbers decide.
  bool has_priors_of(const DetectorSettings& settings) const;

  /// The number that the file's class heads are for; zero if it has none.
  Index stored_classes() const;

  /// Drops the entries of the heads that mean something else in the file, and says why.
  std::vector<std::string> drop_other_heads(std::vector<detail::StateEntry>& entries,
                                            const DetectorSettings& settings) const;

  std::vector<std::string> load(std::vector<detail::StateEntry> entries, const DetectorSettings& settings) const;

  /// Of a detector, or of one of timm's classifiers.
  static bool is_head(const std::string& name);

  std::string origin_;
  Bytes converted_;  ///< what `file_` reads, for Paddle's folder
  io::SafetensorsReader file_;
  std::string prefix_;
  bool is_backbone_ = false;
  DetectorSettings settings_;
};

}  // namespace sampan::models

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/models/impl/pretrained_ssd.ipp>
#endif

#include <sampan/core/end_header.inc>
