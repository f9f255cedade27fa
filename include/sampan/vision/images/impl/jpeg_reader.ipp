// The bodies of vision/images/jpeg_reader.hpp.
#pragma once

#include <sampan/vision/images/jpeg_reader.hpp>
#include <string_view>
#include <utility>

namespace sampan::detail {

SAMPAN_BODY JpegReader::JpegReader(const ByteSource& source, const vision::ImageOptions& options)
    : source_(source), input_(source), max_scans_(options.max_scans) {
  state_.client_data = this;
  state_.err = jpeg_std_error(&errors_);
  errors_.error_exit = on_error;
  errors_.emit_message = on_message;
  feed_.init_source = feed_.term_source = [](j_decompress_ptr /*state*/) {};
  feed_.fill_input_buffer = refill;
  feed_.skip_input_data = skip;
  feed_.resync_to_restart = jpeg_resync_to_restart;
  progress_.progress_monitor = limit_scans;
  trap_.run([this] {
    jpeg_create_decompress(&state_);
    state_.src = &feed_;
    state_.progress = &progress_;
    jpeg_set_marker_processor(&state_, JPEG_APP0 + 1, find_exif);
    jpeg_read_header(&state_, TRUE);
  });
  check_claimed_image_size(source, state_.image_width, state_.image_height, options);
  const int orientation = exif_orientation(source.read_text(exif_offset_, exif_size_));
  info_ = oriented_image_info(state_.image_width, state_.image_height, orientation);
}

SAMPAN_BODY vision::Image JpegReader::decode() {
  vision::Image image = vision::Image::uninitialized(info_.stored_width, info_.stored_height);
  start();
  std::vector<std::uint8_t> inks(is_cmyk() ? 4 * state_.output_width : 0);
  trap_.run([&] {
    for (Index y = 0; y < image.height(); ++y) {
      JSAMPROW row = inks.empty() ? image.row(y) : inks.data();
      jpeg_read_scanlines(&state_, &row, 1);
      if (!inks.empty()) inks_to_rgb(inks, image.row(y));
    }
  });
  finish();
  return image;
}

SAMPAN_BODY void JpegReader::check() {
  state_.scale_num = 1;
  state_.scale_denom = 8;
  state_.do_block_smoothing = FALSE;
  start();
  std::vector<std::uint8_t> discarded(4 * state_.output_width);
  trap_.run([&] {
    JSAMPROW row = discarded.data();
    while (state_.output_scanline < state_.output_height) jpeg_read_scanlines(&state_, &row, 1);
  });
  finish();
}

SAMPAN_BODY void JpegReader::start() {
  piece_ = CodecInput::piece_for_pixels;
  state_.out_color_space = is_cmyk() ? JCS_CMYK : JCS_RGB;
  trap_.run([this] { jpeg_start_decompress(&state_); });
}

SAMPAN_BODY void JpegReader::finish() {
  bool several_scans = false;
  trap_.run([&] { several_scans = jpeg_has_multiple_scans(&state_) != 0; });
  if (ran_out_ && (state_.arith_code != 0 || (several_scans && !has_every_coefficient()))) refuse_cut();
  trap_.run([this] { jpeg_finish_decompress(&state_); });
  // An interrupted copy can leave zeros in place of the rest, and zeros decode.
  constexpr std::size_t tail = 8;
  if (ran_out_ && source_.read_text(source_.size() - tail, tail) == std::string(tail, '\0')) {
    source_.refuse("the JPEG is truncated: it ends in zeros, with no end marker; copy it again");
  }
}

/// How many bytes of `scan` are zeros, or a run of one value, before a marker or before its end.
inline std::size_t jpeg_padding(std::string_view scan) {
  std::size_t padding = 0;
  std::size_t run = 0;
  for (std::size_t at = 0; at <= scan.size(); ++at) {
    // In a scan's data, a zero follows each 0xff.
    if (at == scan.size() || (scan[at] == '\xff' && scan.substr(at + 1, 1) != std::string_view("\0", 1))) {
      if (run > 1 || (run == 1 && scan[at - 1] == '\0')) padding += run;
      run = 0;
    } else {
      run = run > 0 && scan[at] == scan[at - 1] ? run + 1 : 1;
    }
  }
  return padding;
}

SAMPAN_BODY void JpegReader::check_leftover(std::size_t count) {
  constexpr std::uint64_t most_examined = 16 << 20;
  constexpr std::size_t shortest_text = 8;
  const std::uint64_t end = offset();
  // libjpeg's count includes what it passed over, without a warning, before earlier restart markers.
  const std::uint64_t start = std::max(std::exchange(checked_to_, end), end - std::min(end, most_examined));
  const std::string scan = source_.read_text(start, end - std::min(start, end));
  // Some encoders flush one byte too many, and webcams fill up each restart interval with whatever they have.
  const std::size_t stray = state_.restart_interval == 0 ? 1 : 15;
  if (count <= jpeg_padding(scan) + stray) return;
  const auto is_text = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (count >= shortest_text && count <= scan.size() && std::all_of(scan.end() - count, scan.end() - 1, is_text))
    return;
  source_.refuse("the JPEG is damaged (", count, " bytes of a scan are left over before offset ", end,
                 "); replace it with a sound copy or, if the picture looks right, save it again");
}

SAMPAN_BODY bool JpegReader::has_every_coefficient() const {
  if (state_.coef_bits == nullptr) return false;
  return std::all_of(state_.coef_bits, state_.coef_bits + state_.num_components,
                     [](const int(&lowest_bit)[DCTSIZE2]) { return std::ranges::count(lowest_bit, 0) == DCTSIZE2; });
}

SAMPAN_BODY void JpegReader::inks_to_rgb(const std::vector<std::uint8_t>& inks, std::uint8_t* rgb) {
  for (std::size_t pixel = 0; pixel < inks.size(); pixel += 4) {
    for (std::size_t ink = 0; ink < 3; ++ink) {
      *rgb++ = static_cast<std::uint8_t>((inks[pixel + ink] * inks[pixel + 3] + 127) / 255);
    }
  }
}

SAMPAN_BODY void JpegReader::on_error(j_common_ptr state) {
  JpegReader& self = of(state->client_data);
  self.trap_.shield([&] {
    const int code = state->err->msg_code;
    if (code == JERR_OUT_OF_MEMORY) {
      fail<OutOfMemory>(self.source_.name(), ": cannot allocate the memory to decode ", self.state_.image_width, "x",
                        self.state_.image_height, " pixels");
    }
    if (self.ran_out_) self.refuse_cut();
    bool is_unsupported = code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED || code == JERR_NOT_COMPILED;
#if JPEG_LIB_VERSION < 70
    is_unsupported |= code == JERR_ARITH_NOTIMPL;
#endif
    if (is_unsupported) refuse_kind_of_image(self.source_, "JPEG", jpeg_message(state));
    refuse_damaged_image(self.source_, "JPEG", jpeg_message(state));
  });
}

SAMPAN_BODY void JpegReader::on_message(j_common_ptr state, int level) {
  constexpr std::array harmless{JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM, JWRN_NOT_SEQUENTIAL};
  JpegReader& self = of(state->client_data);
  const int code = state->err->msg_code;
  // libjpeg traces each segment that it reads. Between two scans there are Huffman tables.
  if (code == JTRC_SOS || code == JTRC_DHT) self.in_scan_ = code == JTRC_SOS;
  if (code == JTRC_SOS) self.checked_to_ = self.offset();
  if (code == JWRN_EXTRANEOUS_DATA && self.in_scan_) {
    self.trap_.shield([&] { self.check_leftover(static_cast<unsigned>(state->err->msg_parm.i[0])); });
  }
  if (level < 0 && std::ranges::count(harmless, code) == 0) on_error(state);
}

SAMPAN_BODY void JpegReader::limit_scans(j_common_ptr state) {
  JpegReader& self = of(state->client_data);
  if (self.state_.input_scan_number <= self.max_scans_) return;
  self.trap_.shield([&] {
    self.source_.refuse("the JPEG has more than ", self.max_scans_,
                        " scans; if it is genuine, save it again or raise ImageOptions::max_scans");
  });
}

SAMPAN_BODY boolean JpegReader::refill(j_decompress_ptr state) {
  static constexpr std::array<std::uint8_t, 2> end_marker{0xff, JPEG_EOI};
  JpegReader& self = of(state->client_data);
  self.trap_.shield([&] {
    std::span<const std::uint8_t> piece = self.input_.next(self.piece_);
    if (piece.empty()) {
      piece = end_marker;
      self.ran_out_ = true;
    }
    self.feed_.next_input_byte = piece.data();
    self.feed_.bytes_in_buffer = piece.size();
  });
  return TRUE;
}

SAMPAN_BODY void JpegReader::skip(j_decompress_ptr state, long count) {
  const auto wanted = static_cast<std::size_t>(std::max(count, 0L));
  const std::size_t buffered = std::min(wanted, state->src->bytes_in_buffer);
  state->src->next_input_byte += buffered;
  state->src->bytes_in_buffer -= buffered;
  of(state->client_data).input_.skip(wanted - buffered);
}

SAMPAN_BODY int JpegReader::next_byte(j_decompress_ptr state) {
  if (state->src->bytes_in_buffer == 0) refill(state);
  --state->src->bytes_in_buffer;
  return *state->src->next_input_byte++;
}

SAMPAN_BODY boolean JpegReader::find_exif(j_decompress_ptr state) {
  JpegReader& self = of(state->client_data);
  const int high = next_byte(state);
  int left = (high << 8 | next_byte(state)) - 2;
  std::size_t matched = 0;
  while (left > 0 && matched < exif_mark.size()) {
    --left;
    if (next_byte(state) != exif_mark[matched]) break;
    ++matched;
  }
  if (matched == exif_mark.size() && self.exif_size_ == 0) {
    self.exif_offset_ = self.input_.offset() - self.feed_.bytes_in_buffer;
    self.exif_size_ = static_cast<std::size_t>(left);
  }
  skip(state, left);
  return TRUE;
}

}  // namespace sampan::detail
