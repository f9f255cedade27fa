// Scaling features by statistics that are saved with the model.
#pragma once

#include <cmath>
#include <functional>
#include <sampan/data/batch.hpp>
#include <sampan/nn/init.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/tensor/members.hpp>
#include <string>
#include <vector>

namespace sampan::detail {

template <class Batches>
concept Rewindable = requires(Batches& batches) { batches.rewind(), batches.continue_epoch(); };

}  // namespace sampan::detail

namespace sampan::nn {

/// (x - mean) / deviation on the last axis. Until it is fitted or loaded, it changes nothing.
template <Index Features, AnyDevice Device = Cpu, Floating T = float>
class Standardizer {
  using Vector = Tensor<Shape<Features>, T, Device>;

 public:
  Buffer<Shape<Features>, T, Device> mean;
  Buffer<Shape<Features>, T, Device> deviation;  ///< over n, not n - 1; one for a feature that is constant
  SAMPAN_MEMBERS(mean, deviation)

  Standardizer()
    requires(Features != dyn)
      : Standardizer(Features) {}
  explicit Standardizer(Index features)
      : mean(Vector::zeros({detail::checked_layer_size("Standardizer", "features", Features, features)})),
        deviation(Vector::ones({features})) {}

  /// Takes the statistics of `rows` [..., Features], on any device. Give it the training data alone.
  template <AnyTensor X>
  void fit(const X& rows) {
    fit(std::initializer_list<X>{rows}, std::identity{});
  }

  /// The same over `rows_of(batch)` for each batch of a range. Of a loader it takes the real samples of a whole epoch,
  /// and leaves the position as it was.
  template <class Batches, class RowsOf>
  void fit(Batches&& batches, const RowsOf& rows_of) {
    Moments moments(mean.size());
    const auto add = [&](const auto& batch) {
      const auto& real = detail::without_fillers(batch);
      const auto& rows = rows_of(real);
      check_width(rows.dims());
      for (const auto value : rows.to_vector()) moments.add(detail::convert<double>(value));
    };
    if constexpr (detail::Rewindable<Batches>) {
      batches.for_whole_epoch(add);
    } else {
      for (const auto& batch : batches) add(batch);
    }
    if (moments.values == 0) detail::fail<ValueError>("Standardizer: there are no rows to fit");
    for (double& square : moments.squares) square = square > 0 ? std::sqrt(square / moments.rows()) : 1;
    mean.assign(to_device(Tensor<Shape<Features>, T>(moments.means), mean.device()));
    deviation.assign(to_device(Tensor<Shape<Features>, T>(moments.squares), mean.device()));
  }

  template <FloatingTensor X>
  auto operator()(const X& x) const {
    check_width(x.dims());
    return cast<detail::ElementOf<X>>((cast<T>(x) - mean) / deviation);
  }

  /// Back to the original units, as for a prediction of a standardised target.
  template <FloatingTensor X>
  auto inverse(const X& x) const {
    check_width(x.dims());
    return cast<detail::ElementOf<X>>(cast<T>(x) * deviation + mean);
  }

  std::string describe() const { return detail::text("Standardizer(", mean.size(), ")"); }

 private:
  /// Welford's method, on values that come row by row.
  struct Moments {
    explicit Moments(Index features) : means(static_cast<std::size_t>(features)), squares(means.size()) {}

    void add(double value) {
      const std::size_t feature = values % means.size();
      if (!detail::is_finite(value)) {
        detail::fail<ValueError>("Standardizer: feature ", feature, " of row ", values / means.size(), " is ", value);
      }
      ++values;
      const double distance = value - means[feature];
      means[feature] += distance / rows();
      squares[feature] += distance * (value - means[feature]);
    }
    /// That have been begun.
    double rows() const {
      const std::size_t begun = (values + means.size() - 1) / means.size();
      return static_cast<double>(begun);
    }

    std::vector<double> means;
    std::vector<double> squares;
    std::size_t values = 0;
  };

  void check_width(const Dims& dims) const {
    if (dims.rank() > 0 && dims.back() == mean.size()) return;
    detail::fail<ShapeError>("Standardizer: needs ", mean.size(), " features on the last axis, but got ", dims);
  }
};

}  // namespace sampan::nn
