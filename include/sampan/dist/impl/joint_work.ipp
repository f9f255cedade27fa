// The bodies of dist/joint_work.hpp.
#pragma once

#include <sampan/dist/joint_work.hpp>

namespace sampan::detail {

SAMPAN_BODY std::size_t JointWork::piece_bytes() const {
  return std::min(std::size_t{16} << 20, (std::size_t{256} << 20) / static_cast<std::size_t>(size()));
}

SAMPAN_BODY JointWork::Gathered JointWork::run(const Work& work, bool keeps) const {
  StatePacker packer;
  Outcome outcome = Outcome::done;
  std::exception_ptr failure;
  std::string own;
  try {
    work(packer);
    own = packer.take();
  } catch (const std::exception& error) {
    failure = std::current_exception();
    outcome = outcome_of(error);
    own = error.what();
  }
  try {
    return exchange(outcome, own, keeps);
  } catch (const Error&) {
    if (failure) std::rethrow_exception(failure);
    throw;
  }
}

SAMPAN_BODY Index JointWork::lowest_present(const Gathered& gathered) {
  return std::ranges::find_if(gathered, [](const auto& bytes) { return bytes.has_value(); }) - gathered.begin();
}

SAMPAN_BODY JointWork::Outcome JointWork::outcome_of(const std::exception& error) {
  if (dynamic_cast<const IoError*>(&error) != nullptr) return Outcome::io_error;
  return dynamic_cast<const ValueError*>(&error) != nullptr ? Outcome::value_error : Outcome::other_error;
}

SAMPAN_BODY JointWork::Gathered JointWork::exchange(Outcome outcome, std::string_view own, bool keeps) const {
  StatePacker head;
  head.integer(static_cast<std::int64_t>(outcome));
  head.integer(std::ssize(own));
  Gathered all = job_.all_gather(text(call_, ":", head.take(), own.substr(0, piece_bytes())));
  std::size_t longest = 0;
  for (std::size_t from = 0; from < all.size(); ++from) {
    if (auto& bytes = all[from]) longest = std::max(longest, strip_head(from, *bytes));
  }
  for (std::size_t sent = piece_bytes(); sent < longest; sent += piece_bytes()) {
    const Gathered more = job_.all_gather(own.substr(std::min(sent, own.size()), piece_bytes()));
    for (std::size_t from = 0; from < all.size(); ++from) {
      auto& bytes = all[from];
      const auto& piece = more[from];
      if (!piece) bytes.reset();
      if (bytes && piece && keeps) *bytes += *piece;
    }
  }
  return all;
}

SAMPAN_BODY std::size_t JointWork::strip_head(std::size_t from, std::string& bytes) const {
  if (!bytes.starts_with(call_ + ':')) {
    fail<JobError>(call_, ": trainer ", from, " has made a different call; all must make the same ones, in one order");
  }
  StateUnpacker head(std::string_view(bytes).substr(call_.size() + 1));
  const auto outcome = static_cast<Outcome>(head.integer());
  const auto length = static_cast<std::size_t>(head.integer());
  bytes.erase(0, bytes.size() - head.rest().size());
  if (outcome == Outcome::done) return length;
  const std::string message = text(call_, " failed on trainer ", from, ": ", bytes);
  if (outcome == Outcome::io_error) fail<IoError>(message);
  if (outcome == Outcome::value_error) fail<ValueError>(message);
  fail<JobError>(message);
}

}  // namespace sampan::detail
