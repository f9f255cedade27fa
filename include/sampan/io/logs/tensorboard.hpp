// Scalars, histograms and pictures for TensorBoard.
#pragma once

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
  explicit TensorBoardLog(const std::filesystem::path& folder);

  const std::filesystem::path& path() const { return path_; }

  /// A slash in `tag` groups the charts: "loss/train". TensorBoard keeps the value as a float.
  void scalar(std::string_view tag, double value, Index step);

  /// Of the finite elements, in 64 bins of one width.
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
  void forget_after(Index step);

 private:
  // The numbers of the fields are those of TensorBoard's event.proto and summary.proto.
  using Message = detail::events::Message;

  static double now();

  static Message event_at(Index step) { return Message().real(1, now()).whole(2, step); }

  static Message tagged(std::string_view tag);
  static Message histogram_of(const detail::Array& array);
  static Message image_of(const detail::Array& array, double scale);

  void write_value(const Message& value, Index step) { write(event_at(step).message(5, Message().message(1, value))); }

  void write(const Message& event);

  std::filesystem::path path_;
  detail::Descriptor file_;
  std::uint64_t length_ = 0;
};

}  // namespace io
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/logs/impl/tensorboard.ipp>
#endif
