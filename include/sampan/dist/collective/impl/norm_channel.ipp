// The bodies of dist/collective/norm_channel.hpp.
#pragma once

#include <sampan/dist/collective/norm_channel.hpp>

namespace sampan::detail {

SAMPAN_BODY NormChannel::Meeting NormChannel::meet_in_forward(std::vector<double> sums) const {
  return meet(Intent::norm_forward, layer_, std::move(sums));
}

SAMPAN_BODY NormChannel::Meeting NormChannel::meet_in_backward(std::int64_t forward, std::vector<double> sums) const {
  return meet(Intent::norm_backward, forward, std::move(sums));
}

SAMPAN_BODY NormChannel::Meeting NormChannel::meet(Intent intent, std::int64_t subject,
                                                   std::vector<double> sums) const {
  CollectiveJob& job = CollectiveJob::job_of(handle_);
  const std::size_t count = sums.size();
  Meeting meeting{};
  job.together([&] {
    for (Statement& each : job.reach({.intent = intent, .subject = subject, .sums = std::move(sums)})) {
      if (each.intent != intent || each.subject != subject) continue;
      if (each.sums.size() != count) fail<JobError>("BatchNorm: another rank's layer has other channels");
      meeting.sums.push_back(std::move(each.sums));
    }
  });
  meeting.number = job.rounds_;
  return meeting;
}

}  // namespace sampan::detail
