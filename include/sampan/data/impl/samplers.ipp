// The bodies of data/samplers.hpp.
#pragma once

#include <sampan/data/samplers.hpp>

namespace sampan::detail {

SAMPAN_BODY RandomState random_for(const data::Epoch& epoch, LoaderDraw use) {
  return {epoch.seed, static_cast<std::uint64_t>(epoch.number), static_cast<std::uint64_t>(use)};
}

SAMPAN_BODY std::uint64_t random_word(const RandomState& state, Index major, Index minor) {
  const RandomBlock block = RandomStream(state).block(major, minor);
  return std::uint64_t{block.words[1]} << 32 | block.words[0];
}

SAMPAN_BODY data::Selection part_of(const data::Selection& whole, Index start, Index count) {
  const auto first = whole.indices.begin() + start;
  return {{first, first + count},
          std::clamp<Index>(start + count - (whole.size() - whole.fillers), 0, count),
          std::nullopt,
          whole.difficulties};
}

SAMPAN_BODY SAMPAN_NOINLINE void refuse_fillers(const data::Selection& samples) {
  fail<ValueError>("Batch: the last ", samples.fillers, " of its ", samples.size(),
                   " samples are fillers, which would count twice; write `auto [x, y] = batch.real();`, or, if the "
                   "loop leaves them out by fillers() or mask(), `auto [x, y] = batch.with_fillers();`");
}

SAMPAN_BODY void require_one_each(const char* sampler, const char* what, Index count, Index samples,
                                  const char* remedy) {
  if (count == samples) return;
  fail<ValueError>(sampler, ": it has ", count, " ", what, ", but needs one for each of the data set's ", samples,
                   " samples", remedy);
}

SAMPAN_BODY void require_dataset_size(const char* sampler, Index size, Index samples) {
  if (size == samples) return;
  fail<ValueError>(sampler, ": it was made for ", size, " samples, but the data set has ", samples,
                   "; make it with this data set's size(), or give the loader a data::Subset");
}

SAMPAN_BODY Draws::Draws(const data::Epoch& epoch, LoaderDraw use, Index series)
    : stream_(random_for(epoch, use)), series_(series) {}

SAMPAN_BODY std::uint64_t Draws::word() {
  const RandomBlock block = stream_.block(series_, drawn_++);
  return std::uint64_t{block.words[1]} << 32 | block.words[0];
}

SAMPAN_BODY void fill_up(data::Selection& selection, Index size, const data::Selection& source) {
  for (Index next = 0; selection.size() < size; ++next, ++selection.fillers) {
    selection.indices.push_back(source.indices[next % source.size()]);
  }
}

}  // namespace sampan::detail

namespace sampan::data {

SAMPAN_BODY Selection InOrder::order(const Epoch& /*epoch*/) const {
  Selection all{std::vector<Index>(static_cast<std::size_t>(size_))};
  Index next = 0;
  for (Index& index : all.indices) index = next++;
  return all;
}

SAMPAN_BODY Selection Shuffle::order(const Epoch& epoch) const {
  Selection all = all_.order(epoch);
  const RandomState state = detail::random_for(epoch, detail::LoaderDraw::shuffle);
  // Fisher and Yates. The remainder of a 64-bit word is biased by less than size / 2^64.
  for (std::size_t left = all.indices.size(); left > 1; --left) {
    std::swap(all.indices[left - 1], all.indices[detail::random_word(state, static_cast<Index>(left)) % left]);
  }
  return all;
}

}  // namespace sampan::data
