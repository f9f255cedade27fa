// Carries parcels between the ranks of one pipeline.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <sampan/dist/collective/mpi_runtime.hpp>
#include <sampan/dist/pipeline/parcel.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail {

/// What a message is for. A stage that is sent another than it expects throws, where it would otherwise wait for ever.
enum class Errand : std::uint8_t { setup, step, loss, norms, forward, gather, finish };

/// Rank r is stage r % stages of pipeline r / stages. A parcel is a header and then its arrays, through the host.
class StageLink {
 public:
  StageLink(MPI_Comm parent, Index stages, std::chrono::milliseconds deadline);
  StageLink(const StageLink&) = delete;
  StageLink& operator=(const StageLink&) = delete;
  ~StageLink();

  mpi::Team& team() { return team_; }
  Index stages() const { return stages_; }
  Index stage() const { return team_.rank() % stages_; }

  /// Returns `work()`. If that throws, so do the other ranks' waits and all later work, since messages are astray.
  template <class Work>
  decltype(auto) or_end_job(const Work& work) {
    if (has_ended_) fail<JobError>("MpiPipeline: its job has failed or been destroyed");
    try {
      return work();
    } catch (...) {
      end();
      throw;
    }
  }
  void end() noexcept;

  /// Does not wait. The receiver must give the same `agreement`.
  void send(Index to, Errand errand, const Parcel& parcel, std::uint64_t agreement = 0);

  Parcel receive(Index from, Errand errand, std::uint64_t agreement = 0);
  void send_to_others(Errand errand, const Parcel& parcel);

  /// Waits until the arrays that were sent can be changed.
  void flush();

  /// By stage.
  std::vector<std::string> all_gather(Errand errand, std::string_view bytes);

  /// In the order of the stages, so all get the same bits.
  void add_up(Errand errand, std::span<double> values);

 private:
  struct Sending {
    Array array;
    MPI_Request request;
  };

  static constexpr std::int64_t absent = -1;
  static constexpr std::size_t largest_message = std::size_t{1} << 30;  ///< MPI counts in int

  int rank_of(Index other) const { return team_.rank() + static_cast<int>(other - stage()); }
  static int length_from(std::size_t start, const Array& array);
  void send_array(Index to, const Array& array);
  void drop_sent();

  /// The length of the next message.
  Index await_words(Index from);

  void receive_array(Index from, const Array& array);

  mpi::Team team_;
  Index stages_;
  std::deque<Sending> sending_;
  bool has_ended_ = false;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_MPI)
#include <sampan/dist/pipeline/impl/mpi_link.ipp>
#endif
