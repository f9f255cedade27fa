// The bodies of io/logs/tensorboard.hpp.
#pragma once

#include <sampan/io/logs/tensorboard.hpp>

namespace sampan::io {

SAMPAN_BODY TensorBoardLog::TensorBoardLog(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) detail::fail_call(detail::display_name(folder), "create this folder", error.value());
  // TensorBoard reads a folder's files in the order of their names, so the name starts with the time.
  for (auto microseconds = static_cast<std::int64_t>(now() * 1e6); !file_.is_open(); ++microseconds) {
    path_ = folder / detail::text("events.out.tfevents.", microseconds, ".sampan");
    file_ = detail::open_file(path_, detail::Opening::create);
    if (!file_.is_open() && errno != EEXIST) detail::fail_call(detail::display_name(folder), "write in this folder");
  }
  write(event_at(0).text(3, "brain.Event:2"));
}

SAMPAN_BODY void TensorBoardLog::scalar(std::string_view tag, double value, Index step) {
  write_value(tagged(tag).real(2, static_cast<float>(value)), step);
}

SAMPAN_BODY void TensorBoardLog::forget_after(Index step) {
  // Twice, since one of TensorBoard's readers takes the first such event for the start of the first run.
  for (int i = 0; i < 2; ++i) write(event_at(step + 1).message(7, Message().whole(1, 1)));
}

SAMPAN_BODY double TensorBoardLog::now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

SAMPAN_BODY TensorBoardLog::Message TensorBoardLog::tagged(std::string_view tag) {
  if (tag.empty() || !detail::is_utf8(tag)) {
    detail::fail<ValueError>("TensorBoardLog: a tag is UTF-8 and not empty, but got ", detail::in_quotes(tag));
  }
  return Message().text(1, tag);
}

SAMPAN_BODY TensorBoardLog::Message TensorBoardLog::histogram_of(const detail::Array& array) {
  std::vector<double> values;
  detail::for_each_value(array, [&](double value, Index /*i*/) {
    if (detail::is_finite(value)) values.push_back(value);
  });
  const auto [low, high] = values.empty() ? std::ranges::minmax_result<double>{0, 0} : std::ranges::minmax(values);
  const std::size_t bins = low < high ? 64 : 1;
  std::vector<double> limits;
  for (std::size_t bin = 1; bin <= bins; ++bin) {
    limits.push_back(std::lerp(low, high, static_cast<double>(bin) / static_cast<double>(bins)));
  }
  std::vector<double> counts(bins);
  for (const double value : values)
    ++counts[std::upper_bound(limits.begin(), limits.end() - 1, value) - limits.begin()];
  return Message()
      .real(1, low)
      .real(2, high)
      .real(3, static_cast<double>(values.size()))
      .real(4, std::accumulate(values.begin(), values.end(), 0.0))
      .real(5, std::inner_product(values.begin(), values.end(), values.begin(), 0.0))
      .reals(6, limits)
      .reals(7, counts);
}

SAMPAN_BODY TensorBoardLog::Message TensorBoardLog::image_of(const detail::Array& array, double scale) {
  const Dims& dims = array.dims();
  if (array.size() == 0 || array.size() > Index{1} << 30 || dims[2] == 2 || dims[2] > 4) {
    detail::fail<ShapeError>("TensorBoardLog: a picture is [height, width, channels], with 1, 3 or 4 channels and ",
                             "1 to 2^30 elements, but got ", dims);
  }
  std::string pixels;
  detail::for_each_value(array, [&](double value, Index /*i*/) {
    pixels += static_cast<char>(detail::convert<std::uint8_t>(value * scale + 0.5));
  });
  return Message()
      .whole(1, dims[0])
      .whole(2, dims[1])
      .whole(3, dims[2])
      .text(4, detail::events::png_of(pixels, dims[0], dims[1], dims[2]));
}

SAMPAN_BODY void TensorBoardLog::write(const Message& event) {
  const std::string record = detail::events::record_of(event);
  if (!detail::write_all(file_, std::as_bytes(std::span(record)))) {
    const int code = errno;
    // Half a record would hide all that come after it.
    detail::cut_to(file_, length_);
    detail::fail_call(detail::display_name(path_), "write it", code);
  }
  length_ += record.size();
}

}  // namespace sampan::io
