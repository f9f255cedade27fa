// The flag that states the range of 16-bit pictures.
#pragma once

#include <CLI/CLI.hpp>
#include <sampan/vision/images/image_info.hpp>
#include <string>
#include <utility>

namespace examples {

inline void add_pixel_range(CLI::App& app, sampan::vision::ImageOptions& options) {
  const auto set = [&options](const std::pair<int, int>& given) {
    const auto [black, white] = given;
    if (black < -32768 || black >= white || white > 65535) {
      throw CLI::ValidationError("--pixel_range", "needs BLACK,WHITE from -32768 to 65535, the lesser first");
    }
    options.range = {black, white};
  };
  app.add_option_function<std::pair<int, int>>("--pixel_range", set,
                                               "The values of black and white in 16-bit pictures, as 0,4095")
      ->delimiter(',');
}

}  // namespace examples
