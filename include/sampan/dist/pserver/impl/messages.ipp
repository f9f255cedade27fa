// The bodies of dist/pserver/messages.hpp.
#pragma once

#include <sampan/dist/pserver/messages.hpp>

namespace sampan::detail::pserver {

SAMPAN_BODY void require(bool holds, const Message& message) {
  if (!holds) fail<BadMessage>("a message of kind ", message.kind, " does not fit the protocol");
}

SAMPAN_BODY Message message_of(Verb verb, const std::array<std::int64_t, 3>& words, Array payload) {
  return {static_cast<std::uint16_t>(verb), words, std::move(payload)};
}

SAMPAN_BODY std::span<const std::byte> bytes_of(const Array& payload) {
  return {payload.data<std::byte>(), payload.defined() ? payload.bytes() : 0};
}

SAMPAN_BODY std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

SAMPAN_BODY Array joined(std::initializer_list<std::span<const std::byte>> pieces) {
  std::size_t size = 0;
  for (const std::span<const std::byte> piece : pieces) size += piece.size();
  if (size == 0) return {};
  Array payload(Cpu::memory(), DType::u8, {static_cast<Index>(size)});
  std::byte* next = payload.data<std::byte>();
  for (const std::span<const std::byte> piece : pieces) next = std::copy(piece.begin(), piece.end(), next);
  return payload;
}

SAMPAN_BODY std::span<const std::byte> PayloadReader::bytes(std::int64_t count, std::size_t width) {
  require(count >= 0 && static_cast<std::uint64_t>(count) <= rest_.size() / width, message_);
  const std::span<const std::byte> taken = rest_.first(static_cast<std::size_t>(count) * width);
  rest_ = rest_.subspan(taken.size());
  return taken;
}

}  // namespace sampan::detail::pserver
