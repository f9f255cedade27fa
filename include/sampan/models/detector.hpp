// A trained SSD that a program serves from. Link sampan::vision.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <ranges>
#include <sampan/models/ssd/detector_file.hpp>
#include <sampan/nn/modes.hpp>
#include <sampan/vision/image_io.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan::models {

/// Options of Detector::detect.
struct DetectOptions {
  double score_threshold = 0.5;  ///< from 0 to 1; a box needs a score above this
  double nms_threshold = 0.45;   ///< a box goes if its IoU with a better one of its class is above this
  Index max_detections = 200;    ///< in each frame; -1 for no limit
  Index batch_size = 8;          ///< how many frames of a range go through the network at once; memory grows with it
};

/// Pixels, as an Image or an ImageView has them, or the content of an image file.
template <class F>
concept DetectorInput = std::convertible_to<F, vision::ImageView> || std::convertible_to<F, std::span<const std::byte>>;

/// A box in the picture's pixels, with its class's name.
struct NamedDetection : vision::Detection {
  std::string name;

  friend bool operator==(const NamedDetection&, const NamedDetection&) = default;
};

/// Its members can be called from several threads at once, and its copies share the network. One caller at a time gets
/// the thread pool, and the others compute on their own threads, with the same results. Batch norm is folded into the
/// convolutions, and on the CPU their weights are packed once, which doubles their memory.
template <AnyDevice Device = Cpu, FeatureBackbone<Device> Backbone = MobileNetV1<Device>>
class Detector {
  static constexpr bool is_mobilenet = std::same_as<Backbone, MobileNetV1<Device>>;

 public:
  using Network = Ssd<Backbone, Device>;

  Detector(Network net, DetectorSettings settings) : settings_(std::move(settings)) {
    detail::check_settings_fit("Detector", net, settings_);
    settings_.input = detail::with_detector_order(settings_.input);
    nn::prepare_for_inference(net);
    net_ = std::make_shared<const Network>(std::move(net));
  }

  /// From what save_detector wrote, from its folder, or from a checkpoint that holds DetectorSettings.
  static Detector load(const std::filesystem::path& path)
    requires is_mobilenet
  {
    return load_mobilenet(io::SafetensorsReader(detail::saved_detector_at(path)));
  }
  /// From such a file's content, which is not needed afterwards.
  static Detector load(std::span<const std::byte> bytes)
    requires is_mobilenet
  {
    return load_mobilenet(io::SafetensorsReader(bytes));
  }

  /// For any backbone: give one like the saved one, whose weights are then replaced.
  static Detector load(const std::filesystem::path& path, Backbone backbone) {
    return load_with(io::SafetensorsReader(detail::saved_detector_at(path)),
                     [&](const DetectorSettings& /*settings*/) { return std::move(backbone); });
  }
  static Detector load(std::span<const std::byte> bytes, Backbone backbone) {
    return load_with(io::SafetensorsReader(bytes),
                     [&](const DetectorSettings& /*settings*/) { return std::move(backbone); });
  }

  void save(const std::filesystem::path& path) const { save_detector(path, *net_, settings_); }

  const DetectorSettings& settings() const { return settings_; }
  /// In eval mode.
  const Network& network() const { return *net_; }

  /// The best first. Boxes are in the image's pixels, and clipped to it.
  std::vector<NamedDetection> detect(const vision::ImageView& image, const DetectOptions& options = {}) const {
    const vision::NmsOptions nms = checked(options);
    Batch batch;
    add(batch, image);
    return std::move(run(batch, nms).front());
  }

  /// From the content of an image file. Boxes are in the upright picture, as decode_image gives it with the settings'
  /// `pixel_range`.
  std::vector<NamedDetection> detect(std::span<const std::byte> encoded, const DetectOptions& options = {}) const {
    return detect(decoded(encoded).view(), options);
  }

  /// For each frame, in order, what a call for it alone gives, within rounding. Frames can differ in size. Each is
  /// resized before the next is read, so a lazy range can be of any length, and can reuse its buffer. The error for a
  /// bad frame gives its place.
  template <std::ranges::input_range Frames>
    requires DetectorInput<std::ranges::range_reference_t<Frames>>
  std::vector<std::vector<NamedDetection>> detect(Frames&& frames, const DetectOptions& options = {}) const {
    const vision::NmsOptions nms = checked(options);
    std::vector<std::vector<NamedDetection>> all;
    Batch batch;
    const auto flush = [&] {
      for (auto& found : run(std::exchange(batch, {}), nms)) all.push_back(std::move(found));
    };
    for (auto&& frame : frames) {
      const std::size_t place = all.size() + batch.inputs.size();
      try {
        add(batch, frame);
      } catch (const IoError& error) {
        detail::fail<IoError>("Detector: frame ", place, ": ", error.what());
      } catch (const ValueError& error) {
        detail::fail<ValueError>("Detector: frame ", place, ": ", error.what());
      }
      if (std::ssize(batch.inputs) == options.batch_size) flush();
    }
    if (!batch.inputs.empty()) flush();
    return all;
  }

 private:
  /// Frames that are ready for the network.
  struct Batch {
    std::vector<Tensor<Shape<dyn, dyn, 3>>> inputs;
    std::vector<vision::ImageSize> sizes;  ///< before resizing
  };

  static vision::NmsOptions checked(const DetectOptions& options) {
    if (options.max_detections < -1) {
      detail::fail<ValueError>("Detector: max_detections must be a count, or -1 for no limit, but it is ",
                               options.max_detections);
    }
    if (options.batch_size < 1) {
      detail::fail<ValueError>("Detector: batch_size must be at least 1, but it is ", options.batch_size);
    }
    const Index per_class = options.max_detections < 0 ? -1 : std::max<Index>(options.max_detections, 400);
    const vision::NmsOptions nms{options.score_threshold, options.nms_threshold, per_class, options.max_detections};
    detail::check_nms_options("Detector", nms);
    detail::check_score_threshold("Detector", "score_threshold", nms.score_threshold);
    return nms;
  }

  vision::Image decoded(std::span<const std::byte> encoded) const {
    return vision::decode_image(encoded, {.range = settings_.input.pixel_range});
  }

  void add(Batch& batch, const vision::ImageView& image) const {
    batch.inputs.push_back(vision::to_input(image, settings_.input));
    batch.sizes.push_back({image.width, image.height});
  }
  void add(Batch& batch, std::span<const std::byte> encoded) const { add(batch, decoded(encoded).view()); }

  std::vector<std::vector<NamedDetection>> run(const Batch& batch, const vision::NmsOptions& nms) const {
    std::vector<std::vector<NamedDetection>> all;
    for (const auto& found : net_->detect(to_device(stack(batch.inputs), net_->device()), nms)) {
      const auto [width, height] = batch.sizes[all.size()];
      std::vector<NamedDetection>& named = all.emplace_back();
      for (const vision::Detection& each : vision::in_pixels(found, width, height)) {
        if (each.box.area() > 0) named.push_back({each, settings_.classes[static_cast<std::size_t>(each.label)]});
      }
      std::stable_sort(named.begin(), named.end(), [](const auto& a, const auto& b) { return a.score > b.score; });
    }
    return all;
  }

  static Detector load_mobilenet(const io::SafetensorsReader& file) {
    return load_with(file, [&](const DetectorSettings& settings) {
      if (!settings.mobilenet)
        detail::ReaderAccess::source(file).refuse("its backbone is no MobileNet; pass one like it to load");
      return Backbone(*settings.mobilenet);
    });
  }

  template <class MakeBackbone>
  static Detector load_with(const io::SafetensorsReader& file, const MakeBackbone& make_backbone) {
    const detail::ByteSource& source = detail::ReaderAccess::source(file);
    const std::optional<DetectorSettings> settings = detail::stored_settings(file);
    if (!settings) source.refuse("it is no saved detector, since it has no class names and input settings");
    const detail::PrivateRandom random({});  // so that loading does not move the program's random stream
    try {
      Network net(make_backbone(*settings), settings->ssd_options());
      io::load_weights(file, net);
      return {std::move(net), *settings};
    } catch (const ValueError& error) {
      source.refuse("its settings cannot be used: ", error.what());
    }
  }

  DetectorSettings settings_;
  std::shared_ptr<const Network> net_;
};

}  // namespace sampan::models

#include <sampan/core/end_header.inc>
