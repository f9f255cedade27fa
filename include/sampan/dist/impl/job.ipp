// The bodies of dist/job.hpp.
#pragma once

#include <sampan/dist/job.hpp>
#include <sampan/engine/trainer_random.hpp>

namespace sampan::dist {

SAMPAN_BODY Job::~Job() {
  if (marks_thread_) detail::trainer_of_thread() = 0;
}

SAMPAN_BODY void Job::join(detail::Attachment attachment) {
  // After all trainers have loaded one file, the job would count the group's samples once for each.
  if (attachment.engine->merged_calls > 0 && data_place().ranks > 1) {
    detail::fail<ValueError>(
        "attach: the optimizer has an open GradientMerge group; call opt.flush() first, or resume "
        "with dist::JobCheckpoints after attach");
  }
  take_over(std::move(attachment));
  if (size() > 1) agree_on_seed();
  if (data_place().rank == 0) return;
  marks_thread_ = true;
  detail::trainer_of_thread() = data_place().rank;
  set_random_state(detail::for_this_trainer(random_state()));
}

SAMPAN_BODY void Job::agree_on_seed() {
  const std::uint64_t own = random_state().seed;
  seeds_ = {own, own};
  for (const auto& bytes : all_gather({reinterpret_cast<const char*>(&own), sizeof own})) {
    if (!bytes) continue;
    if (bytes->size() != sizeof own) detail::fail<JobError>("attach: another trainer has made a different call");
    std::memcpy(&seeds_.leader, bytes->data(), sizeof own);
    return;
  }
}

SAMPAN_BODY data::Shard Job::shard(std::optional<std::uint64_t> seed) const {
  data::Shard own = data_place();
  own.seed = seed;
  own.job_seeds = seeds_;
  return own;
}

SAMPAN_BODY double Job::sum(double value) {
  double total = 0;
  const Gathered all = all_gather({reinterpret_cast<const char*>(&value), sizeof value});
  for (const auto& bytes : all) {
    if (!bytes && tolerates_losses()) {
      detail::fail<JobError>("sum: trainer ", &bytes - all.data(),
                             " has gone, so the sum would lack its part; to add up those of the others, use "
                             "job.all_gather(bytes)");
    }
    if (!bytes) continue;
    if (bytes->size() != sizeof value) detail::fail<JobError>("sum: another trainer has made a different call");
    double each = 0;
    std::memcpy(&each, bytes->data(), sizeof each);
    total += each;
  }
  return total;
}

SAMPAN_BODY Job::TableScope::~TableScope() { detail::thread_context().table_store = previous; }

}  // namespace sampan::dist
