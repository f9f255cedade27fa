// The bodies of optim/dpsgd.hpp.
#pragma once

#include <sampan/optim/dpsgd.hpp>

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

SAMPAN_BODY void PrivateGradients::check_unwritten(const std::vector<WatchedBuffer>& buffers) {
  for (const WatchedBuffer& buffer : buffers) {
    if (buffer.array.storage().version() == buffer.version) continue;
    fail<ValueError>("dpsgd: the forward pass wrote to the buffer '", buffer.name,
                     "', which now holds something of an example without any noise; keep buffers fixed");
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
  if (!(draw->rate > 0 && draw->rate <= 1 && draw->samples > 0)) {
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
