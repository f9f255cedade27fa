// One rank's copy of an optimizer that makes the same updates on all ranks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <sampan/dist/attachment.hpp>
#include <sampan/dist/collective/buckets.hpp>
#include <sampan/dist/collective/shared_buffers.hpp>
#include <sampan/dist/collective/shared_rates.hpp>
#include <sampan/dist/collective/sparse_rows.hpp>
#include <sampan/dist/collective/written_parameters.hpp>
#include <sampan/dist/held_gradients.hpp>
#include <tuple>
#include <utility>
#include <vector>

namespace sampan::detail {

class SharedOptimizer {
 public:
  SharedOptimizer(Communicator& communicator, const Attachment& attachment, Index bucket_bytes);

  Buckets& buckets() { return buckets_; }
  const WrittenParameters& written() const { return written_; }

  /// A GPU that has met bad data makes no update until the host has heard of it, while the other ranks would make
  /// theirs.
  void report_bad_data() const;

  /// For the gradients that the leaves hold.
  Statement statement(std::int64_t subject, const Contribution& own) const;

  /// Makes the step that some ranks have stated.
  void step(const Statements& all, SharedBuffers& buffers);

  /// The same on a rank that waits for something else. What it is in the midst of stays as it is: gradients that it has
  /// not used yet, and averaged weights in the model.
  void sit_out(const Statements& all, SharedBuffers& buffers);

  /// As Exchange::set_averaged. The scope would put back the weights that it found, without the steps sat out since.
  void set_averaged(bool averaged);

 private:
  struct Live {
    Array in_model;
    Array aside;
  };

  const std::vector<Leaf*>& leaves() const { return engine_->parameters.leaves(); }

  std::vector<GradientKind> kinds_in(const Statements& all) const;
  void set_weight(double weight) const;

  /// The update's own pass divides by the weight. A parameter that some rank trains is updated even where it is frozen,
  /// since a waiting rank has not seen the others unfreeze it.
  void update_with(const std::vector<GradientKind>& kinds, const std::vector<RowGradient>& row_sums, double weight);

  void swap_with_live();

  Communicator* communicator_;
  std::shared_ptr<OptimizerEngine> engine_;
  std::shared_ptr<const void> program_;
  Buckets buckets_;
  SharedRates rates_;
  WrittenParameters written_;
  std::vector<Live> live_;  ///< while the model holds averaged weights
  bool live_has_moved_ = false;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/shared_optimizer.ipp>
#endif
