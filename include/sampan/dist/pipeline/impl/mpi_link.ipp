// The bodies of dist/pipeline/mpi_link.hpp.
#pragma once

#include <sampan/dist/pipeline/mpi_link.hpp>

namespace sampan::detail {

inline const char* errand_text(std::int64_t errand) {
  constexpr std::array names{"making or attaching the pipeline",
                             "in a step",
                             "ending a step",
                             "in an update",
                             "in a forward pass",
                             "in a call of the job",
                             "finishing"};
  return errand >= 0 && errand < std::ssize(names) ? names[static_cast<std::size_t>(errand)] : "in another program";
}

SAMPAN_BODY StageLink::StageLink(MPI_Comm parent, Index stages, std::chrono::milliseconds deadline)
    : team_(parent, deadline), stages_(stages) {
  if (stages < 1 || team_.size() % stages != 0) {
    fail<ValueError>("MpiPipelineJob: ", team_.size(), " ranks do not make whole pipelines of ", stages,
                     " stages; start a multiple of that number");
  }
}

SAMPAN_BODY StageLink::~StageLink() {
  for (const Sending& each : sending_) mpi::keep_for_ever(std::make_shared<Array>(each.array));
}

SAMPAN_BODY void StageLink::end() noexcept {
  has_ended_ = true;
  team_.abandon();
}

SAMPAN_BODY SAMPAN_NOINLINE void StageLink::send(Index to, Errand errand, const Parcel& parcel,
                                                 std::uint64_t agreement) {
  std::vector<std::int64_t> header{static_cast<std::int64_t>(errand), static_cast<std::int64_t>(agreement),
                                   static_cast<std::int64_t>(parcel.seed)};
  for (const auto& [array, needs_gradient] : parcel.items) {
    header.insert(header.end(), {array.defined() ? static_cast<std::int64_t>(array.dtype()) : absent,
                                 needs_gradient ? 1 : 0, array.rank()});
    header.insert(header.end(), array.dims().begin(), array.dims().end());
  }
  send_array(to, Array::from_host(Cpu::memory(), DType::i64, {std::ssize(header)}, header.data()));
  for (const Parcel::Item& item : parcel.items) {
    if (!item.array.defined()) continue;
    send_array(to, item.array.memory().is_host() ? item.array : item.array.copied_to(Cpu::memory()));
  }
  drop_sent();
}

SAMPAN_BODY SAMPAN_NOINLINE Parcel StageLink::receive(Index from, Errand errand, std::uint64_t agreement) {
  const Array header(Cpu::memory(), DType::i64, {await_words(from)});
  receive_array(from, header);
  std::span<const std::int64_t> words(header.data<std::int64_t>(), static_cast<std::size_t>(header.size()));
  const auto take = [&](std::int64_t least = INT64_MIN, std::int64_t most = INT64_MAX) {
    if (words.empty() || words[0] < least || words[0] > most) {
      fail<JobError>("MpiPipeline: stage ", from, " has sent a malformed header; all ranks must run the same program");
    }
    return std::exchange(words, words.subspan(1))[0];
  };
  if (const std::int64_t theirs = take(); theirs != static_cast<std::int64_t>(errand)) {
    fail<JobError>("MpiPipeline: stage ", from, " is ", errand_text(theirs), " while stage ", stage(), " is ",
                   errand_text(static_cast<std::int64_t>(errand)), "; all stages must make the same calls");
  }
  if (static_cast<std::uint64_t>(take()) != agreement) {
    fail<JobError>("MpiPipeline: stages ", from, " and ", stage(),
                   " were given different samples; load the same batches on all stages, with the job's shard()");
  }
  Parcel parcel{.items = {}, .seed = static_cast<std::uint64_t>(take())};
  while (!words.empty()) {
    const std::int64_t dtype = take(absent, static_cast<std::int64_t>(DType::boolean));
    Parcel::Item& item = parcel.items.emplace_back(Parcel::Item{{}, take() != 0});
    Dims dims;
    for (std::int64_t axes = take(0, max_rank); axes > 0; --axes) dims.push_back(take(0));
    if (dtype == absent) continue;
    item.array = Array(Cpu::memory(), static_cast<DType>(dtype), dims);
    receive_array(from, item.array);
  }
  drop_sent();
  return parcel;
}

SAMPAN_BODY void StageLink::send_to_others(Errand errand, const Parcel& parcel) {
  for (Index other = 0; other < stages_; ++other) {
    if (other != stage()) send(other, errand, parcel);
  }
}

SAMPAN_BODY void StageLink::flush() {
  for (; !sending_.empty(); sending_.pop_front()) team_.wait(sending_.front().request);
}

SAMPAN_BODY SAMPAN_NOINLINE std::vector<std::string> StageLink::all_gather(Errand errand, std::string_view bytes) {
  return or_end_job([&] {
    send_to_others(errand, {{{Array::from_host(Cpu::memory(), DType::u8, {std::ssize(bytes)}, bytes.data())}}});
    std::vector<std::string> all(static_cast<std::size_t>(stages_));
    all[stage()] = bytes;
    for (Index other = 0; other < stages_; ++other) {
      if (other == stage()) continue;
      const Array theirs = receive(other, errand).items.at(0).array;
      if (theirs.size() > 0) all[other].assign(theirs.data<char>(), theirs.bytes());
    }
    flush();
    return all;
  });
}

SAMPAN_BODY void StageLink::add_up(Errand errand, std::span<double> values) {
  const auto all = all_gather(errand, {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  std::ranges::fill(values, 0);
  for (const std::string& bytes : all) {
    std::vector<double> each(values.size());
    bytes.copy(reinterpret_cast<char*>(each.data()), values.size_bytes());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += each[i];
  }
}

SAMPAN_BODY int StageLink::length_from(std::size_t start, const Array& array) {
  return static_cast<int>(std::min(largest_message, array.bytes() - start));
}

SAMPAN_BODY void StageLink::send_array(Index to, const Array& array) {
  for (std::size_t start = 0; start < array.bytes(); start += largest_message) {
    Sending& own = sending_.emplace_back(Sending{array, MPI_REQUEST_NULL});
    mpi::check(MPI_Isend(array.data<char>() + start, length_from(start, array), MPI_BYTE, rank_of(to), 0, team_.comm(),
                         &own.request),
               "MPI_Isend");
  }
}

SAMPAN_BODY void StageLink::drop_sent() {
  while (!sending_.empty() && team_.test(sending_.front().request)) sending_.pop_front();
}

SAMPAN_BODY Index StageLink::await_words(Index from) {
  MPI_Status status{};
  poll_until([&] {
    int found = 0;
    mpi::check(MPI_Iprobe(rank_of(from), 0, team_.comm(), &found, &status), "MPI_Iprobe");
    if (found == 0) team_.require_alive();
    return found != 0;
  });
  int bytes = 0;
  mpi::check(MPI_Get_count(&status, MPI_BYTE, &bytes), "MPI_Get_count");
  return bytes / static_cast<Index>(sizeof(std::int64_t));
}

SAMPAN_BODY void StageLink::receive_array(Index from, const Array& array) {
  for (std::size_t start = 0; start < array.bytes(); start += largest_message) {
    MPI_Request request = MPI_REQUEST_NULL;
    mpi::check(MPI_Irecv(array.data<char>() + start, length_from(start, array), MPI_BYTE, rank_of(from), 0,
                         team_.comm(), &request),
               "MPI_Irecv");
    try {
      team_.wait(request);
    } catch (...) {
      mpi::keep_for_ever(std::make_shared<Array>(array));
      throw;
    }
  }
}

}  // namespace sampan::detail
