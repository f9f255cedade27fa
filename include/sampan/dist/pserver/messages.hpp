// What trainers and servers say to one another. docs/reference/protocol.md follows a step through.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <sampan/dist/pserver/transport.hpp>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace sampan::detail::pserver {

static_assert(std::endian::native == std::endian::little, "numbers are sent as they lie in memory");

/// The words, and then the payload. Rows and offsets count from the start of the slice.
///
/// Numbers in a payload have 8 bytes, and a tensor's elements lie as in memory. A slot is one array of the optimizer's
/// state. A trainer whose message does not fit its slice or its turn is sent away, and counts as lost.
///
/// `step` and `totals` are answered by a `done` with partial sums, four for each tensor and four for all together, or
/// else by the update: a `values` for each dense slice that has changed since the trainer had it, and then `done` with
/// the StepControl. There is at least one round of sums. A trainer whose loss is not finite sends an infinite weight.
///
/// A synchronous server updates once every trainer has sent `step` or `gather`, or has left. It answers a `gather` once
/// all wait in one: server 0 with a `gathered` for each trainer, and then all as for an update, as they do `refresh`.
/// The first `gather` brings trainer 0's weights, as `written`. `share` is answered once all ranks have sent theirs.
enum class Verb : std::uint16_t {
  // From a trainer, without an answer.
  gradient = 1,  ///< slice; its gradient
  row_gradient,  ///< slice, count; that many rows, and their gradients
  written,       ///< slice; values that the trainer itself has given it
  settings,      ///< a TensorSettings for each tensor
  discard,       ///< drops the gradients that have been sent for this step
  // From a trainer, which waits for `done`.
  describe = 16,  ///< tensors, bytes of the optimizer's signature; a TensorPlan for each, that one, the model's
  step,           ///< the bits of Contribution::proportions; a StepRequest
  totals,         ///< the job's sums of a reading pass
  gather,         ///< whether it finishes, whether it takes values; for server 0, its bytes
  fetch_rows,     ///< slice; rows
  download,       ///< slice, slot, offset; a number of bytes
  upload,         ///< slice, slot, offset; bytes
  fetch_scalars,
  store_scalars,  ///< a StepControl, and each tensor's scalars
  refresh,        ///< asks for the values that a gather has not taken
  share,          ///< from a rank of an NcclJob: its bytes, which all get as `gathered`
  // From a server.
  values = 32,  ///< slice; its values
  gathered,     ///< trainer; its bytes
  done          ///< whether totals are needed, whether the trainers are to stop; what was asked for
};

/// In place of a slot of the optimizer's state.
inline constexpr std::int64_t value_slot = -1;
/// The most that one download or upload moves.
inline constexpr std::size_t transfer_bytes = std::size_t{4} << 20;

struct StepRequest {
  // As in Contribution.
  double weight;
  double factor;
  double samples;
  double rate;  ///< with the schedule's factor
  double loss_scale;
};

/// ParameterSettings without its padding.
struct TensorSettings {
  double lr_factor;
  double weight_decay;
  std::uint32_t decay_replaced;
  std::uint32_t excluded;
};

/// A message makes no sense.
struct SAMPAN_VISIBLE BadMessage : JobError {
  using JobError::JobError;
};

/// Follows the policies in a description, so that a trainer and its servers agree on it.
inline const char* tolerance_signature(bool tolerates) { return tolerates ? "tolerate_lost_trainers\n" : ""; }

void require(bool holds, const Message& message);
Message message_of(Verb verb, const std::array<std::int64_t, 3>& words = {}, Array payload = {});
std::span<const std::byte> bytes_of(const Array& payload);
std::string_view as_text(std::span<const std::byte> bytes);

template <class Range>
std::span<const std::byte> raw(const Range& items) {
  return std::as_bytes(std::span(items));
}

template <class T>
std::span<const std::byte> raw_one(const T& item) {
  return std::as_bytes(std::span(&item, 1));
}

/// A copy of the pieces, one after another.
Array joined(std::initializer_list<std::span<const std::byte>> pieces);

/// Takes a payload apart from its front. Whatever is too short or too long is a BadMessage.
class PayloadReader {
 public:
  explicit PayloadReader(const Message& message) : message_(message), rest_(bytes_of(message.payload)) {}

  std::size_t left() const { return rest_.size(); }

  std::span<const std::byte> bytes(std::int64_t count, std::size_t width = 1);

  template <class T>
    requires std::is_trivially_copyable_v<T>
  std::vector<T> items(std::int64_t count) {
    const std::span<const std::byte> taken = bytes(count, sizeof(T));
    std::vector<T> result(static_cast<std::size_t>(count));
    if (count > 0) std::memcpy(result.data(), taken.data(), taken.size());
    return result;
  }

  /// All that is left.
  template <class T>
  std::vector<T> last(std::int64_t count) {
    require(count >= 0 && rest_.size() == static_cast<std::size_t>(count) * sizeof(T), message_);
    return items<T>(count);
  }

 private:
  const Message& message_;
  std::span<const std::byte> rest_;
};

}  // namespace sampan::detail::pserver

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/impl/messages.ipp>
#endif
