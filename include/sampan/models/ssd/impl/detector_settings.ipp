// The bodies of models/ssd/detector_settings.hpp.
#pragma once

#include <sampan/models/ssd/detector_settings.hpp>

namespace sampan::models {

SAMPAN_BODY void DetectorSettings::set_width(double width) {
  extras = ssd_extras(width);
  if (mobilenet) mobilenet->width = width;
}

}  // namespace sampan::models

namespace sampan::detail {

inline constexpr Index detector_format = 1;

inline constexpr std::size_t most_priors_in_a_cell = 1024;

SAMPAN_BODY JsonConfig::Json detector_json(const models::DetectorSettings& settings) {
  using Json = JsonConfig::Json;
  const vision::InputFormat& input = settings.input;
  input.validate();
  for (const std::string& name : settings.classes) {
    if (!is_utf8(name)) fail<ValueError>("the class name ", in_quotes(name), " is not UTF-8");
  }
  constexpr std::array filters{"bilinear", "bicubic", "lanczos"};
  Json json{{"format", detector_format},
            {"classes", settings.classes},
            {"input",
             {{"height", input.height},
              {"width", input.width},
              {"order", input.order == vision::ChannelOrder::rgb ? "rgb" : "bgr"},
              {"mean", input.mean},
              {"scale", input.scale},
              {"filter", filters.at(static_cast<std::size_t>(input.filter))}}},
            {"priors", Json::array()},
            {"extras", Json::array()},
            {"mobilenet", nullptr}};
  if (const auto& range = input.pixel_range) json["input"]["pixel_range"] = std::array{range->black, range->white};
  for (const vision::PriorShapes& level : settings.priors) {
    if (level.size() > most_priors_in_a_cell)
      fail<ValueError>("a saved detector has at most ", most_priors_in_a_cell, " priors in a cell");
    Json& shapes = json["priors"].emplace_back(Json::array());
    for (const auto [width, height] : level) shapes.push_back(std::array{width, height});
  }
  for (const auto [middle, out] : settings.extras) json["extras"].push_back(std::array{middle, out});
  if (const auto& net = settings.mobilenet) {
    json["mobilenet"] = {{"width", net->width},
                         {"rectifier", net->rectifier == models::Rectifier::relu6 ? "relu6" : "relu"},
                         {"classes", net->classes},
                         {"feature_maps", net->feature_maps}};
  }
  if (!settings.trained_on.empty()) json["trained_on"] = settings.trained_on.to_text();
  return json;
}

template <class T>
T detector_field(const JsonConfig& object, const std::string& key, const char* form) {
  // The round trip catches what the conversion lets pass, such as a list that is too long or a fraction for a count.
  try {
    T value = object.at(key).get<T>();
    if (JsonConfig::Json(value) == object.at(key)) return value;
  } catch (const JsonConfig::Json::exception&) {  // NOLINT(bugprone-empty-catch): refused below
  }
  object.refuse(key, "must be ", form);
}

inline vision::InputFormat parse_input_format(const JsonConfig& input) {
  std::optional<vision::PixelRange> range;
  if (input.has("pixel_range")) {
    const auto [black, white] = detector_field<std::array<int, 2>>(input, "pixel_range", "[black, white]");
    range = {black, white};
  }
  return {.width = input.whole("width", 1),
          .height = input.whole("height", 1),
          .order = static_cast<vision::ChannelOrder>(input.choice("order", {"rgb", "bgr"})),
          .mean = detector_field<std::array<double, 3>>(input, "mean", "three numbers"),
          .scale = detector_field<std::array<double, 3>>(input, "scale", "three numbers"),
          .filter = static_cast<vision::ResizeFilter>(input.choice("filter", {"bilinear", "bicubic", "lanczos"})),
          .pixel_range = range};
}

SAMPAN_BODY models::DetectorSettings parse_detector_settings(std::string_view json, const std::string& origin) {
  const auto saved = JsonConfig::parse(json, origin);
  if (saved.whole("format", 1) > detector_format) saved.refuse("format", "is that of a newer release of Sampan");
  models::DetectorSettings settings{.classes = detector_field<std::vector<std::string>>(saved, "classes", "names"),
                                    .input = parse_input_format(saved.child("input")),
                                    .priors = {},
                                    .extras = {},
                                    .mobilenet = {}};
  using Levels = std::vector<std::vector<std::array<double, 2>>>;
  for (const auto& level : detector_field<Levels>(saved, "priors", "lists of [width, height]")) {
    if (level.size() > most_priors_in_a_cell)
      saved.refuse("priors", "has more than ", most_priors_in_a_cell, " in a cell");
    vision::PriorShapes& shapes = settings.priors.emplace_back();
    for (const auto [width, height] : level) shapes.push_back({width, height});
  }
  using Pairs = std::vector<std::array<Index, 2>>;
  for (const auto [middle, out] : detector_field<Pairs>(saved, "extras", "a list of [middle, out]")) {
    if (middle < 1 || out < 1) saved.refuse("extras", "must be positive");
    settings.extras.push_back({middle, out});
  }
  if (saved.has("mobilenet")) {
    const JsonConfig net = saved.child("mobilenet");
    settings.mobilenet = {.width = net.real("width"),
                          .rectifier = static_cast<models::Rectifier>(net.choice("rectifier", {"relu", "relu6"})),
                          .classes = net.whole("classes", 0),
                          .feature_maps = net.whole("feature_maps", 1, {}, 5)};
  }
  if (saved.has("trained_on")) {
    auto images = vision::ImageSet::from_text(detector_field<std::string>(saved, "trained_on", "a text"));
    if (!images) saved.refuse("trained_on", "must have twelve hexadecimal digits for each checksum");
    settings.trained_on = std::move(*images);
  }
  return settings;
}

}  // namespace sampan::detail
