// Work that all trainers of a job do at one point, and that fails for all of them if it fails for one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <sampan/dist/job.hpp>
#include <sampan/dist/packed_state.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace sampan::detail {

class JointWork {
 public:
  using Gathered = dist::Job::Gathered;
  using Work = std::function<void(StatePacker&)>;

  /// `call` names the public call, which the others must be making too.
  JointWork(dist::Job& job, std::string call) : job_(job), call_(std::move(call)) {}

  Index rank() const { return job_.rank(); }
  Index size() const { return job_.size(); }

  /// The most that a trainer sends in one all_gather, so that the whole stays far below a job's limit.
  std::size_t piece_bytes() const;

  /// Returns what each trainer's `work` has packed, however long. A trainer that is lost on the way has no entry. If
  /// one throws, all do. Without `keeps`, the entries are cut short, to save memory.
  Gathered run(const Work& work, bool keeps = true) const;

  static Index lowest_present(const Gathered& gathered);

 private:
  enum class Outcome : std::uint8_t { done, io_error, value_error, other_error };

  static Outcome outcome_of(const std::exception& error);
  Gathered exchange(Outcome outcome, std::string_view own, bool keeps) const;

  /// Returns the length of all that the trainer has to send, or throws its error.
  std::size_t strip_head(std::size_t from, std::string& bytes) const;

  dist::Job& job_;
  std::string call_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/joint_work.ipp>
#endif
