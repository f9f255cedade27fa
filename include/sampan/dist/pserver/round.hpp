// One update on a server: of all trainers' gradients if the job is synchronous, and else of one trainer's.
#pragma once

#include <algorithm>
#include <map>
#include <sampan/dist/mirror.hpp>
#include <sampan/dist/pserver/store.hpp>
#include <sampan/optim/shelf_kernels.hpp>
#include <span>
#include <vector>

namespace sampan::detail::pserver {

/// What a trainer has sent ahead of its next step or gather, by slice.
struct Parcel {
  /// Throws a BadMessage unless it fits its slice.
  void add(Store& store, Message message);

  std::map<Index, Message> gradients;
  std::map<Index, Message> written;
  StepRequest request{.weight = 0, .factor = 0, .samples = 1, .rate = 0, .loss_scale = 1};
  double proportions = 0;
};

/// The payload from `offset` on, as an array like `like` with `rows` rows.
Array rows_in(const Message& message, std::size_t offset, const Array& like, Index rows);

/// A real buffer becomes the mean, by samples, of those that wrote it; anything else the lowest rank's.
void take_written(Store& store, std::span<const Parcel> parcels);

/// A policy's norm, and whether all gradients are finite, span the servers. So a round stops after each reading pass,
/// until it is told the job's totals; other rounds of an asynchronous job can be made meanwhile.
class Round {
 public:
  /// The parcels are in the order of the ranks, which is that of the sums.
  Round(Store& store, const void* program, std::vector<Parcel> parcels);

  bool needs_totals() const { return passes_left_ > 0; }
  Index sum_count() const { return (store_.tensor_count() + 1) * sums_per_pass; }

  /// This server's part of the next pass's sums: a row for each tensor, and then their totals.
  Array measure();

  /// The sum of what `measure` gave on every server.
  void take_totals(const std::vector<double>& table);

  void apply() { enter().apply(program_, sums_); }

 private:
  struct Gradient {
    Array dense;
    std::vector<RowGradient> rows;
  };
  struct Place {
    Index row;
    double* sums;
  };

  /// In the payloads' own memory.
  template <class T>
  void add_gradient(const Store::Held& held, const Message& message, double share) {
    Gradient& total = gradients_[held.tracked->leaf()];
    const bool is_dense = static_cast<Verb>(message.kind) == Verb::gradient;
    const Index rows = is_dense ? held.slice.rows : message.words[1];
    const Array values = rows_in(message, is_dense ? 0 : rows * sizeof(std::int64_t), held.value, rows);
    const Array factor = filled<T>(Cpu{}, {}, share);
    if (is_dense && total.dense.defined()) {
      return Mapper<T, T, T, T, T>::into(Cpu{}, total.dense, AddWeighted{}, total.dense, factor, values);
    }
    if (share != 1) Mapper<T, T, T, T>::into(Cpu{}, values, functor::Multiply{}, values, factor);
    if (is_dense) {
      total.dense = values;
    } else {
      total.rows.push_back({Array::borrowed(Cpu::memory(), DType::i64, {rows}, message.payload.address()), values});
    }
  }

  /// Gives the engine this round's gradients and rate.
  OptimizerEngine& enter();

  Store& store_;
  const void* program_;
  std::vector<Parcel> parcels_;
  int passes_left_;
  double weight_ = 0;
  std::map<Leaf*, Gradient> gradients_;
  std::vector<Array> sums_;
  std::vector<Place> places_;  ///< of the last pass's sums in `sums_`
};

}  // namespace sampan::detail::pserver

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/impl/round.ipp>
#endif
