// A GRU or an LSTM over all its time steps, in one direction, as one node of the graph.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <sampan/engine/functors/cells.hpp>
#include <sampan/ops/linear.hpp>
#include <sampan/ops/take_rows.hpp>
#include <sampan/ops/time_steps.hpp>
#include <utility>

namespace sampan::detail {

enum class Cell : std::uint8_t { lstm, gru, paddle_gru };

/// What the forward pass leaves for backward. In an LSTM, `states` holds all the hidden rows and then all the cell
/// rows.
struct RecurrenceTrace {
  Array states;
  Array gates;
  Array candidates;
  Array reset_hidden;
  Array weight;  ///< [gates * width, width]
  Array peepholes;
};

namespace op {

/// Of the packed projections, the weight, the bias, the peepholes, and the first hidden and cell states by rank. All
/// but the first two may be absent. It gives the state rows.
template <std::floating_point C, AnyDevice Device, Cell Kind>
class Recurrence {
 public:
  using Result = ResultType<C, Device>;
  static constexpr const char* name = Kind == Cell::lstm ? "lstm" : "gru";
  static constexpr Index gate_count = Kind == Cell::lstm ? 4 : 3;

  Recurrence(Device device, std::shared_ptr<const TimeSteps> time, Index width)
      : device_(device), time_(std::move(time)), width_(width) {}

  void list_attributes(AttributeSink& sink) const {
    sink.take("cell, width, step_starts", {Kind, width_, time_->starts()});
  }

  Array forward(ForwardStep& step) const {
    const auto by_row = [&](bool needed, Index columns) {
      return needed ? allocate<C>(device_, {time_->rows(), columns}) : Array{};
    };
    const RecurrenceTrace trace{allocate<C>(device_, {planes * time_->state_rows(), width_}),
                                by_row(true, joint_gates * width_),
                                by_row(Kind != Cell::lstm, width_),
                                by_row(Kind == Cell::paddle_gru, width_),
                                contiguous<C>(device_, step.input(1)),
                                contiguous<C>(device_, step.input(3))};
    for (Index plane = 0; plane < planes; ++plane) {
      const Array start = first_states(trace.states, plane);
      const Array& given = step.input(plane == 0 ? 4 : 5);
      if (given.defined()) {
        copy_into<C>(device_, start, given);
      } else {
        device_.memory().zero(start.address(), start.bytes());
      }
    }
    go_forward(trace, step.input(0), contiguous<C>(device_, step.input(2)));
    step.keep({&trace.states, &trace.gates, &trace.candidates, &trace.reset_hidden, &trace.weight, &trace.peepholes});
    return trace.states;
  }

  /// The weights' gradients are taken over all steps at once, as tall products.
  void backward(BackwardStep& step) const {
    const RecurrenceTrace trace{step.kept(0), step.kept(1), step.kept(2), step.kept(3), step.kept(4), step.kept(5)};
    const Gradients d = go_back(trace, step.gradient());
    const Array earlier = index_array(device_.memory(), time_->earlier_states());
    if (step.wants(1)) {
      Array dweight = allocate<C>(device_, trace.weight.dims());
      product_into<C>(device_, dweight, transposed(d.recurrent), taken_rows<C>(device_, trace.states, earlier));
      if constexpr (Kind == Cell::paddle_gru) {
        product_into<C>(device_, gates_of(dweight, 0, 2, 1), transposed(gates_of(d.projected, 1, 2, 1)),
                        trace.reset_hidden);
      }
      step.give(1, std::move(dweight));
    }
    if (step.wants(2)) {
      step.give(2, sum_to<C>(device_, Kind == Cell::gru ? d.recurrent : d.projected, {gate_count * width_}));
    }
    const Array dhidden = first_states(step.gradient(), 0);
    if constexpr (Kind == Cell::lstm) {
      if (step.wants(3)) step.give(3, peephole_gradient(trace, d, earlier));
      if (step.wants(4)) step.give(4, plus(dhidden, d.through_gates));
      if (step.wants(5)) step.give(5, plus(first_states(step.gradient(), 1), d.carried));
    } else if (step.wants(4)) {
      step.give(4, plus(dhidden, plus(d.through_gates, d.carried)));
    }
    if (step.wants(0)) step.give(0, d.projected);
  }

 private:
  static constexpr Index planes = Kind == Cell::lstm ? 2 : 1;
  /// The gates whose terms come from one product with the hidden state.
  static constexpr Index joint_gates = Kind == Cell::paddle_gru ? 2 : gate_count;

  struct Gradients {
    Array projected;
    Array recurrent;  ///< of the joint gates' terms
    Array through_gates;
    Array carried;
  };

  Array first_states(const Array& states, Index plane) const {
    return states.sliced(0, plane * time_->state_rows(), time_->sequences());
  }
  Array rows_at(const Array& packed, Index t) const { return packed.sliced(0, time_->first_row(t), time_->active(t)); }
  /// The gates from `first` on, of an array that has them along `axis`.
  Array gates_of(const Array& array, int axis, Index first, Index count) const {
    return array.defined() ? array.sliced(axis, first * width_, count * width_) : Array{};
  }
  static C* row_of(const Array& array, Index row) {
    return array.defined() ? array.data<C>() + row * array.strides()[0] : nullptr;
  }
  C* cell_row(const Array& states, Index row) const {
    return Kind == Cell::lstm ? row_of(states, time_->state_rows() + row) : nullptr;
  }

  functor::CellStep<C> step_at(const RecurrenceTrace& trace, const Array& projected, Index t) const {
    const Index row = time_->first_row(t);
    const Index before = time_->state_after(t);
    const Index after = time_->state_after(t + 1);
    return {width_,
            row_of(projected, row),
            row_of(trace.gates, row),
            row_of(trace.candidates, row),
            row_of(trace.reset_hidden, row),
            trace.peepholes.data<C>(),
            row_of(trace.states, before),
            cell_row(trace.states, before),
            row_of(trace.states, after),
            cell_row(trace.states, after)};
  }

  template <class Body>
  void run_step(Index t, const Body& body) const {
    launch(device_, RowWise<C, Body>{body, time_->active(t), width_, 6 * gate_count});
  }

  void go_forward(const RecurrenceTrace& trace, const Array& projected, const Array& bias) const {
    // Turned once, not by each step's product.
    const Array turned = contiguous<C>(device_, transposed(trace.weight));
    for (Index t = 0; t < time_->steps(); ++t) {
      product_into<C>(device_, rows_at(trace.gates, t), trace.states.sliced(0, time_->state_after(t), time_->active(t)),
                      gates_of(turned, 1, 0, joint_gates), gates_of(bias, 0, 0, joint_gates));
      const functor::CellStep<C> step = step_at(trace, projected, t);
      if constexpr (Kind == Cell::lstm) {
        run_step(t, functor::LstmForward<C>{step});
      } else if constexpr (Kind == Cell::gru) {
        run_step(t, functor::GruForward<C>{step});
      } else {
        run_step(t, functor::ResetGatesForward<C>{step});
        product_into<C>(device_, rows_at(trace.candidates, t), rows_at(trace.reset_hidden, t),
                        gates_of(turned, 1, 2, 1), gates_of(bias, 0, 2, 1));
        run_step(t, functor::BlendForward<C>{step});
      }
    }
  }

  /// Ranks that end early keep the zeros that they start with in `through_gates` and `carried`.
  Gradients go_back(const RecurrenceTrace& trace, const Array& dstates) const {
    const Dims one_step{time_->sequences(), width_};
    const Array projected = allocate<C>(device_, {time_->rows(), gate_count * width_});
    Gradients d{projected,
                Kind == Cell::gru ? allocate<C>(device_, projected.dims()) : gates_of(projected, 1, 0, joint_gates),
                zeros<C>(device_, one_step), zeros<C>(device_, one_step)};
    const Array dreset = Kind == Cell::paddle_gru ? allocate<C>(device_, one_step) : Array{};
    for (Index t = time_->steps() - 1; t >= 0; --t) {
      const Index row = time_->first_row(t);
      const Index after = time_->state_after(t + 1);
      const functor::CellStep<C> step = step_at(trace, {}, t);
      const functor::CellGradients<C> here{
          row_of(dstates, after),     cell_row(dstates, after),
          row_of(d.through_gates, 0), row_of(d.carried, 0),
          row_of(d.projected, row),   Kind == Cell::paddle_gru ? row_of(dreset, 0) : row_of(d.recurrent, row)};
      if constexpr (Kind == Cell::lstm) {
        run_step(t, functor::LstmBackward<C>{step, here});
      } else if constexpr (Kind == Cell::gru) {
        run_step(t, functor::GruBackward<C>{step, here});
      } else {
        run_step(t, functor::BlendBackward<C>{step, here});
        product_into<C>(device_, dreset, gates_of(rows_at(d.projected, t), 1, 2, 1), gates_of(trace.weight, 0, 2, 1));
        run_step(t, functor::ResetGatesBackward<C>{step, here});
      }
      product_into<C>(device_, d.through_gates, rows_at(d.recurrent, t), gates_of(trace.weight, 0, 0, joint_gates));
    }
    return d;
  }

  Array plus(const Array& a, const Array& b) const { return map<C>(device_, a.dims(), functor::Add{}, a, b); }

  Array peephole_gradient(const RecurrenceTrace& trace, const Gradients& d, const Array& earlier) const {
    const Array cells = trace.states.sliced(0, time_->state_rows(), time_->state_rows());
    const Array old_cells = taken_rows<C>(device_, cells, earlier);
    const Array new_cells = cells.sliced(0, time_->sequences(), time_->rows());
    Array result = allocate<C>(device_, {3, width_});
    for (Index peephole = 0; peephole < 3; ++peephole) {
      const bool of_output = peephole == 2;
      const Array terms =
          map<C>(device_, old_cells.dims(), functor::Multiply{}, gates_of(d.projected, 1, of_output ? 3 : peephole, 1),
                 of_output ? new_cells : old_cells);
      copy_into<C>(device_, result.sliced(0, peephole, 1), reduce<SumReducer, C>(device_, terms, 1));
    }
    return result;
  }

  Device device_;
  std::shared_ptr<const TimeSteps> time_;
  Index width_;
};

}  // namespace op

SAMPAN_OPERATION(op::Recurrence<float, Cpu, Cell::lstm>);
SAMPAN_OPERATION(op::Recurrence<float, Cpu, Cell::gru>);
SAMPAN_OPERATION(op::Recurrence<float, Cpu, Cell::paddle_gru>);

}  // namespace sampan::detail
