// The bodies of optim/dpsgd.hpp.
#pragma once

#include <algorithm>
#include <sampan/core/wildcards.hpp>
#include <sampan/optim/dpsgd.hpp>
#include <unordered_set>

namespace sampan::optim {

SAMPAN_BODY void Dpsgd::validate() const {
  detail::check_positive(name, "max_norm", max_norm);
  detail::check_setting(name, "max_norm", max_norm);
  detail::check_setting(name, "noise_multiplier", noise_multiplier);
}

}  // namespace sampan::optim

namespace sampan::detail {

SAMPAN_BODY void PrivateGradients::load_state(StateReader& reader) {
  accountant_.load_state(reader);
  reader.on_commit([this] { last_drawn_.clear(); });
}

SAMPAN_BODY double PrivateGradients::epsilon(double delta) const {
  require_public(buffers_);  // one may have been fitted since the last step
  return accountant_.epsilon(delta);
}

/// Whether it holds only zeros or only ones, as one does that has yet to be fitted.
inline bool is_blank(const Array& buffer) {
  const Array values = buffer.copied_to(Cpu::memory());
  const auto all_are = [&]<class T>(T wanted) {
    return std::all_of(values.data<T>(), values.data<T>() + values.bytes() / sizeof(T),
                       [&](T value) { return value == wanted; });
  };
  return all_are(std::uint8_t{0}) || (values.dtype() == DType::f32 && all_are(1.0F)) ||
         (values.dtype() == DType::f64 && all_are(1.0));
}

SAMPAN_BODY std::vector<PrivateGradients::WatchedBuffer> PrivateGradients::require_public(
    const std::vector<WatchedBuffer>& buffers) const {
  // By storage, since the optimizer's module and the model may know one buffer under two names.
  std::unordered_set<const Storage*> declared;
  for (const WatchedBuffer& buffer : buffers) {
    const auto matches = [&](const std::string& pattern) { return matches_pattern(buffer.name, pattern); };
    if (std::ranges::any_of(public_patterns_, matches)) declared.insert(&buffer.array.storage());
  }
  std::unordered_set<const Storage*> known;
  for (const WatchedBuffer& buffer : blank_) {
    if (buffer.array.storage().version() == buffer.version) known.insert(&buffer.array.storage());
  }
  std::vector<WatchedBuffer> blank;
  for (const WatchedBuffer& buffer : buffers) {
    const Storage* const storage = &buffer.array.storage();
    if (declared.contains(storage)) continue;
    if (!known.contains(storage) && !is_blank(buffer.array)) {
      fail<ValueError>("dpsgd: the buffer '", buffer.name,
                       "' is saved with the model without any noise, so if it was fitted to the private data, it gives "
                       "that away whatever epsilon is. Fill it from public data or constants, and say so before the "
                       "first step: opt.declare_public(\"",
                       buffer.name, "\"); * stands for any text");
    }
    blank.push_back({buffer.name, buffer.array, storage->version()});
  }
  return blank;
}

SAMPAN_BODY void PrivateGradients::watch(std::vector<WatchedBuffer>& buffers) {
  blank_ = require_public(buffers);
  for (WatchedBuffer& buffer : buffers) {
    buffer.version = buffer.array.storage().version();
    buffer.before = buffer.array.copied_to(buffer.array.memory());
  }
}

SAMPAN_BODY void PrivateGradients::undo_writes(const std::vector<WatchedBuffer>& buffers) {
  for (const WatchedBuffer& buffer : buffers) {
    if (buffer.array.storage().version() != buffer.version) buffer.array.overwrite(buffer.before);
  }
}

SAMPAN_BODY void PrivateGradients::check_unwritten(const std::vector<WatchedBuffer>& buffers) {
  for (const WatchedBuffer& buffer : buffers) {
    if (buffer.array.storage().version() == buffer.version) continue;
    fail<ValueError>("dpsgd: the forward pass wrote to the buffer '", buffer.name,
                     "', which would keep something of an example without any noise; keep buffers fixed");
  }
}

SAMPAN_BODY data::PoissonDraw PrivateGradients::admitted(const std::optional<data::PoissonDraw>& draw) const {
  if (thread_context().replayables != nullptr) {
    fail<ValueError>("dpsgd: a captured step would add the same noise each time; call minimize outside it");
  }
  if (!draw) {
    fail<ValueError>(
        "dpsgd: this batch is not a whole one from Poisson sampling, without which epsilon would be wrong; give the "
        "DataLoader a data::PoissonSampler");
  }
  if (!is_within(draw->rate, 0, 1) || draw->rate == 0 || draw->samples <= 0) {
    fail<ValueError>("dpsgd: a batch cannot be drawn from ", draw->samples, " samples at a rate of ", draw->rate);
  }
  if (const auto last = last_drawn_.find(draw->series); last != last_drawn_.end() && draw->number <= last->second) {
    fail<ValueError>("dpsgd: got the sampler's batch ", draw->number, " after its batch ", last->second,
                     ", but each step needs a new one; do not repeat a batch or rewind the loader");
  }
  return *draw;
}

SAMPAN_BODY std::vector<Leaf*> PrivateGradients::trainable(std::span<Leaf* const> leaves) {
  std::vector<Leaf*> found;
  for (Leaf* leaf : leaves) {
    if (leaf->frozen) continue;
    if (leaf->has_gradient()) {
      fail<AutogradError>("dpsgd: the parameters still hold gradients from a backward(); drop them with clear_grad()");
    }
    found.push_back(leaf);
  }
  if (found.empty()) fail<AutogradError>("dpsgd: all of this optimizer's parameters are frozen");
  return found;
}

}  // namespace sampan::detail
