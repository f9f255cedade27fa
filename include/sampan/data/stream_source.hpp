// Where a loader's batches come from if its samples can be read only in order.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <sampan/data/data_digest.hpp>
#include <sampan/data/field_stack.hpp>
#include <sampan/data/stream_sampler.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan::detail {

template <data::Stream S>
using ReaderOf = decltype(std::declval<S&>().open());
template <data::Stream S>
using RecordOf = typename decltype(std::declval<ReaderOf<S>&>().next())::value_type;

/// The sample that a stream makes of a record, or the record itself.
template <data::Stream S>
decltype(auto) decoded([[maybe_unused]] S& stream, const RecordOf<S>& record) {
  if constexpr (requires { stream.decode(record); }) {
    return stream.decode(record);
  } else {
    return record;
  }
}

/// One epoch's reading of a stream, batch after batch.
template <data::Stream S>
class StreamPass {
 public:
  struct Records {
    data::Selection samples;
    std::vector<RecordOf<S>> records;
  };

  StreamPass(S& stream, const StreamPlan& plan)
      : plan_(plan), reader_(stream.open()), draws_({plan.order_seed(), plan.epoch().number}, LoaderDraw::buffer) {}

  const StreamPlan& plan() const { return plan_; }
  Index batches_drawn() const { return batches_; }

  Records next_batch() {
    const Index size = plan_.sampler().batch_size();
    const bool fills = plan_.sampler().options().last_batch == data::LastBatch::fill;
    const data::Shard shard = plan_.shard();
    Records batch;
    const auto add = [&](Numbered entry, bool is_filler) {
      batch.samples.indices.push_back(entry.number);
      batch.records.push_back(std::move(entry.record));
      if (is_filler) ++batch.samples.fillers;
    };
    const Index first = batches_++ * size;
    for (Index own = first; own < std::min(first + size, plan_.own_samples()); ++own) {
      const Index place = own * shard.ranks + shard.rank;
      while (dealt_ < std::min(place, plan_.dataset_size())) deal();
      const bool is_filler = place >= plan_.dataset_size();
      Numbered entry = is_filler ? first_of_all_[place % plan_.dataset_size()] : deal();
      if (fills && own < size) first_own_.push_back(entry);
      add(std::move(entry), is_filler);
    }
    for (std::size_t next = 0; fills && batch.samples.size() < size; ++next) {
      add(first_own_[next % first_own_.size()], true);
    }
    return batch;
  }

 private:
  struct Numbered {
    Index number;
    RecordOf<S> record;
  };

  void read() {
    std::optional<RecordOf<S>> record = reader_.next();
    const bool is_last = read_ + 1 == plan_.dataset_size();
    if (!record || (is_last && reader_.next())) {
      fail<IoError>("DataLoader: the stream had ", plan_.dataset_size(), " records, but now has ",
                    record ? "more" : text(read_));
    }
    buffer_.push_back({read_++, std::move(*record)});
  }

  /// The next record of the order that all ranks share.
  Numbered deal() {
    while (std::ssize(buffer_) < plan_.sampler().options().shuffle_buffer && read_ < plan_.dataset_size()) read();
    const auto place = static_cast<std::size_t>(draws_.below(std::ssize(buffer_)));
    Numbered entry = std::move(buffer_[place]);
    if (place + 1 < buffer_.size()) buffer_[place] = std::move(buffer_.back());
    buffer_.pop_back();
    if (++dealt_ < plan_.shard().ranks) first_of_all_.push_back(entry);
    return entry;
  }

  StreamPlan plan_;
  ReaderOf<S> reader_;
  Draws draws_;
  std::vector<Numbered> buffer_;
  // What the fillers of a shard and of a last batch repeat.
  std::vector<Numbered> first_of_all_;
  std::vector<Numbered> first_own_;
  Index read_ = 0;
  Index dealt_ = 0;
  Index batches_ = 0;
};

/// Workers draw records in turn, and decode and collate them side by side. The pass outlives a loop that is left early,
/// with the batches that were drawn ahead; any other position is reached by reading from the start.
template <data::Stream Data>
class StreamSource {
  using Pass = StreamPass<Data>;

  auto drawn_of(const typename Pass::Records& batch, const data::Epoch& epoch, Index place) {
    const auto read = [this, &batch](Index slot) -> decltype(auto) { return decoded<Data>(data, batch.records[slot]); };
    return Drawn<decltype(read)>{batch.samples, epoch, place, read};
  }

 public:
  using Plan = StreamPlan;

  /// Counts and digests the records now, since a stream need not allow a second reader beside a pass.
  template <class Stages>
  StreamSource(Data stream, const Stages& stages, bool digests) : data(std::forward<Data>(stream)) {
    if (digests) digest_.emplace();
    if (knows_size && !digests) return;
    const PrivateRandom random({});
    for (auto reader = data.open(); !knows_size || counted_ < first_records; ++counted_) {
      std::optional<RecordOf<Data>> record = reader.next();
      if (!record) break;
      // After the first ones, half as many again each time that the count doubles.
      const auto gap = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(counted_ / first_records) * 2 + 1));
      if (digest_ && !digest_->is_full() && counted_ % gap == 0) add_to_digest(std::move(*record), stages);
    }
  }

  Data data;

  Index size() {
    if constexpr (knows_size) {
      return static_cast<Index>(data.size());
    } else {
      return counted_;
    }
  }

  template <class Stages>
  std::optional<DataDigest> digest(const Stages& /*stages*/) const {
    return digest_;
  }

  void start(const Plan& plan, Index batch) {
    // A reader may refer to its stream, which moves with the loader.
    if (reading_ == nullptr || reading_->stream != &data || reading_->failure || reading_->wanted_from != batch ||
        !reading_->pass.plan().serves(plan.epoch(), plan.order_seed(), plan.dataset_size())) {
      reading_.reset();
      reading_ = std::make_unique<Reading>(data, plan, batch);
    }
  }

  void consume(Index batch) {
    const std::lock_guard lock(reading_->ahead_mutex);
    reading_->ahead.erase(batch);
    reading_->wanted_from = batch + 1;
  }

  template <class Stages>
  auto make(const Plan& plan, Index number, const Stages& stages) {
    const std::shared_ptr<const typename Pass::Records> batch = reading_->draw(number);
    const auto drawn = drawn_of(*batch, plan.epoch(), number * plan.sampler().batch_size());
    return stages.post_process(stages.collate(drawn), batch->samples, drawn.random(LoaderDraw::hook));
  }

 private:
  static constexpr bool knows_size = requires(Data& stream) { static_cast<Index>(stream.size()); };
  static constexpr Index first_records = 256;

  /// A record that fails is the loop's to report.
  template <class Stages>
  void add_to_digest(RecordOf<Data>&& record, const Stages& stages) {
    typename Pass::Records one{{{counted_}}, {}};
    one.records.push_back(std::move(record));
    const NoGrad no_grad;
    try {
      DataDigest again = *digest_;
      digest_->add(stages.collate(drawn_of(one, {}, 0)));
      again.add(stages.collate(drawn_of(one, {}, 0)));
      if (!again.matches(*digest_)) digest_.reset();  // it decodes with a generator of its own
    } catch (...) {
      digest_.reset();
    }
  }

  struct Reading {
    using Shared = std::shared_ptr<const typename Pass::Records>;

    Reading(Data& source, const Plan& plan, Index first) : stream(&source), pass(source, plan), wanted_from(first) {}

    Shared draw(Index number) {
      // A reader must not move the shared stream, by an amount that would depend on the prefetching.
      const PrivateRandom random({});
      const std::lock_guard turn(pass_mutex);
      while (!failure && pass.batches_drawn() <= number) {
        try {
          const Index drawn = pass.batches_drawn();
          Shared batch = std::make_shared<const typename Pass::Records>(pass.next_batch());
          const std::lock_guard lock(ahead_mutex);
          if (drawn >= wanted_from) ahead.emplace(drawn, std::move(batch));
        } catch (...) {
          failure = std::current_exception();
        }
      }
      const std::lock_guard lock(ahead_mutex);
      const auto found = ahead.find(number);
      if (found == ahead.end()) std::rethrow_exception(failure);
      return found->second;
    }

    const void* stream;
    std::mutex pass_mutex;
    Pass pass;
    std::exception_ptr failure;
    std::mutex ahead_mutex;  ///< apart, so that the loop does not wait for a worker's reading
    std::map<Index, Shared> ahead;
    Index wanted_from;
  };

  Index counted_ = 0;
  std::optional<DataDigest> digest_;
  std::unique_ptr<Reading> reading_;
};

}  // namespace sampan::detail
