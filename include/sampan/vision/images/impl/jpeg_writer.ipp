// The bodies of vision/images/jpeg_writer.hpp.
#pragma once

#include <sampan/vision/images/jpeg_writer.hpp>

namespace sampan::detail {

SAMPAN_BODY std::vector<std::byte> JpegWriter::encode(const vision::ImageView& view, int quality) {
  if (quality < 1 || quality > 100) fail<ValueError>("JPEG: the quality is ", quality, ", but must be from 1 to 100");
  if (std::max(view.width, view.height) > JPEG_MAX_DIMENSION) {
    fail<ValueError>("JPEG: the image is ", view.width, "x", view.height, ", but a side can be at most ",
                     JPEG_MAX_DIMENSION, " pixels; write a PNG");
  }
  JpegWriter writer;
  std::vector<std::uint8_t> row(static_cast<std::size_t>(3 * view.width));
  writer.trap_.run([&] { writer.compress(view, quality, row.data()); });
  writer.bytes_.resize(writer.bytes_.size() - writer.sink_.free_in_buffer);
  return std::move(writer.bytes_);
}

SAMPAN_BODY JpegWriter::JpegWriter() {
  state_.client_data = this;
  state_.err = jpeg_std_error(&errors_);
  errors_.error_exit = on_error;
  errors_.emit_message = [](j_common_ptr /*state*/, int /*level*/) {};
  sink_.init_destination = [](j_compress_ptr state) { grow(state); };
  sink_.empty_output_buffer = grow;
  sink_.term_destination = [](j_compress_ptr /*state*/) {};
}

SAMPAN_BODY void JpegWriter::compress(const vision::ImageView& view, int quality, JSAMPROW row) {
  const bool gray = view.format == vision::PixelFormat::gray;
  jpeg_create_compress(&state_);
  state_.dest = &sink_;
  state_.image_width = static_cast<JDIMENSION>(view.width);
  state_.image_height = static_cast<JDIMENSION>(view.height);
  state_.input_components = gray ? 1 : 3;
  state_.in_color_space = gray ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&state_);
  jpeg_set_quality(&state_, quality, TRUE);
  // Colour at half the resolution smears thin lines and captions.
  if (quality >= 90) state_.comp_info[0].h_samp_factor = state_.comp_info[0].v_samp_factor = 1;
  jpeg_start_compress(&state_, TRUE);
  for (Index y = 0; y < view.height; ++y) {
    copy_row_to_encode(view, y, row);
    jpeg_write_scanlines(&state_, &row, 1);
  }
  jpeg_finish_compress(&state_);
}

SAMPAN_BODY void JpegWriter::on_error(j_common_ptr state) {
  static_cast<JpegWriter*>(state->client_data)->trap_.shield([&] {
    fail<IoError>("cannot encode the JPEG: ", jpeg_message(state));
  });
}

SAMPAN_BODY boolean JpegWriter::grow(j_compress_ptr state) {
  JpegWriter& self = *static_cast<JpegWriter*>(state->client_data);
  const std::size_t used = self.bytes_.size();
  self.trap_.shield([&] { self.bytes_.resize(std::max<std::size_t>(2 * used, 4096)); });
  self.sink_.next_output_byte = reinterpret_cast<JOCTET*>(self.bytes_.data() + used);
  self.sink_.free_in_buffer = self.bytes_.size() - used;
  return TRUE;
}

}  // namespace sampan::detail
