// Scalars, histograms and pictures for TensorBoard.
#pragma once

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <sampan/core/host_elements.hpp>
#include <sampan/io/files/descriptor.hpp>
#include <sampan/io/logs/event_records.hpp>
#include <sampan/tensor/tensor.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan {

namespace diagnostic {
struct LoggedImage;
}

namespace io {

/// A new event file in a folder, which is made if need be. Each call writes at once, so TensorBoard can follow the run
/// and a crash loses nothing. Use it from one thread at a time.
class TensorBoardLog {
 public:
  explicit TensorBoardLog(const std::filesystem::path& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) detail::fail_call(detail::display_name(folder), "create this folder", error.value());
    // TensorBoard reads a folder's files in the order of their names, so the name starts with the time.
    for (auto microseconds = static_cast<std::int64_t>(now() * 1e6); !file_.is_open(); ++microseconds) {
      path_ = folder / detail::text("events.out.tfevents.", microseconds, ".sampan");
      const int number = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
      if (number < 0 && errno != EEXIST) detail::fail_call(detail::display_name(folder), "write in this folder");
      file_ = detail::Descriptor(number);
    }
    write(event_at(0).text(3, "brain.Event:2"));
  }

  const std::filesystem::path& path() const { return path_; }

  /// A slash in `tag` groups the charts: "loss/train". TensorBoard keeps the value as a float.
  void scalar(std::string_view tag, double value, Index step) {
    write_value(tagged(tag).real(2, static_cast<float>(value)), step);
  }

  /// Of the finite elements, in bins of one width.
  template <AnyTensor X>
  void histogram(std::string_view tag, const X& values, Index step) {
    write_value(tagged(tag).message(5, histogram_of(detail::value_of(values).array)), step);
  }

  /// [height, width, channels], with 1, 3 or 4 channels. Elements are bytes, or reals that are clipped to 0 and 1.
  template <AnyTensor X>
  void image(std::string_view tag, const X& pixels, Index step) {
    detail::require_rank<diagnostic::LoggedImage, 3, X::rank>();
    static_assert(FloatingTensor<X> || std::same_as<detail::ElementOf<X>, std::uint8_t>,
                  "a picture has std::uint8_t elements, or real ones from 0 to 1");
    write_value(tagged(tag).message(4, image_of(detail::value_of(pixels).array, FloatingTensor<X> ? 255 : 1)), step);
  }

  /// For a resumed run: TensorBoard is to hide what the folder's earlier files have after `step`.
  void forget_after(Index step) {
    // Twice, since one of TensorBoard's readers takes the first such event for the start of the first run.
    for (int i = 0; i < 2; ++i) write(event_at(step + 1).message(7, Message().whole(1, 1)));
  }

 private:
  // The numbers of the fields are those of TensorBoard's event.proto and summary.proto.
  using Message = detail::events::Message;

  static double now() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  }

  static Message event_at(Index step) { return Message().real(1, now()).whole(2, step); }

  static Message tagged(std::string_view tag) {
    if (tag.empty() || !detail::is_utf8(tag)) {
      detail::fail<ValueError>("TensorBoardLog: a tag is UTF-8 and not empty, but got ", detail::in_quotes(tag));
    }
    return Message().text(1, tag);
  }

  static Message histogram_of(const detail::Array& array) {
    std::vector<double> values;
    detail::for_each_value(array, [&](double value, Index /*i*/) {
      if (std::isfinite(value)) values.push_back(value);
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

  static Message image_of(const detail::Array& array, double scale) {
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

  void write_value(const Message& value, Index step) { write(event_at(step).message(5, Message().message(1, value))); }

  void write(const Message& event) {
    const std::string record = detail::events::record_of(event);
    for (std::string_view rest = record; !rest.empty();) {
      const ssize_t written = ::write(file_.get(), rest.data(), rest.size());
      if (written > 0) rest.remove_prefix(static_cast<std::size_t>(written));
      if (written >= 0 || errno == EINTR) continue;
      const int code = errno;
      // Half a record would hide all that come after it.
      [[maybe_unused]] const int cut = ::ftruncate(file_.get(), length_);
      detail::fail_call(detail::display_name(path_), "write it", code);
    }
    length_ += static_cast<off_t>(record.size());
  }

  std::filesystem::path path_;
  detail::Descriptor file_;
  off_t length_ = 0;
};

}  // namespace io
}  // namespace sampan
