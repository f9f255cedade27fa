// The bodies of data/batch_sampler.hpp.
#pragma once

#include <sampan/data/batch_sampler.hpp>

namespace sampan::data {

SAMPAN_BODY LastBatch Batching::last_batch() const {
  if (drop_last) return LastBatch::drop;
  return pipeline_stages > 1 ? LastBatch::fill : LastBatch::normal;
}

SAMPAN_BODY const Batching& Batching::checked() const {
  detail::checked_count("Batching: micro_batch", micro_batch, 1);
  detail::checked_count("Batching: accumulation_steps", accumulation_steps, 1);
  detail::checked_count("Batching: pipeline_stages", pipeline_stages, 1);
  return *this;
}

}  // namespace sampan::data

namespace sampan::detail {

SAMPAN_BODY Index batch_count(const char* sampler, Index samples, Index batch_size, data::LastBatch last_batch) {
  const bool has_rest = samples % batch_size != 0;
  if (last_batch != data::LastBatch::drop) return samples / batch_size + (has_rest ? 1 : 0);
  if (has_rest && samples < batch_size) {
    fail<ValueError>(sampler, ": LastBatch::drop leaves nothing of ", samples, " samples in batches of ", batch_size,
                     "; use a smaller batch or LastBatch::normal");
  }
  return samples / batch_size;
}

SAMPAN_BODY std::vector<data::Selection> cut_into_batches(const data::Selection& all, Index batch_size,
                                                          data::LastBatch last_batch) {
  std::vector<data::Selection> result(
      static_cast<std::size_t>(batch_count("BatchSampler", all.size(), batch_size, last_batch)));
  Index start = 0;
  for (data::Selection& batch : result) {
    batch = part_of(all, start, std::min(batch_size, all.size() - start));
    start += batch.size();
    if (last_batch == data::LastBatch::fill) fill_up(batch, batch_size, all);
  }
  return result;
}

}  // namespace sampan::detail
