// The bodies of data/poisson_sampler.hpp.
#pragma once

#include <sampan/data/poisson_sampler.hpp>

namespace sampan::data {

SAMPAN_BODY std::vector<Selection> PoissonSampler::batches(const Epoch& epoch) const {
  const Index count = detail::divide_up(size_, batch_size_);
  std::vector<Selection> all;
  all.reserve(static_cast<std::size_t>(count));
  for (Index batch = 0; batch < count; ++batch) all.push_back(draw(epoch.number * count + batch));
  return all;
}

SAMPAN_BODY void PoissonSampler::load_state(StateReader& reader) {
  if (const Index saved = reader.integer("size"); saved != size_) {
    detail::fail<IoError>("the PoissonSampler was saved with a size of ", saved, ", but this one has ", size_);
  }
  // With its old key, a run that goes back to a checkpoint would train on the same batches twice.
  reader.on_commit([this, key = detail::secret_key(seed_, detail::SecretUse::sampling)] { key_ = key; });
}

SAMPAN_BODY Selection PoissonSampler::draw(Index number) const {
  const auto stream = static_cast<std::uint64_t>(number) + 1;  // stream 0 gives the series its name
  Selection chosen{.indices = {}, .poisson = PoissonDraw{size_, rate(), detail::chacha20(key_, 0, 0).wide(0), number}};
  const double log_miss = std::log1p(-rate());
  Index next = 0;
  for (std::uint64_t position = 0;; ++position) {
    const detail::SecretBlock block = detail::chacha20(key_, stream, position);
    for (int word = 0; word < 8; ++word) {
      const double gap = batch_size_ == size_ ? 0 : std::log(detail::above_zero(block.wide(word))) / log_miss;
      if (gap >= static_cast<double>(size_ - next)) return chosen;
      next += static_cast<Index>(gap);
      chosen.indices.push_back(next++);
    }
  }
}

SAMPAN_BODY void PoissonSampler::save_state(StateWriter& writer) const { writer.integer("size", size_); }

}  // namespace sampan::data
