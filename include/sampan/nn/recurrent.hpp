// GRU and LSTM layers, over ragged or dense batches.
#pragma once

#include <cstdint>
#include <memory>
#include <sampan/nn/init.hpp>
#include <sampan/nn/mode.hpp>
#include <sampan/ops/dropout.hpp>
#include <sampan/ops/ragged.hpp>
#include <sampan/ops/recurrence.hpp>
#include <sampan/tensor/members.hpp>
#include <string>
#include <vector>

namespace sampan {
namespace diagnostic {
struct RecurrentInputFeatures;
}

namespace nn {

/// The formula of a recurrent layer's step.
enum class CellKind : std::uint8_t { gru, lstm };

/// Options of the recurrent layers.
struct RecurrentOptions {
  Index layers = 1;
  bool bias = true;
  double dropout = 0;  ///< between layers, in training mode
  /// The cells of Paddle Fluid's `dynamic_lstm` and `dynamic_gru`: the LSTM gets peepholes, and the GRU resets the
  /// state before its product, and its update gate weights the new value. `paddle.nn.LSTM` and `paddle.nn.GRU` have the
  /// default cells.
  ///
  /// The weights keep PyTorch's layout and gate order. Below, `a` is the input's term of a gate plus both biases.
  ///
  /// - GRU: r = σ(a_r + U_r h); z = σ(a_z + U_z h); n = tanh(a_n + U_n (r h)); h' = (1 - z) h + z n
  /// - LSTM: i = σ(a_i + U_i h + p_i c); f = σ(a_f + U_f h + p_f c); c' = f c + i tanh(a_g + U_g h);
  ///   o = σ(a_o + U_o h + p_o c'); h' = o tanh(c')
  bool like_paddle = false;
};

/// Each is [layers * directions, batch, Hidden], as in PyTorch. One that holds nothing stands for zeros.
template <Index Hidden, Floating T = float, AnyDevice Device = Cpu>
struct RecurrentState {
  Tensor<Shape<dyn, dyn, Hidden>, T, Device> hidden{};
  Tensor<Shape<dyn, dyn, Hidden>, T, Device> cell{};  ///< only in an LSTM

  /// For carrying it into the next training step.
  RecurrentState detach() const {
    return {hidden.defined() ? hidden.detach() : hidden, cell.defined() ? cell.detach() : cell};
  }
};

/// What a recurrent layer gives.
template <class Output, class Last, class State>
struct RecurrentResult {
  Output output;  ///< the top layer's hidden state at each item; the forward direction's comes first
  Last last;      ///< [batch, directions * Hidden]: the top layer's, after each direction's last item
  State state;
};

/// Use it as Gru, Lstm, BiGru or BiLstm. Names, gate order and initial values are PyTorch's. Each time step computes
/// only the sequences that reach it. To go on from a result, pass its `state`, or `state.detach()`, as a second
/// argument.
template <CellKind Kind, int Directions, Index In, Index Hidden, AnyDevice Device = Cpu, Floating T = float>
class Recurrent {
  static_assert(Directions == 1 || Directions == 2, "a recurrent layer has one direction or two");
  static constexpr Index gates = Kind == CellKind::lstm ? 4 : 3;
  static constexpr Index output_width = Hidden == dyn ? dyn : Directions * Hidden;

 public:
  /// Of one layer and direction. The gates are r, z, n in a GRU and i, f, g, o in an LSTM.
  struct Weights {
    Parameter<Shape<dyn, dyn>, T, Device> weight_ih;  ///< [gates * Hidden, inputs]
    Parameter<Shape<dyn, dyn>, T, Device> weight_hh;  ///< [gates * Hidden, Hidden]
    Parameter<Shape<dyn>, T, Device> bias_ih;
    Parameter<Shape<dyn>, T, Device> bias_hh;
    Parameter<Shape<3, dyn>, T, Device> peepholes;  ///< of i, f and o; they start at zero
  };
  /// Layer by layer, the forward direction first.
  std::vector<Weights> weights;

  SAMPAN_MEMBERS()
  static void sampan_named_members(auto& self, const auto& visit) {
    for (std::size_t i = 0; i < self.weights.size(); ++i) {
      const std::string suffix = detail::text("_l", i / Directions, i % Directions == 1 ? "_reverse" : "");
      visit("weight_ih" + suffix, self.weights[i].weight_ih);
      visit("weight_hh" + suffix, self.weights[i].weight_hh);
      visit("bias_ih" + suffix, self.weights[i].bias_ih);
      visit("bias_hh" + suffix, self.weights[i].bias_hh);
      visit("peepholes" + suffix, self.weights[i].peepholes);
    }
  }

  Recurrent()
    requires(In != dyn && Hidden != dyn)
      : Recurrent(In, Hidden) {}
  explicit Recurrent(RecurrentOptions options)
    requires(In != dyn && Hidden != dyn)
      : Recurrent(In, Hidden, options) {}
  /// For sizes that are `dyn`.
  Recurrent(Index in, Index hidden, RecurrentOptions options = {})
      : options_(options),
        in_(detail::checked_layer_size(name, "in", In, in)),
        hidden_(detail::checked_layer_size(name, "hidden", Hidden, hidden)) {
    detail::checked_layer_size(name, "layers", dyn, options.layers);
    detail::checked_dropout_rate(options.dropout);
    const auto draw = [&]<class P>(P& parameter, const Dims& dims) {
      parameter = P(detail::default_weights<P>(dims, hidden));
    };
    for (Index i = 0; i < options.layers * Directions; ++i) {
      Weights& own = weights.emplace_back();
      draw(own.weight_ih, {gates * hidden, i < Directions ? in : Directions * hidden});
      draw(own.weight_hh, {gates * hidden, hidden});
      if (options.bias) {
        draw(own.bias_ih, {gates * hidden});
        draw(own.bias_hh, {gates * hidden});
      }
      if (Kind == CellKind::lstm && options.like_paddle) {
        own.peepholes = decltype(own.peepholes)(Tensor<Shape<3, dyn>, T, Device>::zeros({3, hidden}));
      }
    }
  }

  /// For items of [In]. An empty sequence keeps its initial state. 16-bit input is computed in float, and rounded.
  template <AnyRagged X>
  auto operator()(const X& x, const RecurrentState<Hidden, typename X::ElementType, Device>& initial = {}) const {
    using U = typename X::ElementType;
    detail::require_weight_for<typename X::Values, Tensor<Shape<>, T, Device>>();
    detail::require_shapes<diagnostic::RecurrentInputFeatures, Shape<In>, typename X::ItemShape>();
    const auto widened = [](const auto& tensor) {
      return tensor.defined() ? detail::cast_value<T, U, Device>(detail::value_of(tensor)) : detail::Value{};
    };
    const auto narrowed = []<class S>(S /*shape*/, const detail::Value& value) {
      return detail::make_tensor<S, U, Device>(value.array.defined() ? detail::cast_value<U, T, Device>(value) : value);
    };
    const Pass all = run(widened(x.values()), x.lengths(), widened(initial.hidden), widened(initial.cell));
    using Rows = Shape<dyn, output_width>;
    using State = RecurrentState<Hidden, U, Device>;
    return RecurrentResult<Ragged<Shape<output_width>, U, Device>, Tensor<Rows, U, Device>, State>{
        x.with_values(narrowed(Rows{}, all.output)),
        narrowed(Rows{}, all.last),
        {narrowed(Shape<dyn, dyn, Hidden>{}, all.hidden), narrowed(Shape<dyn, dyn, Hidden>{}, all.cell)}};
  }

  /// [batch, length, In] gives an output of [batch, length, directions * Hidden].
  template <AnyTensor X>
  auto operator()(const X& x, const RecurrentState<Hidden, detail::ElementOf<X>, Device>& initial = {}) const {
    const auto all = (*this)(to_ragged(x), initial);
    const auto output = reshape<detail::WithExtent<detail::ShapeOf<X>, 2, output_width>>(
        all.output.values(), x.dims().with(2, Directions * hidden_));
    return RecurrentResult<std::remove_const_t<decltype(output)>, decltype(all.last), decltype(all.state)>{
        output, all.last, all.state};
  }

  bool training() const { return mode_.training(); }
  void set_training(bool training) { mode_.set_training(training); }
  std::string describe() const {
    return detail::text(Directions == 2 ? "Bi" : "", name, "(", in_, " -> ", hidden_,
                        options_.layers > 1 ? detail::text(", ", options_.layers, " layers)") : ")");
  }

 private:
  static constexpr const char* name = Kind == CellKind::lstm ? "Lstm" : "Gru";
  using Value = detail::Value;

  struct Pass {
    Value output{};
    Value last{};
    Value hidden{};
    Value cell{};
  };

  /// A part of each of `count` passes, joined.
  static Value joined(const Pass* passes, Index count, Value Pass::*part, int axis) {
    std::vector<const Value*> values;
    for (Index i = 0; i < count; ++i) values.push_back(&(passes[i].*part));
    return count == 1 ? *values[0] : detail::apply(detail::op::Concat<T, Device>{name, axis}, values);
  }

  Pass run(Value x, const Lengths& lengths, const Value& hidden, const Value& cell) const {
    const Dims state{weights.size(), lengths.size(), hidden_};
    if (x.dims()[1] != in_) detail::fail<ShapeError>(name, ": needs ", in_, " features, but the items are ", x.dims());
    if (Kind == CellKind::gru && cell.array.defined()) detail::fail<ValueError>("Gru: its state has no cell");
    for (const Value* given : {&hidden, &cell}) {
      if (!given->array.defined() || given->dims() == state) continue;
      detail::fail<ShapeError>(name, ": the initial state must be ", state, ", but it is ", given->dims());
    }
    const auto time = std::make_shared<const detail::TimeSteps>(lengths);
    std::vector<Pass> passes;
    for (Index layer = 0; layer < options_.layers; ++layer) {
      if (layer > 0) x = detail::dropout_value<T, Device>(x, mode_.dropout_rate(name, options_.dropout));
      for (int way = 0; way < Directions; ++way) passes.push_back(one_way(x, time, std::ssize(passes), hidden, cell));
      x = joined(&passes[layer * Directions], Directions, &Pass::output, 1);
    }
    const auto stacked = [&](Value Pass::*part) {
      return detail::reshape_value<T, Device>(joined(passes.data(), std::ssize(passes), part, 0), state);
    };
    return {x, joined(&passes[passes.size() - Directions], Directions, &Pass::hidden, 1), stacked(&Pass::hidden),
            Kind == CellKind::lstm ? stacked(&Pass::cell) : Value{}};
  }

  Pass one_way(const Value& x, const std::shared_ptr<const detail::TimeSteps>& time, Index number, const Value& hidden,
               const Value& cell) const {
    using detail::optional_value_of;
    const Weights& own = weights[number];
    const bool reverse = number % Directions == 1;
    const auto take = [](const Value& from, std::vector<Index> rows) {
      return detail::take_rows<T, Device>(name, from, std::move(rows));
    };
    const auto by_rank = [&](const Value& all) {
      if (!all.array.defined()) return Value{};
      return take(detail::reshape_value<T, Device>(all, {all.dims().product(0, 2), hidden_}),
                  time->by_rank(number * time->sequences()));
    };
    const Value packed = take(x, time->packed_items(reverse));
    const Value projected = detail::apply(detail::op::Linear<T, Device>{},
                                          {&packed, &detail::value_of(own.weight_ih), &optional_value_of(own.bias_ih)});
    const Device device =
        detail::device_of<Device>(name, x.array, detail::value_of(own.weight_hh).array, hidden.array, cell.array);
    const auto recur = [&](const auto& recurrence) {
      const Value first_hidden = by_rank(hidden);
      const Value first_cell = by_rank(cell);
      return detail::apply(recurrence, {&projected, &detail::value_of(own.weight_hh), &optional_value_of(own.bias_hh),
                                        &optional_value_of(own.peepholes), &first_hidden, &first_cell});
    };
    check_extents(own);
    Value states;
    if constexpr (Kind == CellKind::lstm) {
      states = recur(detail::op::Recurrence<T, Device, detail::Cell::lstm>(device, time, hidden_));
    } else if (options_.like_paddle) {
      states = recur(detail::op::Recurrence<T, Device, detail::Cell::paddle_gru>(device, time, hidden_));
    } else {
      states = recur(detail::op::Recurrence<T, Device, detail::Cell::gru>(device, time, hidden_));
    }
    return {take(states, time->item_states(reverse)),
            {},
            take(states, time->final_states(0)),
            Kind == CellKind::lstm ? take(states, time->final_states(time->state_rows())) : Value{}};
  }

  /// The weights are public, and the kernels trust their extents.
  void check_extents(const Weights& own) const {
    detail::check_dims(name, {gates * hidden_, dyn}, own.weight_ih.dims());
    detail::check_dims(name, {gates * hidden_, hidden_}, own.weight_hh.dims());
    if (own.bias_hh.defined()) detail::check_dims(name, {gates * hidden_}, own.bias_hh.dims());
    if (own.peepholes.defined()) detail::check_dims(name, {3, hidden_}, own.peepholes.dims());
  }

  RecurrentOptions options_;
  Index in_;
  Index hidden_;
  Mode mode_;
};

/// Gated recurrent units over ragged sequences.
template <Index In, Index Hidden, AnyDevice Device = Cpu, Floating T = float>
using Gru = Recurrent<CellKind::gru, 1, In, Hidden, Device, T>;
/// Long short-term memory over ragged sequences.
template <Index In, Index Hidden, AnyDevice Device = Cpu, Floating T = float>
using Lstm = Recurrent<CellKind::lstm, 1, In, Hidden, Device, T>;
/// These two read each sequence in both directions.
template <Index In, Index Hidden, AnyDevice Device = Cpu, Floating T = float>
using BiGru = Recurrent<CellKind::gru, 2, In, Hidden, Device, T>;
/// An Lstm in each direction.
template <Index In, Index Hidden, AnyDevice Device = Cpu, Floating T = float>
using BiLstm = Recurrent<CellKind::lstm, 2, In, Hidden, Device, T>;

}  // namespace nn
}  // namespace sampan
